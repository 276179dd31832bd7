"""Whether a numbered name is something other than the regular episode: 11.5, "02 - OVA", E01b."""

from nooklet.releases.names.parsed import Irregular
from nooklet.releases.names.runs import Numbering
from nooklet.releases.names.tags import is_doubtful
from nooklet.releases.names.words import END, START, TAG, lazy

_SPECIAL = (
    r"o(?:va|av|ad)s?|sps?|specials?|(?:nc|creditless |clean )(?:op|ed|opening|ending)|omake|recap"
    r"|picture drama|特别篇|特別編|総集編|总集篇|番外[篇編]?"
)
# These are ordinary words too, so they count only where they stand alone.
_SPECIAL_IF_ALONE = r"op|ed|pv|cm|extras?|bonus|preview|menu"
_MARK_BEFORE = lazy(
    rf"(?:(?:(?<=[^ ])[ \[(-]+|\A)(?:(?:{_SPECIAL})|(?<=[ ]-[ ])(?:{_SPECIAL_IF_ALONE})))[ \])-]*\Z"
)
_MARK_WITHIN = lazy(rf"{START}(?:{_SPECIAL})(?![a-z])")
_MARK_AFTER = lazy(
    rf"(?:v\d)?[ \])-]*[\[(]?(?:(?:{_SPECIAL}|{_SPECIAL_IF_ALONE})(?: ?\d\d?)?(?: episode)?"
    rf"(?= ?(?:\Z|[-\[\]():{TAG}]))|o(?:va|av|ad){END})"
)
_MARK_IN_BRACKETS = lazy(r"[\[(](?:o(?:va|av|ad)|sp|special|recap|nc(?:op|ed))(?: ?\d\d?)?[\])]")
_FRACTION = lazy(r"[.,](?:\d|[27]5)(?:v\d)?(?![^\W_])(?!\.[01](?!\d))")
_HALF = lazy(rf" 5(?:v\d)? ?(?:\Z|[-\[\](){TAG}]|(?:{_SPECIAL}){END})")
_LETTER = lazy(rf"[a-d](?:v\d)?{END}(?![-+&][b-d]{END})")
# Every mark holds one of these. Looking for them first spares most names the searches.
_HINT = lazy(r"o[vapm]|sp|ed\b|ed\d|recap|drama|pv|cm|extra|bonus|preview|menu|ending|[^ -~§]")


def find(text: str, masked: str, start: int, numbering: Numbering) -> tuple[Irregular | None, Numbering]:
    """What is irregular about it, and the numbering with the mark counted in. The title begins at `start`."""
    end = numbering.end
    if not numbering.episodes or numbering.seasons == (0,):
        return None, numbering
    if len(numbering.episodes) == 1 and masked[end - 1].isdecimal():
        if _LETTER.match(masked, end):
            return Irregular.PART, numbering
        # Where dots stand for spaces, "S01E02.5.Days" has an episode's title.
        found = _FRACTION.match(text, end)
        if found and (text[found.end() : found.end() + 1] != "." or " " in text or _is_half(masked, end)):
            return Irregular.FRACTION, numbering._replace(end=found.end())
    if "." in text[numbering.start : end] and masked.endswith((" 5話", " 5话", " 5集"), 0, end):
        return Irregular.FRACTION, numbering
    if not _HINT.search(masked, max(0, numbering.start - 20)):
        return None, numbering
    found = _MARK_BEFORE.search(masked, max(start, numbering.start - 24), numbering.start)
    if found and (not numbering.seasons or "ova" in found[0]):  # "Harbour Special S01E02" is a series
        return Irregular.SPECIAL, numbering._replace(start=found.start())
    is_special = _MARK_WITHIN.search(masked, numbering.start, end) or (
        len(numbering.episodes) == 1  # a batch may hold its specials too
        and (_MARK_AFTER.match(masked, end) or _MARK_IN_BRACKETS.search(masked, end))
    )
    return Irregular.SPECIAL if is_special else None, numbering


def _is_half(masked: str, end: int) -> bool:
    """Whether only tags follow the ".5". A language with a title's word after it is no tag."""
    words = masked[end:].partition(TAG)[0].split()
    return bool(_HALF.match(masked, end)) or (words[0] == "5" and all(map(is_doubtful, words[1:])))
