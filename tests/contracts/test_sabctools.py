"""What Nooklet assumes of sabctools. The expected values come from the standard library."""

import binascii
import hashlib
import random
import socket
import ssl
import threading
import zlib

import pytest
import sabctools
import trustme

from nooklet.usenet.nntp.connection import article_from_reply

DATA = bytes(range(256)) * 3


def yenc(data, crc=None):
    shifted = ((byte + 42) % 256 for byte in data)
    codes = [bytes([61, code + 64]) if code in b"\0\n\r=." else bytes([code]) for code in shifted]
    lines = [
        b"222 0 <a@b>",
        b"=ybegin part=2 line=128 size=9000 name=a b.bin",
        b"=ypart begin=1001 end=%d" % (1000 + len(data)),
        *(b"".join(codes[start : start + 128]) for start in range(0, len(codes), 128)),
        b"=yend size=%d part=2" % len(data) + (b"" if crc is None else b" pcrc32=%08x" % crc),
    ]
    return b"\r\n".join(lines) + b"\r\n.\r\n"


def feed(decoder, data):
    with memoryview(decoder) as room:
        room[: len(data)] = data
    decoder.process(len(data))


def decode(data):
    feed(decoder := sabctools.Decoder(1 << 16), data)
    return next(decoder)


def test_an_article_comes_with_its_place_its_name_and_its_checksum():
    article = article_from_reply(decode(yenc(DATA, zlib.crc32(DATA))))

    assert (article.data, article.offset, article.file_name, article.file_size) == (
        DATA,
        1000,
        "a b.bin",
        9000,
    )
    assert (article.intact, article.crc, article.claimed_crc) == (True, zlib.crc32(DATA), zlib.crc32(DATA))


def test_a_wrong_checksum_leaves_the_data_and_no_crc():
    reply = decode(yenc(DATA, 7))

    assert (reply.data, reply.crc, reply.crc_expected) == (DATA, None, 7)


def test_without_a_checksum_the_declared_sizes_are_told():
    reply = decode(yenc(DATA))

    assert (reply.crc_expected, reply.part_size, reply.end_size) == (None, len(DATA), len(DATA))


def test_the_decoder_is_true_only_with_a_whole_reply_and_keeps_them_in_order():
    decoder, stream = sabctools.Decoder(1 << 16), yenc(DATA) + b"430 no such article\r\n223 0 <c@d>\r\n"

    feed(decoder, stream[:300])
    assert not decoder
    feed(decoder, stream[300:])

    replies = [(reply.status_code, reply.message, reply.data) for reply in decoder]
    assert replies == [
        (222, "222 0 <a@b>", DATA),
        (430, "430 no such article", None),
        (223, "223 0 <c@d>", None),
    ]
    assert not decoder


def test_uuencode_is_recognised():
    lines = b"".join(binascii.b2a_uu(DATA[at : at + 45], backtick=True) for at in range(0, len(DATA), 45))
    body = b"222 0 <a@b>\nbegin 644 old.bin\n" + lines + b"`\nend\n.\n"

    article = article_from_reply(decode(body.replace(b"\n", b"\r\n")))

    assert (article.data, article.file_name) == (DATA, "old.bin")
    assert (article.is_uuencoded, article.intact, article.ends_file) == (True, True, True)


def test_the_encoder_returns_lines_and_a_checksum():
    encoded, crc = sabctools.yenc_encode(DATA)
    head = b"222 0 <a@b>\r\n=ybegin line=128 size=768 name=a\r\n"

    assert (decode(head + encoded + b"\r\n=yend size=768\r\n.\r\n").data, crc) == (DATA, zlib.crc32(DATA))


@pytest.mark.parametrize("length", [0, 1, 70_001])
def test_checksums_combine_and_lose_their_padding(length):
    tail, crc = random.Random(length).randbytes(length), zlib.crc32(DATA)

    assert sabctools.crc32_combine(crc, zlib.crc32(tail), length) == zlib.crc32(DATA + tail)
    assert sabctools.crc32_zero_unpad(zlib.crc32(DATA + bytes(length)), length) == crc


def test_a_rar4_password_is_stretched_into_a_key_and_an_iv():
    digest, iv, seed = hashlib.sha1(), bytearray(), "gärza".encode("utf-16le") + b"saltsalt"
    for count in range(1 << 18):
        digest.update(seed + count.to_bytes(3, "little"))
        if count % (1 << 14) == 0:
            iv.append(digest.digest()[-1])
    key = b"".join(digest.digest()[start : start + 4][::-1] for start in range(0, 16, 4))

    assert sabctools.rarfile_rar3_s2k("gärza", b"saltsalt") == (key, iv)


def test_it_reads_this_pythons_tls_sockets_without_blocking():
    authority, serving, calling = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(),
    )
    authority.issue_cert("localhost").configure_cert(serving)
    authority.configure_trust(calling)
    near, far = socket.socketpair()
    with (
        serving.wrap_socket(far, server_side=True, do_handshake_on_connect=False) as server,
        calling.wrap_socket(near, server_hostname="localhost", do_handshake_on_connect=False) as client,
    ):
        (greeting := threading.Thread(target=server.do_handshake)).start()
        client.do_handshake()
        greeting.join()
        client.setblocking(False)
        decoder = sabctools.Decoder(1 << 16)
        # Nooklet chooses in the same way: it cannot link to every build of Python.
        receive = sabctools.unlocked_ssl_recv_into if sabctools.openssl_linked else ssl.SSLSocket.recv_into

        with pytest.raises(ssl.SSLWantReadError):
            receive(client, decoder)
        server.sendall(b"200 welcome\r\n")
        decoder.process(receive(client, decoder))

    assert next(decoder).status_code == 200
