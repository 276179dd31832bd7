"""The words that name an edition of a film, as regular expressions for the parser and for title matching."""

_KIND = r"[ -]?(?:cut|edition|version)"
# What the parser reports as a name's edition, in the order in which a combination is written.
EDITIONS = {
    "Anniversary Edition": rf"(?:\d{{1,3}}(?:st|nd|rd|th)? anniversary(?:{_KIND})?|anniversary{_KIND})",
    "Ultimate Collector's Edition": r"ultimate collector(?:[' ]?s)? edition",
    "Ultimate Extended Edition": r"ultimate extended(?: edition| cut)?",
    "Ultimate Edition": r"ultimate (?:edition|version)",
    "Special Extended Edition": r"special extended(?: edition| cut)?",
    "Special Collector's Edition": r"special collector(?:[' ]?s)? edition",
    "Special Edition": r"special[ -]?edition|se",
    "Theatrical": rf"theatrical(?:{_KIND})?|kinofassung|kinoversion|version cin[eé]ma",
    "Unrated": rf"unrated(?:{_KIND})?",
    "Uncensored": rf"uncensored(?:{_KIND})?",
    "Uncut": rf"uncut(?:{_KIND})?",
    "Extended": rf"extended(?:{_KIND})?|ext(?: cut)?|version longue|langfassung|versione estesa"
    r"|versi[oó]n extendida|vers[aã]o estendida|wersja rozszerzona",
    "Director's Cut": rf"dir(?:ector(?:[' ]?s)?)?(?: definitive)?{_KIND}|dc",
    "Final Cut": r"final[ -]?cut",
    "Cut": r"(?:assembly|(?:richard )?donner|producer'?s|rogue|snyder|ultimate|ulysses) cut"
    r"|(?:alternat(?:iv)?e|international|european|definitive|complete|tv|us|uk) (?:cut|version)"
    r"|(?:definitive|deluxe|diamond|platinum|gold|signature|legacy|fan|noir|enhanced) edition",
    "Recut": r"re-?cut",
    "Fan Edit": r"fan[ -]?edit(?:ed)?",
    "Despecialized": rf"despeciali[sz]ed(?:{_KIND})?",
    "Colorized": rf"colou?ri[sz]ed(?:{_KIND})?",
    "Redux": r"redux",
    "Collector's Edition": r"collector(?:[' ]?s)? edition",
    "IMAX": rf"imax(?:{_KIND}| enhanced)?",
    "Open Matte": r"open[ -]?matte",
    "Criterion": r"criterion(?: collection| edition)?",
    "Remastered": rf"(?:4k )?remaster(?:ed)?(?:{_KIND})?",
    "Restored": rf"(?:4k )?restor(?:ed|ation)(?:{_KIND})?",
}
# Each of `EDITIONS` holds one of these. Looking for them first spares most names the search.
EDITION_HINTS = (
    "cut|edit|restor|uncens|despec|colou?ri|versi|anniv"
    "|ultim|theat|fassung|unrat|ext|este|rozsz|\\bse\\b|dc|redux|imax|matte|criter|remaster"
)

_NEVER_A_TITLE = (
    r"(?:director'?s|final|extended|theatrical) cut|extended|unrated|uncut|remastered|imax"
    r"|(?:extended|special|collector'?s|criterion|ultimate) edition"
)
# The parser drops these from the end of any title. Their last letters must be in `_TITLE_SUFFIX_ENDINGS`.
DROPPED_FROM_ANY_TITLE = rf"{_NEVER_A_TITLE}|(?:imax|limited) edition"
# A real title may end in one of these, so matching ignores them only where the year confirms the film.
DROPPED_WHEN_YEAR_MATCHES = (
    rf"{_NEVER_A_TITLE}|3d|redux|theatrical|the|open matte|criterion|remaster"
    r"|(?:\d+th anniversary|special|ultimate|collector'?s|criterion) cut"
    r"|(?:\d+th anniversary|final|theatrical|director'?s) edition"
)
