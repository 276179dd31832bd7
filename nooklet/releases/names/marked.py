"""A season and an episode that are written as one: S01E02, 1x02, Cap.102."""

import re

from nooklet.releases.names.runs import DONE, Numbering, episode_run
from nooklet.releases.names.worded import find_episode, find_season, find_worded
from nooklet.releases.names.words import END, START, TAG, YEAR, lazy, opening, word

_BOTH = lazy(
    rf"s(?:(?=\d\d?e\d\d)|(?<={START}s))(?:[eon](?=\d))? ?(?P<season>\d{{1,4}})(?:[ :,|/-]{{0,3}}|\] ?\[)"
    r"(?:episode ?|x?ep? ?[(\[]?|x)"
    r"(?P<episode>\d{1,3}(?=(?:720|1080)p)|\d\d(?=(?:720|1080)\b)|\d{1,8}(?!\d|(?<=\d{4})p))"
    rf"|{opening('t')}(?P<temporada>\d\d?) ?(?:x?(?:ep?|c)|x)(?P<episodio>\d{{1,3}})(?!\d)"
)
_BACKWARDS = lazy(rf"{opening('e')}p?(?P<episode>\d{{1,3}})s(?P<season>\d\d?){END}")
_GLUED = lazy(rf"{opening('s')}(0[1-9]|1\d)([0-3]\d){END}|{opening('e')}pisode (\d\d?) ([0-3]\d)(?= - |\Z)")
_CROSSED = lazy(
    rf"(?<!{TAG}-)(?:{START}|(?<=[a-z]{{3}})(?=\d\d?x\d\d{END}))"
    rf"(?P<season>\d\d?|{YEAR})(?:[xх]| x |xe)(?P<episode>\d{{1,4}})(?:{DONE}|(?=m?(?:720|1080)p))"
)
_CROSS = lazy(r"[xх][ e]?\d")
_CHAPTER = word(r"cap(?:[ií]tulo)? {0,2}(\d\d?)([0-4]\d)(?:[ -]\1(\d\d))?")
_ABSOLUTE = lazy(r"(?: - |[\])]? ?[(\[])(?P<digits>\d{2,4})(?=(?:-\d{2,4})?(?:v\d)?(?: - |[)\]]| \[))")
_ABSOLUTE_BEFORE = lazy(r"(?: - |(?= ?0)| e)(?<!\d) ?(\d{2,4})(?:v\d)?(?: - | ?[(\[])\Z")
_YEAR = word(YEAR)
_FANSUB = lazy(r"\[(?P<group>[^\]]*)\].*? - \d{2,4}(?:v\d)?(?= - | ?[(\[]|\Z)")
_FILM_YEAR = lazy(rf" ?\(?{YEAR}{END}")


def find_marked(masked: str) -> Numbering | None:
    """Whatever a letter or a word announces."""
    if found := _BOTH.search(masked):
        return _pair(found, found["season"] or found["temporada"], found["episode"] or found["episodio"])
    if fansub := _FANSUB.match(masked):
        # A group may be called anything: "[E7]".
        masked = f"[{' ' * len(fansub['group'])}{masked[fansub.end('group') :]}"
    for found in _CROSSED.finditer(masked) if _CROSS.search(masked) else ():
        if not (_is_title(found) or (fansub and len(found["episode"]) == 1)):
            return _pair(found, found["season"], found["episode"])
    if found := _BACKWARDS.search(masked):
        return _pair(found, found["season"], found["episode"])
    season = find_season(masked)
    if not season and (found := _GLUED.search(masked)) and not _is_run(found):
        return _pair(found, found[1] or found[3], found[2] or found[4])
    if "cap" in masked and (chapter := _chapter(masked, season)):
        return chapter
    episode = find_episode(masked, season)
    if episode and not season and fansub and episode.start >= fansub.end():
        return None
    return find_worded(masked, season, episode)


def _is_run(found: re.Match[str]) -> bool:
    return bool(found[3]) and int(found[3]) + 1 == int(found[4])


def _pair(found: re.Match[str], season: str, first: str) -> Numbering:
    masked, start = found.string, found.start()
    episodes, end = episode_run(masked, first, found.end(), int(season))
    if len(first) == 4 and first[0] == "0" and 0 < int(first[:2]) == int(first[2:]) - 1:
        episodes = (int(first[:2]), int(first[2:]))
    # Each episode may have its own title: "S01E01 - One - S01E02 - Two".
    for later in _BOTH.finditer(masked, end):
        if later["season"] == season and int(later["episode"]) == episodes[-1] + 1:
            episodes += (episodes[-1] + 1,)
    absolute: tuple[int, ...] = ()
    if (after := _ABSOLUTE.match(masked, end)) and not _YEAR.fullmatch(after["digits"]):
        absolute, end = episode_run(masked, after["digits"], after.end())
    elif (before := _ABSOLUTE_BEFORE.search(masked, max(1, start - 13), start)) and int(before[1]) < 1900:
        absolute, start = (int(before[1]),), before.start()
    return Numbering(start, end, (int(season),), episodes, absolute)


def _is_title(found: re.Match[str]) -> bool:
    """As in "3x3 Eyes", "10x10 2018", "The 4x4 2019" and "5.1x264"."""
    if found["episode"] in ("264", "265") and len(found["season"]) == 1:
        return True
    is_short = len(found["episode"]) == 1
    before_year = _FILM_YEAR.match(found.string, found.end())
    if found.start() == 0 or found.string.endswith("] ", 0, found.start()):
        return bool(before_year) or (is_short and found["season"] == found["episode"] != "1")
    return is_short and bool(before_year)


def _chapter(masked: str, season: Numbering | None) -> Numbering | None:
    """Spanish trackers join the two numbers: "[Cap.102_104]". A telenovela's "Cap 120" is one number."""
    found = _CHAPTER.search(masked)
    if not found or not int(found[2]):
        return None
    is_short = not found[0].startswith(("capi", "capí"))
    is_tracked = masked.endswith("[", 0, found.start()) or TAG in masked[: found.start()] or found[3]
    if not (season or (is_short and is_tracked)):
        return None
    first = int(found[2])
    episodes = tuple(range(first, max(first, int(found[3] or 0)) + 1))
    return Numbering(
        min(found.start(), season.start if season else len(masked)), found.end(), (int(found[1]),), episodes
    )
