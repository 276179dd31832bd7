"""The words for languages in release names: ISO 639's names and codes, and the scene's own spellings."""

from nooklet.releases import languages

_SCENE = {
    "multi": "multi dual dualaudio multiaudio multilang multilanguage multidub dl ml"
    " multi2 multi3 multi4 multi5 multi6 multi7 multi8 multi9 2audio 3audio 2audios 3audios",
    "bn": "bangla",
    "cs": "cz česky cesky czdab czdabing",
    "da": "dansk",
    "de": "deutsch swissgerman",
    "en": "inglés ingles anglais englisch inglese",
    "es": "castellano castilian español espanol latino latin latam esp",
    "fa": "farsi",
    "fi": "suomi",
    "fr": "truefrench quebec vfc français francais quebecois vf vff vfq vfi vfb vf2 vfr vof voq vq",
    "hu": "magyar szinkron szinkronos",
    "it": "italiano",
    "ja": "jap 日语 日語",
    "ko": "한국어",
    "nl": "flemish vlaams nederlands nl",
    "no": "norsk bokmål bokmal nynorsk",
    "or": "odia",
    "pa": "punjabi",
    "pl": "pl polski lektor pllek lekpl lektorpl pllektor dubbingpl",
    "ps": "pashto",
    "ky": "kyrgyz",
    "ug": "uyghur",
    "pt": "dublado brazilian português portugues ptbr",
    "ru": "русский рус",
    "si": "sinhalese",
    "sk": "skdab skdabing",
    "sl": "slovene",
    "sv": "svenska svensk",
    "tl": "filipino",
    "tr": "türkçe turkce",
    "uk": "українська укр",
    "vi": "viet",
    "zh": "mandarin cantonese 国语 國語 粤语 粵語 国粤双语",
}
_SCENE_CODES = {
    "jp": "ja", "kr": "ko", "cn": "zh", "chn": "zh", "dk": "da", "se": "sv", "gr": "el", "ua": "uk",
    "lat": "es", "cast": "es", "fil": "tl", "cro": "hr", "arab": "ar", "indo": "id", "srb": "sr", "svk": "sk",
}  # fmt: skip
# Codes that are no word or person's name, and so count as a language's name does.
_PLAIN_CODES = "cze deu eng fra fre ger heb hin hun ita jpn kor rus spa swe ukr"
# Codes that mean something else in a name: AKA, VOL, DIV, BIS.
_NO_CODES = "aka ave bam bis cor cos div fry hat her kin lin may nav oss que run san sun ton vol"
# Most pairs of letters are other tags or words. These are languages by themselves,
_PAIRS = "bg de dk en es fr gr hu it ja jp ko lt lv pt ro ru sk tr ua zh"
# and these only beside another language, or a word such as "Dub".
_PAIRS_IN_LISTS = "ar cn cs da el et fi he hi hr kr no se sl sr sv ta te th uk vi cast"


def _spellings() -> tuple[dict[str, str], dict[str, str]]:
    known = languages.iso_languages()
    # The last word is the name in use: "Central Khmer", "Scottish Gaelic".
    names = {word: each.alpha2 for each in known if len(word := each.name.lower().split()[-1]) > 3}
    codes = {code: each.alpha2 for each in known for code in each[:3] if code} | _SCENE_CODES
    names |= {code: codes[code] for code in _PLAIN_CODES.split()}
    names |= {word: code for code, words in _SCENE.items() for word in words.split()}
    pairs, excluded = {*_PAIRS.split(), *_PAIRS_IN_LISTS.split()}, {*_NO_CODES.split(), *names}
    usable = (word for word in codes if word not in excluded and (word in pairs or len(word) > 2))
    return names, {word: codes[word] for word in usable}


# By lower-case spelling. One of CODES may be an ordinary word ("cat", "dan"), so it needs more proof.
NAMES, CODES = _spellings()
ONLY_IN_LISTS = frozenset(_PAIRS_IN_LISTS.split())

_STEMS = {word: code for word, code in (CODES | NAMES).items() if word != "no" and word.isascii()}
# A language and its use in one word: "HebDub", "DUBPL", "2xRus", and "GerSub", "SubITA".
DUBS = {
    joined: code
    for word, code in _STEMS.items()
    for joined in (f"{word}dub", f"{word}dubbed", f"{word}audio", f"dub{word}", f"2x{word}", f"3x{word}")
}
SUBTITLES = [
    joined for word in _STEMS for joined in (f"{word}sub", f"{word}subs", f"{word}subbed", f"sub{word}")
]
LANGUAGES = CODES | DUBS | NAMES
