"""A film's editions, such as a director's cut."""

from nooklet.releases.spellings import words_of

_FILLERS = {"the", "cut", "edition", "version", "theatrical"}


def edition_key(edition: str | None) -> str:
    """The same for two spellings of one edition, and empty for the theatrical one."""
    return "".join(sorted(word for word in words_of(edition or "") if word not in _FILLERS))
