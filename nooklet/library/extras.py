"""Recognises samples, trailers and other extras by their names and folders.

There are two sets of rules, because the paths differ:

- In a *release*, a path starts inside the download, so any of its folders may hold extras. Posters name
  them freely, so a word anywhere in a file's name is a hint, which callers weigh against its size.
- In a *library*, the first folder is a title's, which may be called "Extras". Only the folders and endings
  that media servers define count there, such as "Featurettes" or "Film-trailer.mkv".
"""

import re
from pathlib import PurePath

from nooklet.usenet.filenames import is_video

_SAMPLE = re.compile(
    r"(?i)\A!?sample(\d*\Z|-\S)"
    r"|(?<!\bthe)(?<!\ba)([._-]|- )sample\Z"
    r"|[(\[]sample[)\]]"
    r"|(\d{3,4}p|[xh]26[45]|xvid|\d{4}\)?(?=.sample\Z)).*(?<![a-z])sample(?![a-z])"
)

# In a release
_EXTRAS = r"extras?|bonus|featurettes?|trailers?|interviews?|making.of|behind.the.scenes|deleted.scenes"
_RELEASE_EXTRAS_FOLDER = re.compile(rf"(?i){_EXTRAS}|bonus.\w+|special.features|other|shorts|scenes")
EXTRAS_WORD = re.compile(rf"(?i)(?<![a-z])(?:{_EXTRAS})(?![a-z])")
# It can have more words, because the caller excuses those in the title's or the episode's own name.
EXTRAS_WORD_FOR_KNOWN_TITLE = re.compile(
    rf"(?i)(?<![a-z])(?:{_EXTRAS}|gag.reel|bloopers|nc(?:op|ed))(?![a-z])"
)

# In a library
_LIBRARY_EXTRAS_FOLDER = re.compile(
    r"(?i)extras?|bonus(?:.\w+)?|featurettes?|interviews?|making.of|behind.the.scenes|deleted.scenes"
    r"|special.features"
)
_TRAILER_OR_SAMPLE_FOLDER = re.compile(r"(?i)trailers?|samples?|proofs?|backdrops|theme.music")
_LIBRARY_PERHAPS_EXTRAS_FOLDER = re.compile(r"(?i)others?|shorts|scenes|clips")
_LIBRARY_EXTRA = re.compile(  # a numbered special is not an extra, whatever its name ends in
    r"(?i)(?=.*-(?:featurette|behindthescenes|deleted(?:scene)?|interview|scene|short|other|extra|clip)\d*\.\w+\Z)"
    r"(?!.*(?<![a-z\d])s0+e\d).*"
)
_TRAILER_OR_THEME = re.compile(r"(?i)(?:(?:.*(?:-|\d\)?[ ._]))?trailer|theme)\d*\.\w+")


def is_named_as_sample(path: PurePath) -> bool:
    return is_video(path.name) and (path.parent.name.lower() == "sample" or bool(_SAMPLE.search(path.stem)))


def is_in_release_extras_folder(path: PurePath) -> bool:
    """Whether any folder of a path inside a release is named for extras."""
    return any(_RELEASE_EXTRAS_FOLDER.fullmatch(folder) for folder in path.parent.parts)


def is_library_extra(path: str) -> bool:
    """Whether a path in a library is a sample, a trailer or the like, by its name or its folder's."""
    return (
        _is_trailer_or_sample(path)
        or bool(_LIBRARY_EXTRA.fullmatch(path.rpartition("/")[2]))
        or library_extras_folder(path) is not None
    )


def library_extras_folder(path: str) -> int | None:
    """The index in `path` of its folder of extras, such as "Featurettes". A trailer or a sample has none."""
    folders = path.split("/")[:-1]
    for index in range(1, len(folders)):
        is_last = index == len(folders) - 1
        if _LIBRARY_EXTRAS_FOLDER.fullmatch(folders[index]) or (
            is_last and _LIBRARY_PERHAPS_EXTRAS_FOLDER.fullmatch(folders[index])
        ):
            return None if _is_trailer_or_sample(path) else index
    return None


def _is_trailer_or_sample(path: str) -> bool:
    *folders, name = path.split("/")
    return (
        bool(_TRAILER_OR_THEME.fullmatch(name))
        or ("sample" in name.lower() and is_named_as_sample(PurePath(name)))
        or any(map(_TRAILER_OR_SAMPLE_FOLDER.fullmatch, folders[1:]))
    )
