"""Articles from posting tools that bend yEnc, from the provider to the delivered file."""

import base64
import re

import pytest

from nooklet.usenet.transfer.verification import IncompleteRelease
from tests.support.archives import make_par2, make_rar, video
from tests.support.transfers import bodies_asked

CONTENT = video(30_001)
FILM = {"Film.mkv": CONTENT}


def sub(pattern, replacement):
    return lambda body: re.sub(pattern, replacement, body)


def both(first, second):
    return lambda body: second(first(body))


def before(text):
    return lambda body: text + body


def crc_as(form):
    return sub(rb"crc32=(\w+)", lambda found: b"crc32=" + form(int(found[1], 16)))


def shifted(begin, end):
    return sub(rb"begin=(\d+) end=(\d+)", lambda m: b"begin=%d end=%d" % (int(m[1]) + begin, int(m[2]) + end))


BARE_LF = sub(rb"\r\n", b"\n")
NO_TOTAL = sub(rb" total=\d+", b"")
NO_RANGE = sub(rb"=ypart .*\n", b"")
GLUED = sub(rb"\r\n=ypart", b"=ypart")
WITH_CRC = {
    "no break before =ypart": GLUED,
    "a blank before =ypart": sub(rb"\r\n=ypart", b" =ypart"),
    "no break before =yend": sub(rb"\r\n=yend", b"=yend"),
    "bare LF": BARE_LF,
    "bare LF after the keywords": sub(rb"(?m)^(=y.*)\r\n", rb"\1\n"),
    "CR CR LF": sub(rb"\r\n", b"\r\r\n"),
    "blank lines": both(sub(rb"\r\n=y", b"\r\n\r\n=y"), before(b"\r\n\r\n")),
    "text first": before(b"Posted with a tool\r\n\r\n"),
    "text like uuencode first": before(b"#####\r\n  \r\nbegin 644 here\r\n"),
    "text last": lambda body: body + b"\r\n-- \r\nEnjoy\r\n",
    "indented": before(b"  "),
    "a byte order mark": before(b"\xef\xbb\xbf"),
    "blanks after the keywords": sub(rb"(?m)^(=y.*)\r\n", rb"\1 \t \r\n"),
    "blanks after every line": sub(rb"\r\n", b" \r\n"),
    "tabs": sub(rb"(?m)^=y.*", lambda line: line[0].replace(b" ", b"\t")),
    "upper case": sub(rb"(?m)^=y.*?(name=|$)", lambda line: line[0].upper()),
    "the name first": sub(rb"=ybegin (.*) (name=.*)\r", rb"=ybegin \2 \1\r"),
    "the CRC first": sub(rb"=yend (.*) (p?crc32=\w+)", rb"=yend \2 \1"),
    "only a CRC": sub(rb"=yend .* (p?crc32)", rb"=yend \1"),
    "the end first": sub(rb"(begin=\d+) (end=\d+)", rb"\2 \1"),
    "no sizes": sub(rb" size=\d+", b""),
    "no part numbers": sub(rb" (part|total)=\d+", b""),
    "no =ypart": NO_RANGE,
    "no =ypart or total": both(NO_RANGE, NO_TOTAL),
    "no end of the range": sub(rb" end=\d+", b""),
    "a range from 0": shifted(-1, -1),
    "a range from 0, with no total": both(shifted(-1, 0), NO_TOTAL),
    "a range one too long": shifted(0, 1),
    "the file's size in =yend": sub(rb"=yend size=\d+", b"=yend size=30001"),
    "crc32 for pcrc32": sub(rb"pcrc32", b"crc32"),
    "a CRC with 0x": crc_as(lambda crc: b"0x%X" % crc),
    "a CRC of 64 bits": crc_as(lambda crc: b"ffffffff%08x" % crc),
    "a CRC with a sign": crc_as(lambda crc: b"-%x" % (2**32 - crc)),
    "dots doubled twice": sub(rb"\n(\.|=n)", b"\n.."),
    "a quoted name": sub(rb"name=(.*)\r", rb'name= "\1"\r'),
}
WITHOUT_CRC = {
    "an empty CRC": crc_as(lambda crc: b""),
    "a bare =yend": sub(rb"=yend .*\r", b"=yend\r"),
    "no =yend, and no break": both(sub(rb"=yend .*\n", b""), GLUED),
}
HABITS = WITH_CRC | WITHOUT_CRC
CHANGE_A_BYTE = sub(rb"(?s)\A(.{600}.*?)[a-m]{2}", rb"\1zz")
DROP_BYTES = sub(rb"(?s)\A(.{600}.*?)[a-m]{2}", rb"\1")


@pytest.mark.parametrize("habit", HABITS)
async def test_the_file_arrives_under_its_name(release, provider, habit):
    files = FILM | {"Film.srt": CONTENT[100:900]}
    release.post(files, alter=HABITS[habit], subject="")
    finished, delivered = await release.download(provider)
    assert (delivered, finished.warnings) == (files, [])


@pytest.mark.parametrize("habit", HABITS)
async def test_a_corrupt_article_is_still_known(release, provider, habit):
    harm = CHANGE_A_BYTE if habit in WITH_CRC else DROP_BYTES
    release.post(FILM, alter=both(lambda body: harm(body) if b"part=2 " in body else body, HABITS[habit]))
    await release.failure(IncompleteRelease, provider)


async def test_bare_line_feeds_in_articles_of_the_usual_size(release, provider):
    film = {"Film.mkv": video(1_500_000)}
    release.post(film, alter=BARE_LF, article_bytes=716_800)
    assert (await release.download(provider))[1] == film


async def test_a_sloppy_archive_is_repaired_and_unpacked(release, provider):
    volumes = make_rar("Film", FILM, volume_bytes=20_000)
    release.post(volumes | make_par2("Film", volumes), alter=GLUED)
    provider.missing = {release.ids()[1]}
    finished, files = await release.download(provider)
    assert (files, finished.repaired) == (FILM, True)


@pytest.mark.parametrize(("alter", "most_twice"), [(None, 0), (GLUED, 1)])
async def test_only_the_first_misread_article_is_asked_for_again(release, provider, alter, most_twice):
    release.post(FILM, alter=alter, article_bytes=1024)
    await release.fetch(provider)
    assert len(bodies_asked(provider)) == len(release.ids()) + most_twice


@pytest.mark.parametrize("alter", [lambda body: body, GLUED], ids=["tidy", "glued"])
@pytest.mark.parametrize(
    ("name", "posted", "in_subject"),
    [
        ("A part=2 size=5 name=b.mkv", None, False),
        ("It's 1 = 1.mkv", None, False),
        ("Café – l’été.mkv", "Café – l’été.mkv".encode("cp1252"), False),  # noqa: RUF001
        ("Café.mkv", b"=?UTF-8?B?%s?=" % base64.b64encode("Café.mkv".encode()), False),
        ("Маяк.mkv", "Маяк.mkv".encode("cp1251"), True),
        ("灯台.mkv", "灯台.mkv".encode("cp932"), True),
    ],
)
async def test_odd_names_are_kept(release, provider, name, posted, in_subject, alter):
    rename = sub(rb"name=x", lambda _: b"name=" + (posted or name.encode()))
    release.post({"x": CONTENT}, alter=both(rename, alter), subject=f'"{name}" yEnc' if in_subject else "")
    assert (await release.download(provider))[1] == {name: CONTENT}
