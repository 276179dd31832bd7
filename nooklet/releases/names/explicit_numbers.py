"""Finds the numbers that plainly identify an episode: its season and number, or a daily show's air date.

A letter or a word announces a season and an episode, in many languages. The two may be written as one
(S01E02, 1x02, Cap.102), or as separate halves (Staffel 1 Folge 2, 2. Sezon 5. Bölüm, S2 - 05, 第2話).
"""

import re
from datetime import date
from typing import NamedTuple

from nooklet.releases.names.numbering import (
    CHANNELS,
    DONE,
    RESOLUTIONS,
    SUFFIX,
    Numbering,
    episode_run,
    season_run,
)
from nooklet.releases.names.patterns import (
    CHINESE,
    END,
    ORDINAL,
    ROMAN,
    SPELLED,
    START,
    TAG,
    YEAR,
    lazy,
    number,
    opening,
    word,
)

# These come before their number: "Staffel 2", "Folge 5".
_SEASON_WORDS = (
    "seasons?|saisons?|staffeln?|stagion[ei]|temporadas?|temporades|seizoen(?:en)?|sez(?:on(?:ul|[aeiuy])?)?"
    "|s[äaæe]song?|kausi|[eé]vad|[rř]ada|сез(?:он[иы]?)?|σεζόν|κύκλος|ال?موسم|موسم|فصل|עונה|musim|mùa|ซีซั่น"
)
_EPISODE_WORDS = (
    "[eé]pisodes?|epis[oó]dios?|episodi|episod(?:ul|en)?|epiz[oó]d[ae]?|cap[ií]tulos?|cap[ií]tol|caps?"
    "|folgen?|aflevering(?:en)?|afl|avsnitt|afsnit|jakso|odcin(?:ek|ki)|odc|puntat[ae]|b[oö]l[uü]m|díl"
    "|сери[яий]|сері[яїй]|[эе]п[иі]зод[иы]?|выпуски?|випуск|επεισόδιο|الحلقة|حلقة|قسمت|פרק|tập|ตอนที่|ep[is]?"
)
# How each ASCII word of `_EPISODE_WORDS` begins. Looking for these first spares most names the search.
_EPISODE_WORD_OPENINGS = "ep|cap|fol|af[ls]|avs|jak|odc|pun|bol"
# These mean other things too, so each counts only in a name that has the other half.
_AMBIGUOUS_SEASON_WORDS = (
    "(?<!')s|st|stag|stg|sn|se|sea|ser|seas|t|book|livre|libro|buch|volume|ph[aầ]n|s[eé]rie"
)
_AMBIGUOUS_EPISODE_WORDS = "chapter|chapitre|capitolo|ch|del|deel|osa|tap|pt?a|e|f|aflev|серія|часть"

# These follow their number: "2. Sezon 5. Bölüm".
_SEASON_WORDS_AFTER = rf"{_SEASON_WORDS}|temp|série|(?<=[a-z] )series"
_EPISODE_WORDS_AFTER = (
    "b[oö]l[uü]m|blm|сери[яий]|сері[яїй]|выпуски?|випуск|эпизод|r[eé]sz|seri[yj]?a|seri[iy]|ser|сер|d[ií]l"
    "|[cč]ást|epizoda|puntata|odcinek|(?<=  )folge|(?:(?<=st )|(?<=nd )|(?<=rd )|(?<=th ))episode"
)
_ORDINAL_ENDING = r"(?:st|nd|rd|th|[°^ao]|[dtrmv][ao]|e|er|[eè]re|[eè]me|-?(?:[йяе]|ая|ый|ой))"


_NTH = rf"{_ORDINAL_ENDING}?"
_EASTERN = rf"\d{{1,4}}|{CHINESE}"

_SEASON = lazy(
    rf"{START}(?<!{TAG}-)(?:s(?P<short>\d\d?|{YEAR})(?:(?=[sdp]\d|extras|complete)|{END})"
    rf"|(?<!')(?<!\b\w )s (?P<spaced>[0-2]\d)(?= {TAG})"
    rf"|t(?P<temporada>\d\d?)(?= complet|\]| \[|-t\d|(?<=0\d) )"
    rf"|(?<!final )(?:(?:{_SEASON_WORDS}|temp?|ssn)(?! - \d+ ?[\[({TAG}])[ :#(-]{{0,3}}(?:no ?)?"
    r"|series ?|тв-|tv-(?=\d[ )\]]))"
    rf"(?P<long>\d\d?|{YEAR})(?:(?=e\d|ep|of\d)|{END})"
    rf"|(?:{_SEASON_WORDS}|series) (?P<spelled>{SPELLED}|{ROMAN})"
    rf"(?:(?:-| to | through )(?P<last>{SPELLED}|{ROMAN}))?{END}"
    rf"|(?P<every>\d\d?)xall{END})"
    r"|(?:シーズン|시즌) ?(?P<borrowed>\d\d?)(?!\d)"
)
_EASTERN_SEASON = lazy(
    rf"(?:第 ?|{START}(?<![全共])(?=\d))(?P<first>\d\d?|{CHINESE})"
    rf"(?:季?[-~至到]第?(?P<last>\d\d?|{CHINESE}))? ?(?:[季期]|기(?!\w)|シリーズ|シーズン)"
)
# The group is atomic because "1a " has two readings, and a list of them would try every mix.
_SEASON_AFTER = word(
    rf"(?P<earlier>(?>\d\d?{_NTH} ?(?:(?P<to>[-~aà]|to)|[,&e+y]|and|(?<=[a-z] )) ?){{0,20}})"
    rf"(?P<last>\d\d?|{ORDINAL}){_NTH}[ -]{{0,2}}(?:{_SEASON_WORDS_AFTER})"
)
_SEASON_HINT = lazy("s(?:e[aizrs]|ais|ta[fg]|as)|temp|kausi|vad|rada|[^ -~§]")
_SHORT_SEASON_HINT = lazy(r"s ?\d|ssn|t\d|tem|tv-|xall|musim")
_AMBIGUOUS_SEASON = word(
    rf"(?:{_AMBIGUOUS_SEASON_WORDS})(?: {{0,2}}(\d\d?)| ({SPELLED}|{ROMAN}))(?=[ ,:-]*\Z)"
)

_EPISODE = lazy(
    rf"{START}(?<!{TAG}-)(?:(?P<word>{_EPISODE_WORDS})[ :#(\[-]{{0,3}}(?:n[or°]? {{0,2}})?|(?P<letter>e))"
    rf"(?P<digits>\d{{1,5}}){DONE}"
    rf"|{START}episode (?P<spelled>{SPELLED}|{ROMAN}(?= - |\Z)){END}"
)
_EPISODE_OPENING = lazy(rf"e\d|{_EPISODE_WORD_OPENINGS}")
_EASTERN_EPISODE = lazy(
    rf"(?:[第제] ?|(?<![\d全共(-])(?=\d))(?P<first>{_EASTERN})"
    rf"(?:[話话集화회]? ?[-~至到] ?第?(?P<last>\d{{1,4}}))?"
    r"(?: 5)?(?: ?[話话集화회回]|부(?!\w)|期)(?!全)"
)
_EPISODE_AFTER = word(
    rf"(?P<first>\d{{1,4}}|{ORDINAL})(?:(?:[-,~]|(?<=\b1) - )(?P<last>\d{{1,4}}))?{_NTH}"
    rf"[ -]{{0,2}}(?:из \d+ )?(?:{_EPISODE_WORDS_AFTER})"
)
_EPISODE_HINT = lazy(r"[^ -~§]|blm|bolum|ser(?:i[yjia]|\b)|resz|folge|dil|punt|odc|epiz|[tdh] episode")
_AMBIGUOUS_EPISODE = lazy(rf"[ ,:-]+(?:{_AMBIGUOUS_EPISODE_WORDS}) {{0,2}}(?P<digits>\d{{1,3}}){END}")
_HALVES_HINT = lazy("book|li[vb]r|buch|volume|ph[aầ]n")
_HALVES = word(
    rf"(?:book|livre|libro|buch|volume|ph[aầ]n) (?P<season>\d\d?|{SPELLED}|{ROMAN})"
    r"[ ,:-]+(?:chapter |tap |(?=\d\d - ))(?P<digits>\d\d?)"
)
_OUT_OF_HINT = lazy(r"\d ?[adiosvзи]\w{0,2} ?[\dx]")
_OUT_OF = word(
    r"(?P<first>\d{1,3})(?:-(?P<last>\d{1,3}))? ?(?P<of>of|из|iz|von|av|van|(?<=\d\d )(?:з|di|de|sur)) ?"
    r"(?P<total>\d{1,3}|xx+)"
)

_AFTER_SEASON = lazy(
    rf"(?:[)\]]? ?[-#:x] ?|[)\]]? ?\[| ?\((?=0|\d+[-/:])| #| {{1,2}})"
    rf"(?P<digits>\d{{1,4}})(?={SUFFIX}{END})"
    rf"(?! ?(?:{_EPISODE_WORDS}|dis[ck]s?|dvds?)\b(?! ?\d))"
)
_LATER = lazy(
    rf"(?: - |\[|#|\((?=\d+ ?[-~] ?\d)| (?=0\d))(?!{YEAR}|(?:{'|'.join(RESOLUTIONS)})\b)(?P<digits>\d{{2,4}})"
    rf"(?={SUFFIX}(?: end| fin| vostfr)? ?(?:\Z|-[\d ]|[~+\[\]({TAG}]))"
)
_BEFORE_SEASON = lazy(r" - (\d{2,3})(?:v\d)? [(\[]\Z")
_BRITISH_PART = lazy(rf"[ -]+(?:part|pt) ?(?P<digits>\d\d?){END}")
# What follows this is the episode's title, whatever it says: "Show - 05 - The Last Episode 2".
_TITLED = lazy(r" - (?:0\d{1,3}|\d{2,3})(?:v\d)? - [^\W\d]")
_YEAR = word(YEAR)
_FILM_YEAR = lazy(rf" ?\(?{YEAR}{END}")
# One saga numbers its films as episodes, in every language.
_SAGA = lazy(r"\b(?:wars|войны|galaxias|stellari|sterne|estrelas|[eé]toiles|wojny)[ :,-]+\Z")

# A season and an episode that are written as one.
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
_FANSUB = lazy(r"\[(?P<group>[^\]]*)\].*? - \d{2,4}(?:v\d)?(?= - | ?[(\[]|\Z)")


# Air dates.
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATES = [
    word(pattern)
    for pattern in (
        rf"(?P<year>{YEAR})([ /-])(?P<month>\d\d?)\2(?P<day>\d\d|(?<=\d\d.)\d(?! [01]))",
        rf"(?P<day>\d\d)([ /-])(?P<month>\d\d)\2(?P<year>{YEAR})",
        rf"(?P<day>\d\d?)([/-])(?P<month>\d\d?)\2(?P<year>{YEAR})",
        rf"(?P<year>{YEAR})(?P<month>[01]\d)(?P<day>[0-3]\d)",
        rf"(?P<year>{YEAR})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
        rf"{_DAY}[ -](?:of )?(?P<month>{_MONTH}),?[ -](?P<year>{YEAR})",
        rf"(?P<month>{_MONTH})[ -]{_DAY},?[ -](?P<year>{YEAR})",
        rf"(?P<year>{YEAR})[ -](?P<month>{_MONTH})[ -]{_DAY}",
    )
]
# With two digits for the year, the numbers could be anything, so these come last and never open a name.
_PACKED_DATE = word(r"(?P<year>[0-3]\d)(?P<month>[01]\d)(?P<day>[0-3]\d)")
_SHORT_DATES = [
    word(rf"(?<!\d[ -]){pattern}(?![ -]\d\d\b(?!-[0-5]\d\b))")
    for pattern in (
        r"(?P<year>[1-3]\d)([ -])(?P<month>[01]\d)\2(?P<day>[0-3]\d)",
        r"(?P<day>[0-3]\d)([ /-])(?P<month>[0-3]\d)\2(?P<year>\d\d)",
    )
]
_DATE_DIGITS = lazy(r"\d(?:\d{3}|[ /年-]\d\d?[ /月-]\d)")  # every date has these
_THREE_PAIRS = lazy(r"\d\d[ /-]\d\d[ /-]\d\d")
_DATE_HINT = lazy(
    rf"\d(?:\d{{5}}|[ /年-]\d\d?[ /月-]\d)|{YEAR}[ -](?:{_MONTH})[ -]\d"
    rf"|(?:\d,?|th|st|nd|rd|{_MONTH}),?[ -]{YEAR}"
)


def find_explicit_numbering(masked: str) -> Numbering | None:
    """Find the numbering that a letter or a word announces, trying the least ambiguous forms first."""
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
    season = _find_season(masked)
    if not season and (found := _GLUED.search(masked)) and not _is_run(found):
        return _pair(found, found[1] or found[3], found[2] or found[4])
    if "cap" in masked and (chapter := _chapter(masked, season)):
        return chapter
    episode = _find_episode(masked, season)
    if episode and not season and fansub and episode.start >= fansub.end():
        return None
    return _join_halves(masked, season, episode)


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
    """Whether a seeming 1x02 is a title or a tag: "3x3 Eyes", "10x10 2018", "The 4x4 2019", "5.1x264"."""
    if found["episode"] in ("264", "265") and len(found["season"]) == 1:
        return True
    is_short = len(found["episode"]) == 1
    before_year = _FILM_YEAR.match(found.string, found.end())
    if found.start() == 0 or found.string.endswith("] ", 0, found.start()):
        return bool(before_year) or (is_short and found["season"] == found["episode"] != "1")
    return is_short and bool(before_year)


def _chapter(masked: str, season: Numbering | None) -> Numbering | None:
    """Find Spanish trackers' joined numbers: "[Cap.102_104]". A telenovela's "Cap 120" is one number."""
    found = _CHAPTER.search(masked)
    if not found or not int(found[2]):
        return None
    is_short = not found[0].startswith(("capi", "capí"))
    is_tracked = masked.endswith("[", 0, found.start()) or TAG in masked[: found.start()] or found[3]
    if not (season or (is_short and is_tracked)):
        return None
    first = int(found[2])
    episodes = tuple(range(first, max(first, int(found[3] or 0)) + 1))
    start = min(found.start(), season.start) if season else found.start()
    return Numbering(start, found.end(), (int(found[1]),), episodes)


def _join_halves(masked: str, season: Numbering | None, episode: Numbering | None) -> Numbering | None:
    """Join a season and an episode that were found apart. If only one was, look beside it for the other."""
    first = season or episode
    if not first:
        found = _HALVES.search(masked) if _HALVES_HINT.search(masked) else None
        return found and Numbering(*found.span(), (number(found["season"]),), (int(found["digits"]),))
    if not (season and episode) and _TITLED.search(masked, 0, first.start):
        return None
    if season and episode and _TITLED.match(masked, season.end) and episode.start > season.end:
        episode = None
    if episode and not season:
        season = _ambiguous_season(masked, episode)
    if not (season and episode):
        return _with_bare_episode(masked, season) if season else episode
    start, end = min(season.start, episode.start), max(season.end, episode.end)
    # Across several seasons, episodes are only a count.
    return Numbering(start, end, season.seasons, episode.episodes if len(season.seasons) == 1 else ())


def _find_season(masked: str) -> Numbering | None:
    is_worded = _SEASON_HINT.search(masked)
    if not (is_worded or _SHORT_SEASON_HINT.search(masked)):
        return None
    found = _SEASON.search(masked)
    while found and _is_film(found):
        found = _SEASON.search(masked, found.end())
    after = _SEASON_AFTER.search(masked) if is_worded else None
    if after and (not found or _owns_the_word(after, found)):
        return Numbering(*after.span(), _listed_seasons(after))
    eastern = None if masked.isascii() else _EASTERN_SEASON.search(masked)
    if eastern and not (found and found.start() < eastern.start()):
        return Numbering(*eastern.span(), _range(eastern["first"], eastern["last"]))
    if not found:
        return None
    if found["spelled"]:
        return Numbering(*found.span(), _range(found["spelled"], found["last"]))
    seasons, end = season_run(masked, found[found.lastgroup or 0], found.end())
    return Numbering(found.start(), end, seasons)


def _find_episode(masked: str, season: Numbering | None) -> Numbering | None:
    if season:
        masked = masked[: season.start] + " " * (season.end - season.start) + masked[season.end :]
    found = _EPISODE.search(masked) if _EPISODE_OPENING.search(masked) or not masked.isascii() else None
    if _EPISODE_HINT.search(masked):
        after = _EPISODE_AFTER.search(masked) or _EASTERN_EPISODE.search(masked)
        if after and not (found and _takes_the_number_after(found, after)):
            return _span(after)
    if not found:
        return _out_of(masked, season)
    if not season and _is_film_episode(found):
        return None
    if found["spelled"]:
        episodes, end = _range(found["spelled"], None), found.end()
    else:
        episodes, end = episode_run(masked, found["digits"], found.end())
    is_miniseries = bool(found["letter"]) and len(found["digits"]) < 3 and masked[0] != "["
    return Numbering(found.start(), end, (), episodes, episodes, is_miniseries)


def _takes_the_number_after(before: re.Match[str], after: re.Match[str]) -> bool:
    """Whether a word goes with the number after it, as in "Бригада 2 Серия 5" but not "5 серия 2019"."""
    if before.start() < after.start() or ":" in before[0]:
        return True
    return before.start() < after.end() and len(before["digits"] or "") < 4 and "  " not in after[0]


def _listed_seasons(found: re.Match[str]) -> tuple[int, ...]:
    seasons = [*map(int, re.findall(r"\d+", found["earlier"])), number(found["last"])]
    if seasons != sorted(set(seasons)):
        return (seasons[-1],)
    return tuple(range(seasons[0], seasons[-1] + 1) if found["to"] else seasons)


def _ambiguous_season(masked: str, episode: Numbering) -> Numbering | None:
    found = _AMBIGUOUS_SEASON.search(masked, max(0, episode.start - 20), episode.start)
    return found and Numbering(*found.span(), (number(found[1] or found[2]),))


def _is_film(season: re.Match[str]) -> bool:
    """Whether the "season" is in a film's title, with the year after it: "Open Season 2 2008"."""
    masked = season.string
    if season["long"] and len(season["long"]) == 4:
        is_show = season.start() == 0 or "complete" in masked or _EPISODE.search(masked, season.end())
        return not is_show
    return masked.endswith(("open ", "mating ", "hunting "), 0, season.start()) and bool(
        _FILM_YEAR.match(masked, season.end())
    )


def _owns_the_word(after: re.Match[str], before: re.Match[str]) -> bool:
    """Whether a word goes with the number before it, as in "2nd Season 05" and "2 Sezon 5 Bölüm"."""
    if after.end() <= before.start() or before.end() <= after.start():
        return False
    masked = after.string
    counted = _EPISODE_AFTER.search(masked, after.end()) or _OUT_OF.search(masked, after.end())
    if counted and counted.start() < before.end():
        # Unless that word has a number of its own: "Бригада 2 Сезон 1 Серия 5".
        taken = _EPISODE.search(masked, before.end())
        return not (taken and taken.start() < counted.end() and _takes_the_number_after(taken, counted))
    is_ordinal = "  " in after[0] or not after[0].split()[0].replace("-", "").isdecimal()
    return is_ordinal or len(before["long"] or "") == 4


def _is_film_episode(found: re.Match[str]) -> bool:
    """Whether the "episode" is in a film's title: "Star Wars Episode 1 The Phantom Menace 1999", "E3 2019".

    A show pads its number.
    """
    masked, digits = found.string, found["digits"] or found["spelled"]
    if digits.isdecimal() and len(digits) > 1:
        return bool(_YEAR.fullmatch(digits)) and found["word"] in (None, "episode")
    if not (found["letter"] or _SAGA.search(masked, 0, found.start())):
        return False
    is_dated = _YEAR.search(masked, 1, found.start()) or masked[0] == "["
    return not is_dated and bool(_YEAR.search(masked, found.end()) or not found["letter"])


def _out_of(masked: str, season: Numbering | None) -> Numbering | None:
    found = _OUT_OF.search(masked) if _OUT_OF_HINT.search(masked) else None
    if not found or (found["total"].isdecimal() and int(found["first"]) > int(found["total"])):
        return None
    if masked.endswith(("vol ", "disc ", "disk ", "dvd ", "file "), 0, found.start()):
        return None
    episodes = _span(found).episodes
    if found["of"] == "из" and found["first"] == found["total"] and masked.startswith("]", found.end()):
        episodes = _range("1", found["total"])  # a tracker's way to say that it has them all
    start = found.start() - 5 * masked.endswith(("part ", "teil ", "deel ", " del "), 0, found.start())
    return Numbering(start, found.end(), (), episodes, episodes, is_miniseries=not season)


def _span(found: re.Match[str]) -> Numbering:
    episodes = _range(found["first"], found["last"])
    return Numbering(*found.span(), (), episodes, episodes)


def _range(first: str, last: str | None) -> tuple[int, ...]:
    low = number(first)
    return tuple(range(low, max(low, number(last or "0")) + 1))


def _with_bare_episode(masked: str, season: Numbering) -> Numbering:
    """Add the episode that follows a season with no word of its own: "S2 - 05", "Season 2 [05]"."""
    found = _AMBIGUOUS_EPISODE.match(masked, season.end) or _AFTER_SEASON.match(masked, season.end)
    if not found or _YEAR.fullmatch(found["digits"]):
        found = _LATER.search(masked, season.end)
    if not found and masked.startswith("series", season.start):
        found = _BRITISH_PART.match(masked, season.end)
    if not found and (before := _BEFORE_SEASON.search(masked, 0, season.start)):
        return season._replace(start=before.start(), episodes=(int(before[1]),))
    if not found or len(season.seasons) > 1:
        return season
    digits = found["digits"]
    if digits in RESOLUTIONS or CHANNELS.match(masked, found.start("digits")):
        return season
    episodes, end = episode_run(masked, digits, found.end())
    if len(digits) > 2 and episodes[0] // 100 == season.seasons[0] and episodes[0] % 100 and masked[0] != "[":
        episodes = tuple(episode % 100 for episode in episodes)
    return season._replace(end=end, episodes=episodes)


class FoundDate(NamedTuple):
    """A date, and where in the name it stands."""

    day: date
    start: int
    end: int


def find_date(masked: str) -> FoundDate | None:
    if not (_DATE_DIGITS.search(masked) and _DATE_HINT.search(masked)):
        return None
    for form in _DATES:
        for found in form.finditer(masked):
            # "October 1 2014" alone is a film.
            if (found.start() or found["month"].isdecimal()) and (day := _day(found)):
                return FoundDate(day, *found.span())
    return _short_date(_PACKED_DATE, masked)


def find_short_date(masked: str) -> FoundDate | None:
    """Find a date with a two-digit year: "Show 24.03.05".

    Call it only for a name with no season or episode, since "11.22.63" is a title.
    """
    if not _THREE_PAIRS.search(masked):
        return None
    return next(filter(None, (_short_date(form, masked) for form in _SHORT_DATES)), None)


def _short_date(form: re.Pattern[str], masked: str) -> FoundDate | None:
    found = form.search(masked, 1)
    day = _day(found) if found and not _counts_up(found) else None
    return FoundDate(day, *found.span()) if found and day else None


def _counts_up(found: re.Match[str]) -> bool:
    """Whether the three numbers are consecutive episodes, and no date: "01 02 03", "101102"."""
    first, second, third = map(int, re.findall(r"\d\d", found[0]))
    is_pair = found[0].isdecimal() and int(found[0][:3]) + 1 == int(found[0][3:])
    return is_pair or first + 2 == second + 1 == third


def _day(found: re.Match[str]) -> date | None:
    year, day = int(found["year"]), int(found["day"])
    month = int(found["month"]) if found["month"].isdecimal() else _MONTHS.index(found["month"][:3]) + 1
    if month > 12 and (year > 99 or found.start("day") < found.start("year")):
        month, day = day, month
    if year < 100:
        year += 2000 if year < 40 else 1900
    try:
        return date(year, month, day)
    except ValueError:
        return None
