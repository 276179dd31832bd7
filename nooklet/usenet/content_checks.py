"""The one content fault that a person can mend.

Catching a program that poses as a video or a comic.
"""

import re
from collections.abc import Collection

from nooklet.runtime.faults import ContentFault
from nooklet.usenet.filenames import is_media, is_program, looks_obfuscated, safe_name, split_extension


class PasswordFault(ContentFault):
    """What was fetched is kept, for a retry with another password."""

    def __init__(self, archive: str, *, any_given: bool) -> None:
        super().__init__(
            f"The password for {archive} is wrong."
            if any_given
            else f"{archive} needs a password, and none was given."
        )


_SAMPLE = re.compile(r"(?i)(?<![a-z])sample(?![a-z])")
_MEDIA_TITLE = re.compile(
    r"(?i)(?<![a-z0-9])(s\d{1,2}(e\d{1,3})*|\d{3,4}[pi]|[xh]\.?26[45]|hevc|xvid|divx|blu-?ray|remux|hdtv"
    r"|web-?(dl|rip)|(bd|br|dvd|hd)rip|mkv|mp4|avi|cb[rz7]|comics?|\(digital\))(?![a-z0-9])"
)


class WrongContent(ContentFault):
    """Proof that a release is not what it claims to be. Missing articles or a lock are no such proof."""


def programs_to_drop(names: Collection[str], title: str) -> list[str]:
    """Those that lie beside a real video or comic. Raises ContentFault if one stands in its place."""
    programs = [name for name in names if is_program(name)]
    disguised = [name for name in programs if is_media(split_extension(name)[0])]
    if any(is_media(name) and not (disguised and _SAMPLE.search(name)) for name in names):
        return programs
    if disguised or (programs and _MEDIA_TITLE.search(title)):
        raise disguised_program((disguised or programs)[0])
    return []


def check_largest(name: str, signature: str, title: str) -> None:
    """Raises ContentFault if the largest file is a program by its first bytes, and should be a video."""
    is_unnamed = looks_obfuscated(name) and not is_program(name)
    if is_program(signature) and (is_media(name) or (is_unnamed and _MEDIA_TITLE.search(title))):
        raise disguised_program(name)


def disguised_program(name: str) -> WrongContent:
    label = safe_name(name.rpartition("/")[2])
    return WrongContent(f"This release holds a program, {label}, instead of a video or comic.")
