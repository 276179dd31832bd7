"""The child process that sends one notification through Apprise, and then ends."""

import logging
import re
from typing import NoReturn
from urllib.parse import unquote

import apprise

from nooklet.actors.notifier.protocol import (
    NotificationAccepted,
    NotificationOrder,
    NotificationRejected,
    NotificationText,
)
from nooklet.actors.notifier.topics import TOPICS
from nooklet.runtime import tls
from nooklet.runtime.child import ParentLink
from nooklet.runtime.faults import ConfigurationFault, Fault, InfrastructureFault

# These reach this machine's desktop, devices or log.
LOCAL_SCHEMES = frozenset(
    {"blink1", "cups", "dbus", "gio", "glib", "gnome", "kde", "macosx", "qt", "syslog", "windows"}
)
_KEEPS_FILES = "vapid"
_NO_FILES = "Only an administrator's notification URL may name a file or a template."
_LONGEST_QUOTE = 200
# How Apprise's services report an HTTP status. 408, 425 and 429 pass by themselves.
_REFUSED = re.compile(r"error=4(?!08|25|29)\d\d\b")


class _AppriseLog(logging.Handler):
    """Keeps Apprise's first log message, with the URL's secrets masked.

    Apprise explains a failure only in its log, and may repeat the URL there.
    """

    def __init__(self, url: str) -> None:
        super().__init__()
        self._lines: list[str] = []
        rest = url.partition("://")[2]
        parts = {rest, *(part for form in (rest, unquote(rest)) for part in re.split(r"[/:@?&=#,]", form))}
        self._secrets = sorted((part for part in parts if len(part) >= 4), key=len, reverse=True)

    def emit(self, record: logging.LogRecord) -> None:
        self._lines = self._lines or [record.getMessage()]

    @property
    def is_refusal(self) -> bool:
        return any(map(_REFUSED.search, self._lines))

    @property
    def first_message(self) -> str:
        line = self._lines[0] if self._lines else "Apprise gave no reason"
        for secret in self._secrets:
            line = re.sub(re.escape(secret), "***", line, flags=re.I)
        return " ".join(line.split())[:_LONGEST_QUOTE].rstrip(".")


def _send_notification(order: NotificationOrder) -> NotificationAccepted:
    """Send the order's notification, or only check its URL. Raises a Fault that says why not."""
    logging.basicConfig(handlers=[apprise_log := _AppriseLog(order.url)], level=logging.WARNING, force=True)
    scheme = order.url.partition("://")[0].lower()
    if scheme in LOCAL_SCHEMES:
        raise ConfigurationFault(
            f"{scheme}:// would act on the machine that Nooklet runs on, so it is refused."
        )
    if order.trusted:
        return _notify(order.url, order.note, apprise_log)
    if scheme == _KEEPS_FILES:
        raise ConfigurationFault(_NO_FILES)

    from nooklet.actors.notifier.socket_guard import SocketGuard  # it brings httpx and Trio along

    (guard := SocketGuard(order.allowed_hosts)).install()
    # Every template and key file that a URL names is loaded through this one method.
    apprise.AppriseAttachment.add = _refuse_file  # type: ignore[method-assign]
    try:
        return _notify(order.url, order.note, apprise_log)
    except Fault as fault:
        raise guard.refusal or fault from None


def _refuse_file(*_arguments: object, **_options: object) -> NoReturn:
    raise ConfigurationFault(_NO_FILES)


def _notify(url: str, note: NotificationText | None, apprise_log: _AppriseLog) -> NotificationAccepted:
    # Without images, no message makes its reader fetch from Apprise's site.
    asset = apprise.AppriseAsset(
        app_id="Nooklet",
        app_desc="Nooklet",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
    )
    try:
        service = apprise.Apprise.instantiate(url, asset=asset, suppress_exceptions=False)
    except Fault:
        raise
    except Exception as error:  # each of its services raises what it likes
        logging.warning("%s", error)
        service = None
    if service is None:
        raise ConfigurationFault(f"Apprise cannot use this URL: {apprise_log.first_message}.")
    if note:
        sender = apprise.Apprise([service], asset=asset)
        kind = apprise.NotifyType(TOPICS[note.topic].apprise_type if note.topic in TOPICS else "info")
        text = note.text[: service.body_maxlen or None] if note.is_digest else note.text or note.heading
        if not sender.notify(text, note.heading, kind, apprise.NotifyFormat.TEXT):
            fault = ConfigurationFault if apprise_log.is_refusal else InfrastructureFault
            raise fault(f"The notification did not go out: {apprise_log.first_message}.")
    return NotificationAccepted(str(service.service_name))


def main() -> None:
    tls.apply_to_all_sockets()
    parent = ParentLink()
    try:
        parent.send(_send_notification(parent.receive(NotificationOrder)))
    except Fault as fault:
        parent.send(NotificationRejected(fault.cause, str(fault)))


if __name__ == "__main__":
    main()
