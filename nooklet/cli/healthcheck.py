"""The `healthcheck` command. It runs every few seconds in a container, so keep its imports light."""

import http.client
import json
import os
import threading

from nooklet import address
from nooklet.runtime.faults import ConfigurationFault, Fault

_LARGEST_REPLY = 4 << 20


def healthcheck(timeout: float) -> bool:
    """Ask the daemon, and print its answer. One deadline covers all, a slow DNS name or reply too."""
    verdicts: list[tuple[bool, str]] = []
    asking = threading.Thread(target=lambda: verdicts.append(_verdict()), daemon=True)
    asking.start()
    asking.join(timeout)
    is_healthy, text = verdicts[0] if verdicts else (False, f"Nooklet did not answer in {timeout:g} s.")
    print(text)
    return is_healthy


def _verdict() -> tuple[bool, str]:
    try:
        url = _url()
    except Fault as fault:
        return False, str(fault)
    try:
        # http.client knows no proxy, and the daemon also answers without its URL prefix.
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        connection.request("GET", "/api/health")
        reply = connection.getresponse()
        health = json.loads(reply.read(_LARGEST_REPLY))
        if reply.status == http.client.OK and health["status"] == "ok":
            return True, "Nooklet is healthy."
        reasons = [check["reason"] for check in health["checks"] if not check["ok"]]
        return False, "\n".join(["Nooklet is unhealthy.", *reasons])
    except OSError as error:
        return False, f"Nooklet does not answer at {url}: {(error.strerror or str(error)).lower()}."
    except (http.client.HTTPException, ValueError, LookupError, TypeError):
        return False, f"What answers at {url} is not Nooklet."


def _url() -> str:
    host, port = address.bind(os.environ)
    if port:
        return address.local_url(host, port)
    file = address.data_dir(os.environ) / address.ADDRESS_FILE
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        raise ConfigurationFault(f"Nooklet is not running: {file} does not give its port.") from None
