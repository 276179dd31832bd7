"""The ways in which one title gets written."""

import functools
import itertools
import re
import unicodedata

_APOSTROPHE = re.compile("['`\u00b4\u2018\u2019\u02bb\u02bc]")
_ACCENT = re.compile("[\u0300-\u036f\ufe0f]")  # only these: other scripts' marks are vowels
_UNACCENTED = str.maketrans(
    {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}
)
_HAS_OWN_LETTER = re.compile(f"[{''.join(map(chr, _UNACCENTED))}]")  # far quicker than translating
_SPELLED_OUT = str.maketrans(
    {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa", "$": "s"}
    | {"%": " percent ", "+": " plus ", "@": " at ", "\u00d7": " x "}
)
_PLUS = re.compile(r"(?<=[^\W_])\+(?![^\W\d_])")
_VERSUS = re.compile(r" v\.? (?=\w)")
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
_COUNTING = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    " seventeen eighteen nineteen twenty"
)
_NUMERALS = {word: str(number) for number, word in enumerate(_ROMAN.split(), 1)}
_SHORT_FORMS = {word: str(number) for number, word in enumerate(_COUNTING.split(), 1)} | {
    "doctor": "dr",
    "mister": "mr",
    "saint": "st",
    "versus": "vs",
    "brothers": "bros",
}
_JOINERS = {"and", "und", "et"}
_COUNTED = {"part", "pt", "volume", "vol", "chapter", "episode"}
_ARTICLES = {"the", "a", "an"}
_STUDIOS = {"marvels", "dcs", "disneys"}
_ARTICLE_LAST = re.compile(r"(?i)\A(.+), (the|an?)\Z")
# What follows a series' name to tell it from its namesakes abroad.
_COUNTRY_NAMES = {
    "US": "usa", "GB": "uk", "AU": "aus australia", "NZ": "newzealand", "CA": "canada", "IE": "ireland",
    "ZA": "southafrica", "IN": "india", "DE": "germany", "FR": "france", "NL": "netherlands holland",
    "BE": "belgium", "ES": "spain", "IT": "italy italia", "SE": "sweden sverige", "NO": "norway norge",
    "DK": "denmark danmark", "FI": "finland suomi", "PL": "poland", "BR": "brazil brasil", "MX": "mexico",
    "JP": "japan", "KR": "korea",
}  # fmt: skip
COUNTRIES = {word: code for code, names in _COUNTRY_NAMES.items() for word in (code.lower(), *names.split())}
_COUNTRY_IN_TWO = re.compile(r"(?i)\b(new(?=.zealand)|south(?=.africa)|u(?=[ .][sk]\b))[ ._](\w+)\.?")


def with_countries_joined(text: str) -> str:
    """Makes one word of "U.S.", and of "New Zealand"."""
    return _COUNTRY_IN_TWO.sub(r"\1\2", text)


def folded(text: str) -> str:
    """Return it in lower case and with no accents, as every search compares it."""
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return plain.translate(_UNACCENTED) if _HAS_OWN_LETTER.search(plain) else plain


def words_of(text: str) -> list[str]:
    """In lower case, with no accents and no punctuation."""
    text = folded(_APOSTROPHE.sub("", text)).replace("&", " and ")
    return "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in text).split()


def tag_words(text: str) -> list[str]:
    """As `words_of`, but "HDR10+" is not "HDR10"."""
    return words_of(_PLUS.sub("plus ", text))


@functools.lru_cache(maxsize=4096)
def title_key(text: str) -> str:
    """The same for every case, accent, punctuation and spacing: "S.W.A.T." is "Swat"."""
    return "".join(words_of(text)) or "".join(text.split())


@functools.lru_cache(maxsize=4096)
def spellings(text: str, *, bare: bool = False) -> frozenset[str]:
    """Keys, of which two writings of one title share at least one. `bare` drops an article or a studio."""
    text = _ARTICLE_LAST.sub(r"\2 \1", text.strip())
    spelled_out = unicodedata.normalize("NFC", with_countries_joined(text)).lower().translate(_SPELLED_OUT)
    spelled_out = _VERSUS.sub(" vs ", spelled_out)
    keys = set()
    for words in (words_of(text), words_of(spelled_out)):
        for opening in (_STUDIOS, _ARTICLES) if bare else ():
            if len(words) > 1 and words[0] in opening:
                words = words[1:]
        keys |= {"".join(words), "".join(_shortened(words))}
    return frozenset(keys - {""} or {title_key(text)} - {""})


def _shortened(words: list[str]) -> list[str]:
    """Numbers as digits, and without the words that people leave out: "Part II" is "2"."""
    if len(words) < 2:
        return words
    # An opening "I", "V" or "X" is no number.
    first, *rest = (_SHORT_FORMS.get(word, word) for word in words)
    rest = [_NUMERALS.get(word, word) for word in rest]
    kept = [
        word
        for word, following in itertools.pairwise(rest)
        if word not in _JOINERS and not (word in _COUNTED and following.isdecimal())
    ]
    return [first, *kept, COUNTRIES.get(rest[-1], rest[-1]).lower()]
