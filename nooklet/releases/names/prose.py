"""The parts of a name that are words: its title and the episode's title."""

from nooklet.releases.names.words import END, TAG, YEAR, lazy

LEADING = lazy(rf"\[([^\[\]]*)\](?![ (]*{YEAR}{END}(?![ -]\d\d))[ -]*|\(([^()]*)\)[ -]+(?=.* - \d)")
_BRACKETS = lazy(r"\[([^\[\]]*)\]")
_LATIN = lazy("[A-Za-z]{2}")
_NUMBERS = lazy(r"(?:s\d+ ?e|[1-9]\d?x|0\dx)?[\d -]+")
_DOTS = lazy(r"((?:\b[A-Z]\.){2,}|\b(?:[A-Z]\.){2,}[A-Z]\Z)|(?<=\b\d)(\.)(?=\d\b)|\.")
_KEPT_DOT = lazy(r"\.(?:(?<=\b[A-Z]\.)|(?<=\d\.)\d)")
_EDITION = lazy(
    r"(?i)(?:[ (\[-]+(?:(?:director'?s|final|extended|theatrical) cut"
    r"|(?:extended|special|collector'?s) edition"
    r"|extended|unrated|uncut|remastered|imax|multi|(?:the )?complete(?: series| collection)?|int[eé]grale"
    r"|mini-?series|(?:criterion|imax|ultimate|limited) edition)[)\]]?"
    r"| ?\[[^\[\]]*\]| ?\{[^{}]*\}| \((?:tv|bd|dvd|ova)\))\Z"
)
# The last letters of all that `_EDITION` matches. Testing them first spares most names the search.
_EDITION_ENDINGS = (*")]}", "cut", "ion", "ded", "ted", "red", "max", "lti", "ete", "ies", "ale")
_UNCLOSED = lazy(r"(?<=.) ?[(\[][^()\[\]]*\Z")
_AFTER_NUMBER = lazy(r"(?:v\d|[a-d](?![^\W_])(?=[ ._-]))?[ ._)\]:,-]*")


def end_of_leading_brackets(masked: str) -> int:
    """A bracket that a year follows is the title ("[REC] 2007"), and "[1x02]" is the episode."""
    end = 0
    while (
        masked.startswith(("[", "("), end)
        and (found := LEADING.match(masked, end))
        and (end or not _NUMBERS.fullmatch(found[1] or ""))
    ):
        end = found.end()
    return end


def title(text: str, masked: str, start: int, end: int) -> str | None:
    return tidy(text[start:end]) or (_bracketed_title(text, masked, end) if start else None)


def _bracketed_title(text: str, masked: str, end: int) -> str | None:
    """Where all is in brackets, "[Group][Title][05]", the title follows the group."""
    spans = [
        found.span(1)
        for found in _BRACKETS.finditer(masked[:end] + "]")
        if TAG not in found[1] and found[1].strip() and not found[1].isdecimal()
    ]
    names = [text[start:stop] for start, stop in spans[1:] or (spans if end >= len(masked) else ())]
    return tidy(next(filter(_LATIN.search, names), names[0])) if names else None


def tidy(words: str) -> str | None:
    words = words.replace("_", " ").lstrip(" .-").rstrip(" -([{,:/|~")
    if "." in words and (" " not in words or words.count(".") > words.count(" ") + 1):
        # Dots stand for spaces, except among initials (S.W.A.T.) and in a version number (2.0).
        if _KEPT_DOT.search(words):
            words = _DOTS.sub(lambda found: found[2] or f"{found[1] or ''} ", words)
        else:
            words = words.replace(".", " ")
    words = " ".join(words.split()).rstrip(" -([,")
    words = _UNCLOSED.sub("", words) if "(" in words or "[" in words else words
    while words.lower().endswith(_EDITION_ENDINGS):
        edition = _EDITION.search(words, max(1, len(words) - 40))
        if not edition or edition.start() <= len("The"):
            break
        words = words[: edition.start()].rstrip(" -")
    if words.endswith(".") and not words[-2:-1].isupper():
        words = words[:-1]
    if words.islower():
        words = " ".join(word.capitalize() for word in words.split())
    return words or None


def episode_title(text: str, start: int, end: int) -> str | None:
    skipped = _AFTER_NUMBER.match(text, start, end) if start < end else None
    if not skipped:
        return None
    if text[start] == "-" and text[start + 1 :].isalnum():
        return None  # the group
    words = text[skipped.end() : end].partition("[")[0]
    return tidy(words) if any(map(str.isalnum, words)) and words[0] != "(" else None
