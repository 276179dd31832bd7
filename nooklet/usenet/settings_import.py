"""Reads a sabnzbd.ini or an nzbget.conf, for the servers and other settings that Nooklet has too."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import msgspec
from configobj import ConfigObj, ConfigObjError

from nooklet.runtime.faults import ContentFault
from nooklet.usenet.servers import LARGEST_QUOTA, MAX_CONNECTIONS, Server, edited_server, parse_quota

MAX_SERVERS = 100
_LONGEST_LINE = 2000  # ConfigObj's patterns are slow on longer ones, and on deep indents
_SABNZBD_SECTION = re.compile(r"\s*\[\s*(\w{1,60})\s*\]\s*(?:#.*)?")
_TRIPLE_QUOTES = re.compile(r"'{3}|\"{3}")
_NZBGET_OPTION = re.compile(r"(?:(server|category)(\d{1,6})\.)?([\w.:-]{1,60})\s*=(.*)", re.IGNORECASE)
_RATE = re.compile(r"(\d{1,12}(?:\.\d+)?) ?([kmg]?)(?:i?b(?:/s)?)?", re.IGNORECASE)
_YES, _NO = ("1", "yes", "true", "on"), ("0", "no", "false", "off")
_UNSET = ("", ",", "none", *_NO)
_FASTEST = 1 << 40
# Values that ask for what Nooklet does anyway.
_USUAL = {
    "ssl_verify": ("2", "3"), "certverification": ("strict",), "ipversion": ("auto",), "timeout": ("60",),
    "pp": ("3",), "unpack": _YES, "priority": ("-100",), "script": ("default",),
}  # fmt: skip
# What Nooklet has too, but must not share with a program that may still run, or has in another form.
_SET_ELSEWHERE = {
    "Choose folders in Settings > Storage": "download_dir complete_dir maindir destdir interdir",
    "Set NOOKLET_BIND": "host port controlip controlport",
    "Set NOOKLET_UMASK": "permissions umask",
    "Make logins and keys in Settings > Users and API keys": (
        "username password api_key nzb_key controlusername controlpassword"
    ),
    "Add targets in Settings > Notifications": "email_server email_to apprise pushover pushbullet prowl",
}  # fmt: skip

_Options = dict[str, str]  # by name in lower case; what is adopted is taken out


@dataclass(frozen=True)
class ImportedServer:
    """A news server from the file, and whether it was switched on there."""

    server: Server
    enabled: bool


@dataclass
class ImportedSettings:
    """What can be imported from the file, and sentences on what cannot.

    The sentences name settings, and never quote their values: those may be secret.
    """

    found: list[ImportedServer] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # a sentence for each server that cannot be used
    speed_limit: int = 0  # bytes a second
    history_days: int = 0
    categories: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # sentences on what is not adopted


@dataclass
class _RawSettings:
    """The file's options as text, in the same form for both programs."""

    servers: dict[str, _Options] = field(default_factory=dict)
    categories: dict[str, _Options] = field(default_factory=dict)
    general: _Options = field(default_factory=dict)


def read_settings(text: str) -> ImportedSettings:
    """Read either program's settings. Raises ContentFault if `text` is neither, or names no server."""
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    lines = [line.lstrip() if len(line) <= _LONGEST_LINE else "" for line in lines]
    if (settings := _nzbget_settings(lines)).servers:
        return _collect(settings, _nzbget_server, _NZBGET_GENERAL)
    if (settings := _sabnzbd_settings(lines)).servers:
        return _collect(settings, _sabnzbd_server, _SABNZBD_GENERAL)
    raise ContentFault(
        "This names no news server: it should be a sabnzbd.ini with a [servers] section,"
        " or an nzbget.conf with a Server1.Host line."
    )


def _collect(
    settings: _RawSettings,
    read_server: Callable[[_Options], ImportedServer],
    readers: Iterable[Callable[[_Options, ImportedSettings], None]],
) -> ImportedSettings:
    if len(settings.servers) > MAX_SERVERS:
        raise ContentFault(f"This names more than {MAX_SERVERS} news servers.")
    imported = ImportedSettings()
    for label, options in settings.servers.items():
        asked = options.get("connections", "")
        try:
            imported.found.append(found := read_server(options))
        except ValueError as error:
            imported.skipped.append(f"The server {repr(label)[1:-1]} {error}.")
            continue
        host = found.server.host
        if int(asked or 0) > MAX_CONNECTIONS:
            imported.left_out.append(
                f"{host} gets {MAX_CONNECTIONS} connections, the most that Nooklet uses."
            )
        imported.left_out += _without_counterpart(f"of {host}", options)
    for read in readers:
        try:
            read(settings.general, imported)
        except ValueError as error:
            imported.left_out.append(f"A setting is not adopted, because the file {error}.")
    imported.left_out += [
        f"The file does not say how much of the quota of {each.server.host} is used, so the count starts"
        " from nothing: lower the quota to what is left."
        for each in imported.found
        if each.server.quota
    ]
    _collect_the_rest(settings, imported)
    return imported


def _collect_the_rest(settings: _RawSettings, imported: ImportedSettings) -> None:
    """Take the categories, and list the settings that nothing has taken."""
    for label, options in settings.categories.items():
        options.pop("order", None)
        if (name := options.pop("name", label)) not in ("", "*"):
            imported.categories.append(name)
            imported.left_out += _without_counterpart(f"of the category {repr(name)[1:-1]}", options)
    for advice, names in _SET_ELSEWHERE.items():
        if given := [name for name in names.split() if settings.general.pop(name, "").lower() not in _UNSET]:
            imported.left_out.append(f"{advice}, in place of {', '.join(given)}.")
    imported.left_out += _without_counterpart("of the program", settings.general)


def _without_counterpart(whose: str, options: _Options) -> list[str]:
    """Name in one sentence the options that are set, if any is. Not checking certificates counts."""
    names = [
        name
        for name, value in options.items()
        if value.lower() not in _USUAL.get(name, ())
        and (value.lower() not in _UNSET or (value and name in ("ssl_verify", "certverification", "unpack")))
        and re.fullmatch(r"[\w.:-]{1,60}", name)
    ]
    return [f"Nooklet has no counterpart for these settings {whose}: {', '.join(names)}."] if names else []


def _nzbget_settings(lines: list[str]) -> _RawSettings:
    numbered: dict[tuple[str, int], _Options] = defaultdict(dict)
    for match in filter(None, map(_NZBGET_OPTION.fullmatch, lines)):
        numbered[(match[1] or "").lower(), int(match[2] or 0)][match[3].lower()] = match[4].strip()
    settings = _RawSettings()
    for (kind, number), written in sorted(numbered.items()):
        # To NZBGet, quotes are part of a value. So a login keeps them, unless the host has them too.
        is_literal = kind == "server" and written.get("host", "") == _unquoted(written.get("host", ""))
        options = {
            name: value if is_literal and name in ("username", "password") else _unquoted(value)
            for name, value in written.items()
        }
        if kind == "server":
            settings.servers[f"Server{number}"] = options
        elif kind == "category":
            settings.categories[f"Category{number}"] = {"name": ""} | options
        else:
            settings.general = options
    return settings


def _sabnzbd_settings(lines: list[str]) -> _RawSettings:
    sections = _sabnzbd_sections(lines)
    settings = _RawSettings()
    for name, section in sections.items():
        try:
            parsed = ConfigObj(section, interpolation=False, list_values=False)[name]
        except ConfigObjError as error:  # its own message quotes the line, which may hold a password
            if name == "servers":
                number = error.errors[0].line_number
                raise ContentFault(f"Cannot read line {number} of this sabnzbd.ini.") from None
            parsed = error.config[name]  # a flaw elsewhere costs only its own line
        inner = {label: _options_of(parsed[label]) for label in parsed.sections}
        if name == "servers":
            settings.servers = inner
        elif name == "categories":
            settings.categories = inner
        elif name == "misc":
            settings.general |= _options_of(parsed)
        elif inner or _options_of(parsed).get(f"{name}_enable") in _YES:
            settings.general[name] = "yes"
    return settings


def _sabnzbd_sections(lines: list[str]) -> dict[str, list[str]]:
    """Each section's lines, so that a flaw in one does no harm to another.

    Those of the servers keep their numbers, for a message to name.
    """
    sections: dict[str, list[str]] = {"servers": []}
    name, in_note = "", False
    for line in lines:
        if not in_note and (header := _SABNZBD_SECTION.fullmatch(line)):
            name = header[1].lower()
            line = "" if any(sections.get(name, ())) else f"[{name}]"
        if len(_TRIPLE_QUOTES.findall(line)) == 1:
            in_note = not in_note
        sections["servers"].append(line if name == "servers" else "")
        if name not in ("", "servers"):
            sections.setdefault(name, []).append(line)
    return {name: section for name, section in sections.items() if any(section)}


def _options_of(section: Mapping[str, object]) -> _Options:
    return {name.lower(): _unquoted(value) for name, value in section.items() if isinstance(value, str)}


def _unquoted(value: str) -> str:
    """Remove a value's quotes. ConfigObj does so only when it also splits at commas, spoiling passwords."""
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "\"'" else value


def _sabnzbd_server(options: _Options) -> ImportedServer:
    options.pop("usage_at_start", None)  # a reading of a counter that is kept in another file
    pipeline = _number(options, "pipelining_requests") or 0
    server = edited_server(
        _server(options, tls="ssl", priority="priority"),
        quota=parse_quota(options.pop("quota", "") or "0"),
        pipeline=pipeline if pipeline > 1 else 0,  # 1 is only SABnzbd's default
    )
    return ImportedServer(server, _flag(options, "enable") is not False)


def _nzbget_server(options: _Options) -> ImportedServer:
    if options.get("host") == "my.newsserver.com":
        raise ValueError("is only NZBGet's example")
    server = _server(options, tls="encryption", priority="level")
    return ImportedServer(server, _flag(options, "active") is not False)


def _server(options: _Options, *, tls: str, priority: str) -> Server:
    if "\ufffd" in options.get("username", "") + options.get("password", ""):
        raise ValueError("has a login that is not UTF-8 text: save the file as that")
    for label in ("name", "displayname"):
        if options.get(label) == options.get("host"):
            options.pop(label, None)
    return edited_server(
        None,
        host=options.pop("host", ""),
        port=_number(options, "port"),
        tls=_flag(options, tls),
        username=options.pop("username", None),
        password=options.pop("password", None),
        connections=_number(options, "connections") or None,
        priority=_number(options, priority),
    )


def _sabnzbd_speed(options: _Options, imported: ImportedSettings) -> None:
    """Import SABnzbd's speed limit, a percentage of the line's speed. At 100, that speed is the limit."""
    line, percentage = options.pop("bandwidth_max", ""), _number(options, "bandwidth_perc")
    if not (rate := _RATE.fullmatch(line or "0")):
        raise ValueError("needs a speed such as 10M for bandwidth_max")
    speed = float(rate[1]) * 1024 ** ["", *"kmg"].index(rate[2].lower())
    imported.speed_limit = min(round(speed * (100 if percentage is None else percentage) / 100), _FASTEST)


def _nzbget_speed(options: _Options, imported: ImportedSettings) -> None:
    imported.speed_limit = (_number(options, "downloadrate") or 0) << 10


def _sabnzbd_history(options: _Options, imported: ImportedSettings) -> None:
    if options.get("history_retention_option", "").startswith("days"):
        del options["history_retention_option"]
        imported.history_days = _number(options, "history_retention_number") or 0
    elif days := re.fullmatch(r"(\d{1,9})d", options.get("history_retention", "")):
        del options["history_retention"]
        imported.history_days = int(days[1])


def _nzbget_history(options: _Options, imported: ImportedSettings) -> None:
    imported.history_days = _number(options, "keephistory") or 0


def _sabnzbd_quota(options: _Options, imported: ImportedSettings) -> None:
    size, period = options.pop("quota_size", "") or "0", options.pop("quota_period", "m")
    _import_overall_quota(imported, "quota_size", parse_quota(size, "quota_size"), is_monthly=period == "m")


def _nzbget_quota(options: _Options, imported: ImportedSettings) -> None:
    size = min((_number(options, "monthlyquota") or 0) << 20, LARGEST_QUOTA)
    _import_overall_quota(imported, "monthlyquota", size, is_monthly=True)


def _import_overall_quota(imported: ImportedSettings, name: str, size: int, *, is_monthly: bool) -> None:
    """Import a quota on all downloads. Nooklet's are per server, so this needs a single server."""
    if size and is_monthly and len(imported.found) == 1 and not (only := imported.found[0]).server.quota:
        server = msgspec.structs.replace(only.server, quota=size, quota_period="month")
        imported.found = [replace(only, server=server)]
    elif size:
        imported.left_out.append(
            f"The quota on all downloads ({name}) is not adopted: give each server a quota of its own."
        )


_SABNZBD_GENERAL = (_sabnzbd_speed, _sabnzbd_history, _sabnzbd_quota)
_NZBGET_GENERAL = (_nzbget_speed, _nzbget_history, _nzbget_quota)


def _number(options: _Options, name: str) -> int | None:
    if (value := options.pop(name, "")) and not re.fullmatch(r"\d{1,9}", value):
        raise ValueError(f"needs a whole number for {name}")
    return int(value) if value else None


def _flag(options: _Options, name: str) -> bool | None:
    if (value := options.pop(name, "").lower()) and value not in _YES + _NO:
        raise ValueError(f"needs yes or no for {name}")
    return value in _YES if value else None
