"""The building blocks of the parser's regular expressions, and the plain form of a name that they search."""

import re
from typing import Any, cast

# Not \b: Chinese and Japanese put no space between words.
_LETTER = "0-9a-zß-ɏа-џ"
START = f"(?<![{_LETTER}])"
END = f"(?![{_LETTER}])"
TAG = "§"  # stands in for each character of a tag, so that its digits are never read as episodes
YEAR = r"(?:19\d\d|20[0-3]\d)"

_SEPARATORS = str.maketrans({".": " ", "_": " ", TAG: " ", "İ": "i"})
_ENGLISH = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    " seventeen eighteen nineteen twenty"
)
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth"
    " fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth",
    "primera segunda tercera cuarta quinta sexta septima octava novena decima",
    "primeira segunda terceira quarta quinta sexta setima oitava nona decima",
    "prima seconda terza quarta quinta sesta settima ottava nona decima",
    "erste zweite dritte vierte fünfte sechste siebte achte neunte zehnte",
    "первый второй третий четвертый пятый шестой седьмой восьмой девятый десятый",
)
_FRENCH = "un deux trois quatre cinq six sept huit neuf dix"
_ROMAN = "i ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx"
_CHINESE_DIGITS = "零一二三四五六七八九"
_CHINESE_POWERS = {"十": 10, "百": 100, "千": 1000}
_VALUES = {
    word: value
    for words in (_ENGLISH, _FRENCH, _ROMAN, *_ORDINALS)
    for value, word in enumerate(words.split(), 1)
}

SPELLED = "|".join(dict.fromkeys(f"{_ENGLISH} {_FRENCH}".split()))
ROMAN = "|".join(_ROMAN.split())
ORDINAL = "|".join(dict.fromkeys(" ".join(_ORDINALS).split()))
CHINESE = f"[{_CHINESE_DIGITS}{''.join(_CHINESE_POWERS)}]{{1,7}}"


def plain(text: str) -> str:
    """Lower the name's case, and put spaces for dots and underscores. Every character keeps its index."""
    if text.isascii():
        return text.lower().replace(".", " ").replace("_", " ")
    return text.translate(_SEPARATORS).lower()


class _Compiled:
    """A compiled pattern's methods, held as instance attributes, which are quick to look up."""


class _Lazy(_Compiled):
    """A pattern that compiles itself on first use, and then becomes a `_Compiled`."""

    def __init__(self, source: str) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        pattern = re.compile(self._source)
        for method in ("search", "match", "fullmatch", "finditer", "findall", "sub", "split"):
            setattr(self, method, getattr(pattern, method))
        self.__class__ = _Compiled  # type: ignore[assignment]
        return getattr(pattern, name)


def lazy(pattern: str) -> re.Pattern[str]:
    """Return a pattern that is compiled when first used. Compiling them all is most of a command's start."""
    return cast("re.Pattern[str]", _Lazy(pattern))


def word(pattern: str) -> re.Pattern[str]:
    """Return a lazy pattern that matches only whole words."""
    return lazy(f"{START}(?:{pattern}){END}")


def opening(letter: str) -> str:
    """Return a pattern for this letter at a word's start.

    A search skips quickly to a letter, but not to START.
    """
    return f"{letter}(?<![{_LETTER}]{letter})"


def number(text: str) -> int:
    """Return the value of digits, or of anything that SPELLED, ROMAN, ORDINAL or CHINESE matches."""
    if text.isdecimal():
        return int(text)
    if text in _VALUES:
        return _VALUES[text]
    total = digit = 0
    for character in text:
        if character in _CHINESE_POWERS:
            total, digit = total + (digit or 1) * _CHINESE_POWERS[character], 0
        else:
            digit = _CHINESE_DIGITS.index(character)
    return total + digit
