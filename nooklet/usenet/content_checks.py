"""Reasons to refuse a release that arrived intact: a password, or a program posing as a video or comic."""

import re
from collections.abc import Collection

from nooklet.runtime.faults import ContentFault
from nooklet.usenet import filenames

_MEDIA_TITLE = re.compile(
    r"(?i)(?<![a-z0-9])(s\d{1,2}(e\d{1,3})*|\d{3,4}[pi]|[xh]\.?26[45]|hevc|xvid|divx|blu-?ray|remux|hdtv"
    r"|web-?(dl|rip)|(bd|br|dvd|hd)rip|mkv|mp4|avi|cb[rz7]|comics?|\(digital\))(?![a-z0-9])"
)


class PasswordFault(ContentFault):
    """An archive's password is wrong or missing.

    It is the one content fault that a user can fix, so what was fetched is kept for a retry with another
    password.
    """

    def __init__(self, archive: str, *, any_given: bool) -> None:
        super().__init__(
            f"The password for {archive} is wrong."
            if any_given
            else f"{archive} needs a password, and none was given."
        )


class WrongContent(ContentFault):
    """The release is proven not to be what it claims. Missing articles or a password are no such proof."""


def programs_to_drop(names: Collection[str], title: str) -> list[str]:
    """Return the programs beside a real video or comic. Raises WrongContent if one takes its place."""
    programs = [name for name in names if filenames.is_program(name)]
    disguised = [name for name in programs if filenames.is_media(filenames.split_extension(name)[0])]
    if any(
        filenames.is_media(name) and not (disguised and filenames.SAMPLE_WORD.search(name)) for name in names
    ):
        return programs
    if disguised or (programs and _MEDIA_TITLE.search(title)):
        raise disguised_program((disguised or programs)[0])
    return []


def check_largest(name: str, signature: str, title: str) -> None:
    """Refuse a release whose largest file should be a video, but is a program by its first bytes."""
    is_unnamed = filenames.looks_obfuscated(name) and not filenames.is_program(name)
    if filenames.is_program(signature) and (
        filenames.is_media(name) or (is_unnamed and _MEDIA_TITLE.search(title))
    ):
        raise disguised_program(name)


def disguised_program(name: str) -> WrongContent:
    return WrongContent(
        f"This release holds a program, {filenames.display_name(name)}, instead of a video or comic."
    )
