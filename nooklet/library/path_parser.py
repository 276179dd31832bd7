"""Parses the path of a video in a library: which title it belongs to, and which film or episode it is.

It accepts the many ways in which people arrange a library by hand. No disk is touched.
"""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from nooklet.library.release_files import is_library_extra, library_extras_folder, names_episode
from nooklet.releases.matching import COUNTRIES, is_name_of, spellings, words_of
from nooklet.releases.names import LONGEST_NAME, ParsedName, parse_name
from nooklet.releases.names.free_text import split_off_plex_tag
from nooklet.releases.owned_files import FileClaim, TitleFolder, match_key
from nooklet.releases.qualities import Quality
from nooklet.releases.titles import Title, TitleKind
from nooklet.runtime.text import as_text
from nooklet.usenet.filenames import looks_obfuscated

_SEASON = re.compile(
    r"(?i)(?:seasons?|series|saison|staffel|temporada|stagione|seizoen|sezon|s[äæe]song?|kausi|сезон|s)"
    r"[ ._-]*(\d{1,4})(?:\W.*)?|(\d{1,2})(?:\W{0,2}[ªº]? ?(?:temporada|staffel|сезон))?"
)
_PLAIN_SEASON = re.compile(r"(?i)(?:season |s)\d+|specials")
_SPECIALS = re.compile(r"(?i)specials?(?:.episodes?| (?:&|and) extras)?|sps?|o(?:va|av|ad)s?")
_ABOUT_A_FILM = re.compile(r"(?i)\b(?:making.of|behind.the.scenes|deleted.scenes?|featurette)\b")
# What people put before a name to order a collection. A bare "12 " may be the title's own.
_NUMBER = r"(?:(?:part|vol(?:ume)?|film|movie|episode|no)\.? ?|#)?(?:\d{1,3}(?:\.\d|[a-z])?|[ivx]{1,5}(?= -))"
_COLLECTION_NUMBER = re.compile(
    rf"(?i)(?:[(\[]{_NUMBER}[)\]]|{_NUMBER}(?: ?[-\u2013)_]|\.(?!\d))|[#0]\d{{1,3}}\b"
    rf"|.+? (?:[#0]\d{{1,2}}|- {_NUMBER}) -)[ ._\u2013-]*(?=\S)"
)
_NUMBER_AND_YEAR = re.compile(r"\d\d? - (?:19|20)\d\d - ")
_PERHAPS_COLLECTION_NUMBER = re.compile(rf"(?i){_NUMBER} +")
_COLLECTION = re.compile(r"(?i)\W+(?:collection|trilogy|saga|series|films|movies|box.?set)\b.*")
_SPAN_OF_YEARS = re.compile(r"[(\[]\d{4} ?[-\u2013] ?(?:\d{4}|present)?[)\]]")
_SEASON_DOT_EPISODE = re.compile(r"(\d\d?)\.(\d)(?: [ -]*(.*))?")
_DASH = re.compile(" [-\u2013] ")
_DISC = re.compile(r"(?i)bdmv|video_ts")
_PART_FOLDER = re.compile(r"(?i)(?:cd|dvd|dis[ck]|part)[ ._-]?(\d{1,2})")
_PART = re.compile(r"(?i)(?:(?<![a-z])(?:cd|dis[ck])[ ._-]?|[ ._-](?:part|pt|dvd))(\d{1,2})(?![a-z\d])")
_ID = re.compile(
    r"(?i)[\[{(](tmdb|tvdb|tvmaze|imdb)(?:id)?[-=: ]+(tt\d{1,10}|\d{1,10})[\]})]|[\[{(](tt\d{7,10})[\]})]"
)
_BRACES = re.compile(r"\{[^}]*\}")
_TRAILING_TAGS = re.compile(  # "[UK]" is none: it tells a series from its namesakes
    rf"(?i)(?<=\S)(?:\s*\[(?!(?:{'|'.join(COUNTRIES)})\])[^\]]*\]"
    r"|\s*\((?:complete|4k|[su]?hd|sd|dvd|blu-?ray)\)"
    r"|[ .-]+(?:the[ .])?complete[ .](?:series|collection))+\Z"
)
_YEAR_IN_FRONT = re.compile(r"(?:0\d\W*?|\d{1,3} - )?[(\[]((?:19|20)\d\d)[)\]][ .-]*(.+)")
_PERHAPS_YEAR_IN_FRONT = re.compile(  # or a part of the name
    r"((?:19|20)\d\d)(?:[-.]\d\d){0,2}[ ._\u2013-]+(.+)"
)
_WITH_YEAR = re.compile(  # a director or the like may share its brackets
    r"(.+?)[ ._]*[(\[](?:[^()\[\]\d]+, |(?i:tv (?:mini.?)?series) )?((?:18|19|20)\d\d)"
    r"(?: ?[-\u2013] ?(?:\d{4}|present)?|, [^()\[\]]+| (?i:film|movie|tv series))?[)\]](.*)"
)
_ARTICLE_LAST = re.compile(r"(?i)(.+), (the|an?)")
_EPISODE_CODE = re.compile(r"(?i)(?<![a-z\d])s\d{1,4}[ .]?e\d")
_SAME_FILM = {"1", "cut", "edition", "version", "extended", "unrated", "remastered", "theatrical", "3d"}
_SAME_FILM |= {"main", "feature", "film", "movie", "copy", "hd", "dvd", "dvdrip", "xvid", "divx", "t00"}
_CATEGORIES = ("shorts", "other", "others")
_NO_QUALITY = Quality()


def parse_path(path: str, kind: TitleKind) -> tuple[TitleFolder, FileClaim] | None:
    """Parse a video's path, relative to its destination. None if it is no film, or of no series."""
    *folders, name = path.split("/")
    stem = as_text(name).rpartition(".")[0]
    return _parse_film_path(folders, stem) if kind == "movie" else _parse_episode_path(folders, stem)


def parse_scanned_path(path: str, kind: TitleKind) -> tuple[TitleFolder, FileClaim] | None:
    """Parse the path of a video that Nooklet did not import. Unlike `parse_path`, it leaves out extras."""
    if not is_library_extra(path):
        return parse_path(path, kind)
    *folders, name = path.split("/")
    if (place := library_extras_folder(path)) is None:
        return None
    stem = as_text(name).rpartition(".")[0]
    if kind == "movie":  # "Shorts" may be a category, whose films have their years
        is_in_category = folders[place].lower() in _CATEGORIES and _WITH_YEAR.fullmatch(stem)
        outer = parse_folder("/".join(folders[:place]), kind)
        is_in_a_film = _has_year_or_id(outer) or match_key(outer.name) in match_key(stem)
        return _parse_film_path(folders, stem) if is_in_category and not is_in_a_film else None
    own = parse_stem(stem)
    if own.episodes and match_key(own.title or "") == match_key(folders[place]):  # the show is called so
        return _parse_episode_path(folders, stem)
    found = _parse_episode_path([*folders[:place], "Specials", *filter(_is_release, folders[place:])], stem)
    if not found or found[1].seasons == (0,):
        return found
    # Extras have a count of their own, so only its name can tell that this one is a special.
    named = own.episode_title if names_episode(own) else _last_field(stem)
    return (found[0], FileClaim(folder_season=0, episode_name=named, quality=own.quality)) if named else None


def is_numbered_folder_of(folder: TitleFolder, title: Title) -> bool:
    """Whether a folder is the title's once its number in a collection, or a year in front, is taken off."""
    guess = _with_alternative_name(FileClaim(), (), folder)
    return bool(guess.other_name and is_name_of(guess.other_name, guess.other_year, title))


@functools.lru_cache(maxsize=256)
def parse_folder(path: str, kind: TitleKind) -> TitleFolder:
    """The title that a folder is named after."""
    text = as_text(path.rpartition("/")[2])
    folder = _parse_title(text, path, kind)
    return replace(folder, is_own=False) if kind == "series" and _is_release(text) else folder


def may_name_title(name: str, prefixes: Collection[str]) -> bool:
    """Whether `name` could be a title's, by a quick test that spares most names a parse.

    `prefixes` are the title's `key_prefixes`.
    """
    keys = spellings(as_text(name))
    return bool(_ID.search(name)) or any(prefix in key for key in keys for prefix in prefixes)


def parse_episode(folders: Sequence[str], stem: str) -> tuple[FileClaim, ParsedName]:
    """What an episode's name claims, with the gaps filled from `folders`, which lie inside its title's."""
    own = parse_stem(stem)
    season, quality = None, own.quality
    for folder in map(as_text, reversed(folders)):
        outer = parse_stem(folder) if _is_release(folder) else ParsedName()
        if not names_episode(own) and names_episode(outer):
            own = outer
        if season is None:
            season = outer.seasons[0] if len(outer.seasons) == 1 else season_of(folder)
        quality = outer.quality if quality == _NO_QUALITY else quality
    if (pair := _SEASON_DOT_EPISODE.fullmatch(stem)) and season == int(pair[1]):
        if pair[2] == "5":  # as likely a recap after that episode, so only its name can tell
            return FileClaim(episode_name=_last_field(pair[3] or ""), quality=quality), own
        own = ParsedName(seasons=(season,), episodes=(int(pair[2]),))
    if not names_episode(own) and names_episode(bare := parse_stem(stem, in_season=True)):
        # What stands beside a bare number is as likely the episode's name as the show's.
        own = ParsedName(
            seasons=bare.seasons,
            episodes=bare.episodes,
            absolute=bare.absolute,
            irregular=bare.irregular,
            episode_title=_last_field(stem) if bare.irregular else None,
        )
    claim = FileClaim(
        seasons=own.seasons,
        episodes=own.episodes,
        absolute=own.absolute,
        air_date=own.air_date,
        folder_season=season,
        episode_name=_episode_name(own, stem),
        quality=quality,
        part=part_of(stem),
        irregular=own.irregular,
    )
    return claim, own


def season_of(folder: str) -> int | None:
    if _SPECIALS.fullmatch(folder):
        return 0
    found = _SEASON.fullmatch(folder)
    return int(found[1] or found[2]) if found else None


def part_of(stem: str) -> int | None:
    numbers = _PART.findall(stem)
    return int(numbers[-1]) if numbers else None


def without_part(stem: str) -> str:
    return _PART.sub("", stem)


def _episode_name(own: ParsedName, stem: str) -> str | None:
    if not names_episode(own):
        return _last_field(stem)
    is_special = own.episodes == (0,) or own.seasons == (0,) or own.irregular
    return own.episode_title if own.air_date or is_special else None


def _last_field(stem: str) -> str:
    """An episode's name in "Show - Name [1080p]"."""
    return _TRAILING_TAGS.sub("", stem).rpartition(" - ")[2]


def _parse_episode_path(folders: list[str], stem: str) -> tuple[TitleFolder, FileClaim] | None:
    depth = _depth_of_show(folders, stem)
    claim, own = parse_episode(folders[depth:], stem)
    releases = [as_text(folder) for folder in folders[depth:] if _is_release(as_text(folder))]
    named = next((each for each in (*map(parse_stem, releases), own) if each.title), ParsedName())
    if not depth:
        if not (named.title and (releases or names_episode(own))):
            return None
        return TitleFolder("", "series", named.title, named.year, is_own=False), claim
    folder = parse_folder("/".join(folders[:depth]), "series")
    has_seasons = any(season_of(as_text(each)) is not None for each in folders[depth:][:1])
    is_sure = has_seasons or _has_year_or_id(folder)
    # In the folder "The Office (UK)", "The Office" is that show and not its namesake.
    if named.title and not (is_sure or match_key(named.title) in match_key(folder.name)):
        claim = replace(claim, other_name=named.title, other_year=named.year)  # as in "Kids/Show.S01E01"
    elif folder.name[:1] in "0123456789#[(":
        claim = _with_alternative_name(claim, folders[: depth - 1], folder)
    return folder, claim


def _depth_of_show(folders: list[str], stem: str) -> int:
    """How many of the folders lead to the show's own. Those above it may be a genre's, or a letter's."""
    names, depth = [as_text(folder) for folder in folders], len(folders)
    depth = next((place for place in range(1, depth) if _PLAIN_SEASON.fullmatch(names[place])), depth)
    title = parse_stem(stem).title
    while depth and names[depth - 1] != title and _is_inside_a_show(names[depth - 1], is_top=depth == 1):
        depth -= 1
    return depth - 1 if depth == len(folders) and _is_a_subfolder(folders, title, "series") else depth


def _is_a_subfolder(folders: list[str], title: str | None, kind: TitleKind) -> bool:
    """Whether the last folder is such as "Arc 1" or "4K", inside the title's own."""
    if len(folders) < 2:
        return False
    outer, inner = (parse_folder("/".join(each), kind) for each in (folders[:-1], folders))
    key = match_key(title or "")
    if _has_year_or_id(inner) or key == match_key(inner.name):
        return False
    return key == match_key(outer.name) or (not title and _has_year_or_id(outer))


def _is_inside_a_show(folder: str, *, is_top: bool) -> bool:
    if is_top:  # "24" is a show
        return _is_release(folder)
    return (
        season_of(folder) is not None
        or bool(_PART_FOLDER.fullmatch(folder))
        or bool(re.fullmatch(r"(?:19|20)\d\d", folder) and folder > "1930")
        or _is_release(folder)
    )


@functools.lru_cache(maxsize=256)
def _is_release(folder: str) -> bool:
    """Whether this is named as a season or an episode of a show, and not as the show."""
    if _PLAIN_SEASON.fullmatch(folder):
        return False
    parsed = parse_stem(_BRACES.sub("", _ID.sub("", folder)))
    return bool(parsed.seasons or parsed.air_date or (parsed.episodes and parsed.quality != _NO_QUALITY))


def _parse_film_path(folders: list[str], stem: str) -> tuple[TitleFolder, FileClaim] | None:
    if _EPISODE_CODE.search(stem):
        return None
    depth = next((place for place, folder in enumerate(folders) if _DISC.fullmatch(folder)), len(folders))
    is_disc = depth < len(folders) or stem.upper().startswith(("VTS_", "VIDEO_TS"))
    part = part_of(stem)
    if depth > 1 and (numbered := _PART_FOLDER.fullmatch(folders[depth - 1])):
        depth, part = depth - 1, part or int(numbered[1])
    own = _parse_title(without_part(stem).rstrip(" .-_") or stem, "/".join(folders[:depth]), "movie")
    edition = _edition(without_part(stem)) or (_edition(as_text(folders[depth - 1])) if depth else None)
    claim = FileClaim(quality=parse_stem(stem).quality, part=part, is_disc=is_disc, edition=edition)
    if not depth:
        return None if is_disc else (replace(own, is_own=False), _with_alternative_name(claim, (), own))
    if _is_a_subfolder(folders[:depth], own.name, "movie"):
        depth -= 1
    if not (found := _film_in_folder(own, parse_folder("/".join(folders[:depth]), "movie"), claim)):
        return None
    folder, claim = found
    if folder.is_own and claim.quality == _NO_QUALITY:
        claim = replace(claim, quality=parse_stem(as_text(folders[depth - 1])).quality)
    above = folders[: depth - 1] if folder.is_own else folders[:depth]
    return folder, _with_alternative_name(claim, above, own, folder)


def _edition(name: str) -> str | None:
    """The edition in a name. Plex's tag counts even in one that reads as an episode's, such as "Room 237"."""
    return split_off_plex_tag(name)[1] or parse_stem(name).edition


def _with_alternative_name(claim: FileClaim, above: Sequence[str], *places: TitleFolder) -> FileClaim:
    """Add to `claim` what one of `places` is called without its number in the collection `above`."""
    if claim.other_year and claim.other_name == places[0].name:  # the file's own name beats its folder's
        places = places[:1]
    collection = as_text(above[-1]) if above else ""
    for place in places:
        year = place.year or next((each.year for each in places if each.year), None)
        name = _unnumbered(place.name, collection, is_dated=bool(year))
        if (dated := _PERHAPS_YEAR_IN_FRONT.fullmatch(name)) and year in (None, int(dated[1])):
            name, year = _unnumbered(dated[2], collection, is_dated=True), int(dated[1])
        if name != place.name:
            return replace(claim, other_name=name, other_year=year)
    return claim


def _unnumbered(name: str, collection: str, *, is_dated: bool) -> str:
    """Take off a number in a collection, as in "03 - Title", or its name, as in "Ida Stone 3 - Title"."""
    if found := _COLLECTION_NUMBER.match(name):
        return name[found.end() :]
    found, dash = _PERHAPS_COLLECTION_NUMBER.match(name), _DASH.search(name)
    if not (collection and (found or dash)):
        return name
    key = match_key(_COLLECTION.sub("", collection))
    is_collection = bool(_COLLECTION.search(collection) or _SPAN_OF_YEARS.search(collection))
    rest = name[found.end() :] if found else name
    if found and ((is_dated and (found.end() == 2 or is_collection)) or key in match_key(rest)):
        return rest
    if dash and is_dated and match_key(name[: dash.start()].rstrip("0123456789 ")) == key:
        return name[dash.end() :]
    return name


def _film_in_folder(
    own: TitleFolder, folder: TitleFolder, claim: FileClaim
) -> tuple[TitleFolder, FileClaim] | None:
    """Choose between the file's name, `own`, and its folder's. Either may be the one that names the film."""
    if claim.is_disc or match_key(f"{own.name} {own.year}") == match_key(folder.name):  # Wonder Woman 1984
        return folder, claim
    is_same = match_key(own.name) == match_key(folder.name)
    if not is_same and _SPAN_OF_YEARS.search(folder.path.rpartition("/")[2]):
        folder = replace(folder, year=None)  # the years are a collection's
    if not is_same and _has_year_or_id(folder) and _ABOUT_A_FILM.search(own.name):
        return None
    if is_same and not (own.year and folder.year and abs(own.year - folder.year) > 1):
        merged = {key: getattr(folder, key) or getattr(own, key) for key in ("year", "tmdb_id", "imdb_id")}
        return replace(folder, **merged), claim
    if _is_another_film(own, folder):
        other = folder.name if own.year and not folder.year else None  # the file's may be a translation
        claim = replace(claim, other_name=other, other_year=own.year if other else None)
        return replace(own, is_own=False), claim
    if not _has_id(folder) and (own.year or not folder.year):
        claim = replace(claim, other_name=own.name, other_year=own.year)
    return folder, claim


def _is_another_film(own: TitleFolder, folder: TitleFolder) -> bool:
    """Whether the folder is a collection's or a genre's, and the file names its film."""
    if not (own.year or _has_id(own)):
        name = _unnumbered(own.name, folder.name, is_dated=False)
        return not _has_year_or_id(folder) and _is_sequel(name, folder.name)
    if _has_id(folder):
        return False
    if not (folder.year and own.year):
        return not folder.year
    return own.year != folder.year or match_key(folder.name).endswith(("collection", "trilogy"))


def _is_sequel(name: str, first: str) -> bool:
    """Whether `name` continues `first`, as "Toy Story 2" does in the folder "Toy Story"."""
    words, opening = words_of(name), words_of(first)
    rest = words[len(opening) :]
    return bool(opening and rest) and words[: len(opening)] == opening and _SAME_FILM.isdisjoint(rest)


def _parse_title(text: str, path: str, kind: TitleKind) -> TitleFolder:
    ids: dict[str, Any] = {}
    for catalogue, number, bare in _ID.findall(text):
        if bare or number.lower().startswith("tt"):
            ids["imdb_id"] = (bare or number).lower()
        elif catalogue.lower() != "imdb":
            ids[f"{catalogue.lower()}_id"] = int(number)
    name, year = _name_and_year(" ".join(_BRACES.sub("", _ID.sub("", text)).split()) or text)
    if inverted := _ARTICLE_LAST.fullmatch(name):
        name = f"{inverted[2]} {inverted[1]}"
    return TitleFolder(path, kind, name, year, **ids)


def _name_and_year(text: str) -> tuple[str, int | None]:
    if (dated := _YEAR_IN_FRONT.fullmatch(text)) and dated[2][0] not in "([":
        return _name_and_year(dated[2])[0], int(dated[1])
    if dated := _WITH_YEAR.fullmatch(text):
        return dated[1] if " " in dated[1] else re.sub(r"(?<=\w\w)[._]", " ", dated[1]), int(dated[2])
    parsed = parse_stem(text)
    if parsed.quality == _NO_QUALITY and _NUMBER_AND_YEAR.match(text):
        return text, None
    if parsed.title and (parsed.year or parsed.seasons or parsed.quality != _NO_QUALITY):
        return _TRAILING_TAGS.sub("", parsed.title), parsed.year
    return _TRAILING_TAGS.sub("", text), None


def parse_stem(name: str, *, in_season: bool = False) -> ParsedName:
    """Parse a file's or a folder's name. One that is obfuscated or too long says nothing."""
    if len(name) > LONGEST_NAME or (" " not in name and looks_obfuscated(f"{name}.mkv")):
        return ParsedName()
    return parse_name(name, in_season=True) if in_season else parse_name(name)


def _has_id(folder: TitleFolder) -> bool:
    return bool(folder.tmdb_id or folder.tvdb_id or folder.tvmaze_id or folder.imdb_id)


def _has_year_or_id(folder: TitleFolder) -> bool:
    return bool(folder.year) or _has_id(folder)
