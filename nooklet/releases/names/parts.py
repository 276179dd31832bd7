"""The parts of a miniseries: "Show Part 2", "Show (3/6)"."""

from nooklet.releases.names.runs import Numbering
from nooklet.releases.names.signs import Signs, before_year, in_brackets
from nooklet.releases.names.words import ROMAN, SPELLED, YEAR, lazy, number, word

_PART = word(
    rf"(?:part|pt|teil|partie|parte|deel|chapter)(?: ?(?P<digits>\d\d?|{SPELLED})| (?P<roman>{ROMAN}))"
    r"(?:(?:-| (?:and|&) )(?:part ?)?(?P<last>\d\d?))?"
)
_FRACTION = lazy(r"\((?P<digits>\d\d?)(?P<join>[ :/])(?P<total>\d\d?)\)|\((?P<quoted>\d{1,3})\)(?=\[)")
_YEAR = word(YEAR)


def find_fraction(text: str, masked: str) -> Numbering | None:
    """As broadcasters write it: "(3/6)", "(3_6)", "(3:6)", or before the episode's quoted title."""
    found = _FRACTION.search(masked)
    if not found:
        return None
    episode = int(found["digits"] or found["quoted"])
    if found["total"] and (text[found.start("join")] in ". " or not 0 < episode <= int(found["total"])):
        return None
    return Numbering(*found.span(), (), (episode,), (episode,), is_miniseries=bool(found["total"]))


def find_part(masked: str, signs: Signs) -> Numbering | None:
    """A film has its year after "Part Two", and a film that was split has no tags after "part2"."""
    found = _PART.search(masked, signs.start, signs.stop)
    if not found or (before_year(found, signs) and not signs.is_broadcast):
        return None
    is_tagged = signs.stop < len(masked)
    after_year = _YEAR.search(masked, signs.start + 1, found.start())
    if found["roman"]:
        is_episode = signs.is_broadcast or bool(after_year and is_tagged)
    elif after_year:
        is_titled = masked[found.end() : signs.stop].strip(" -")[:1].isalpha()
        is_set_off = " " in found[0] or found["digits"][0] == "0"
        is_episode = signs.is_broadcast or (is_tagged and (is_set_off or is_titled))
    else:
        is_titled = masked.endswith(" - ", 0, found.start()) and masked.startswith(" - ", found.end())
        is_episode = (
            is_titled or found["digits"][0] == "0" or (is_tagged and not found[0].startswith("chapter"))
        )
    if not (is_episode or (signs.in_season and not in_brackets(masked, found.start()))):
        return None
    first = number(found["digits"] or found["roman"])
    episodes = tuple(range(first, max(first, int(found["last"] or 0)) + 1))
    return Numbering(found.start(), found.end(), (), episodes, episodes, is_miniseries=True)
