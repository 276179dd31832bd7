"""Each client against real certificates, from an authority that Python 3.13 refuses by default."""

import contextlib
import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nooklet.actors.notifier.protocol import (
    NotificationAccepted,
    NotificationOrder,
    NotificationRejected,
    NotificationText,
)
from nooklet.demo.loopback import HOST, LoopbackListener
from nooklet.demo.provider import DemoProvider
from nooklet.demo.spool import Spool
from nooklet.runtime.faults import Fault, InfrastructureFault
from nooklet.runtime.link import spawn
from nooklet.services import guard, http
from nooklet.usenet.nntp.connection import ping_server
from nooklet.usenet.servers import parse_server

PEM = serialization.Encoding.PEM


def certificate(name, key, issuer, issuers_key, extension):
    """With no key ids and no key usage, as older and home-made authorities write them."""
    subject, signer = (x509.Name.from_rfc4514_string(f"CN={each}") for each in (name, issuer))
    now, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(signer, subject, key.public_key(), 1, now - day, now + day)
    return (
        builder.add_extension(extension, critical=False).sign(issuers_key, hashes.SHA256()).public_bytes(PEM)
    )


def chain(folder, address):
    """A server's context, and the file of its root."""
    root, middle, leaf = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    authority = x509.BasicConstraints(ca=True, path_length=None)
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))])
    folder.mkdir()
    (folder / "root.pem").write_bytes(certificate("Root", root, "Root", root, authority))
    (folder / "server.pem").write_bytes(
        leaf.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        + certificate("Server", leaf, "Middle", middle, names)
        + certificate("Middle", middle, "Root", root, authority)
    )
    (serving := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(folder / "server.pem")
    return serving, folder / "root.pem"


@contextlib.contextmanager
def web_server(serving):
    def serve(client):
        while client.next_line()[0]:
            pass
        client.send(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        client.next_line()

    (listener := LoopbackListener(serve, serving)).start()
    with contextlib.closing(listener):
        yield listener.port


async def by_nntp(serving, folder):
    with DemoProvider(Spool(folder), tls=serving) as provider:
        await ping_server(parse_server(provider.url))


async def by_http(serving, _folder, connect=http.new_client):
    with web_server(serving) as port:
        async with await connect() as client:
            await http.fetch(client, f"https://{HOST}:{port}", time_limit=20, max_bytes=100)


async def by_a_users_url(serving, folder):
    await by_http(serving, folder, lambda: guard.client(trusted=False, allowed_hosts=[HOST]))


async def by_apprise(serving, _folder):
    with web_server(serving) as port:
        order = NotificationOrder(
            f"jsons://{HOST}:{port}", NotificationText("ready", "Ready", "A film"), True, ()
        )
        async with spawn("nooklet.actors.notifier.process") as link:
            await link.send(order)
            word = await link.receive(NotificationAccepted | NotificationRejected)
    if isinstance(word, NotificationRejected):
        raise InfrastructureFault(word.reason)


@pytest.mark.parametrize("connect", [by_nntp, by_http, by_a_users_url, by_apprise])
@pytest.mark.parametrize("flaw", [None, "another host", "an unknown authority"])
async def test_the_chain_and_the_host_are_verified_but_not_their_form(tmp_path, monkeypatch, connect, flaw):
    serving, root = chain(tmp_path / "server", "127.0.0.2" if flaw == "another host" else HOST)
    if flaw == "an unknown authority":
        root = chain(tmp_path / "other", HOST)[1]
    for variable, value in {"SSL_CERT_FILE": root, "REQUESTS_CA_BUNDLE": root, "no_proxy": "*"}.items():
        monkeypatch.setenv(variable, str(value))
    with pytest.raises((Fault, http.TlsFailed)) if flaw else contextlib.nullcontext():
        await connect(serving, tmp_path)


def test_strict_verification_refuses_that_chain(tmp_path):
    serving, root = chain(tmp_path / "server", HOST)
    strict = ssl.create_default_context(cafile=root)
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        web_server(serving) as port,
        socket.create_connection((HOST, port)) as plain,
        pytest.raises(ssl.SSLCertVerificationError),
    ):
        strict.wrap_socket(plain, server_hostname=HOST)
