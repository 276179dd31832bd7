import gzip
import hashlib
import io
import re
import zipfile
import zlib

import pytest

from nooklet.runtime import codec, large_jobs
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import nzb, nzb_reader, xml_repair
from nooklet.usenet.nzb import name_in_subject

FIRST = '<segment bytes="10" number="1">a@x</segment>'
SECOND = '<segment bytes="20" number="2">b@x</segment>'
SEGMENTS = FIRST + SECOND
DECLARATION = '<?xml version="1.0" encoding="{}"?>\n'
DOCTYPE = '<!DOCTYPE nzb PUBLIC "-//newzBin//DTD NZB 1.1//EN" "nzb-1.1.dtd">'


def document(segments=SEGMENTS, root="<nzb>", attributes="subject='\"Café.mkv\" yEnc (1/2)'"):
    return f"{root}<file {attributes}><segments>{segments}</segments></file></nzb>"


def listing(*files):
    listed = (f'<file subject="{name}"><segments>{segments}</segments></file>' for name, segments in files)
    return f"<nzb>{''.join(listed)}</nzb>".encode()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read(upload):
    return nzb.parse(nzb.unwrap(upload))


FORMS = {
    "bare": document().encode(),
    "namespace": document(root='<nzb xmlns="http://www.newzbin.com/DTD/2003/nzb">').encode(),
    "doctype": (DOCTYPE + document()).encode(),
    "Latin-1": (DECLARATION.format("ISO-8859-1") + document()).encode("latin-1"),
    "UTF-16": (DECLARATION.format("UTF-16") + document()).encode("utf-16"),
    "byte order mark": document().encode("utf-8-sig"),
    "blank first line": ("\r\n" + DECLARATION.format("UTF-8") + document()).encode(),
    "gzip": gzip.compress(document().encode()),
    "unordered": document('<segment bytes="20" number="2">b@x</segment>' + SEGMENTS).encode(),
    "repeated": document(SEGMENTS * 2).encode(),
    "unnumbered": document(SEGMENTS.replace("number", "n")).encode(),
    "brackets": document(SEGMENTS.replace("a@x", " &lt;a@x&gt;\n")).encode(),
    "id with spaces and a line break": document(SEGMENTS.replace("a@x", "a @&#13;&#10;x")).encode(),
    "raw brackets": document(SEGMENTS.replace("a@x", "<a@x>")).encode(),
    "CDATA": document(SEGMENTS.replace("a@x", "<![CDATA[<a@x>]]>")).encode(),
    "comment": document(SEGMENTS.replace("a@x", "<!-- a & b -->a@x")).encode(),
    "careless comments": f"<!-- a -- b -->\n{DECLARATION.format('UTF-8')}{document()}<!-- <nzb> -->".encode(),
    "UTF-8 that says UTF-16": (DECLARATION.format("utf-16") + document()).encode(),
    "UTF-8 that says ASCII": (DECLARATION.format("us-ascii") + document()).encode(),
    "numbered from 0": document(
        '<segment bytes="20" number="1">b@x</segment><segment bytes="10" number="0">a@x</segment>'
    ).encode(),
    "prefix": re.sub("<(/?)", r"<\1n:", document(root='<nzb xmlns:n="urn:other">')).encode(),
    "UTF-16 that says UTF-8": (DECLARATION.format("UTF-8") + document()).encode("utf-16"),
    "UTF-8 that says Latin-1": (DECLARATION.format("ISO-8859-1") + document()).encode("utf-8-sig"),
    "HTML entity": document().replace("é", "&eacute;").encode(),
    "HTML entity and doctype": (DOCTYPE + document().replace("é", "&eacute;")).encode(),
    "escaped twice": document(attributes='subject="&amp;quot;Caf&amp;#233;.mkv&amp;quot;"').encode(),
    "bare ampersand": document().replace("yEnc", "yEnc R&B &c; &#; &").encode(),
    "bare ampersand in Latin-1": (DECLARATION.format("ISO-8859-1") + document().replace("yEnc", "&")).encode(
        "latin-1"
    ),
    "control characters": document().replace("Caf", "C\x02a&#2;f\0&#x1B;").encode() + b"\x1a",
    "stray byte": document().encode().replace(b"yEnc", b"yEnc \xe9"),
    "raw quotes": document(attributes='poster="Al <a@b>" subject="<x> "Café.mkv" yEnc" date="1"').encode(),
    "script warnings": f"<b>Notice</b>: x\n{DECLARATION.format('UTF-8')}{document()}\n0.2 s<br>".encode(),
    "ZIP": zipped({"a/Film.NZB": document(), "__MACOSX/a/._Film.NZB": "", "Film.nfo": ""}),
    "file listed twice": listing(("Café.mkv", SEGMENTS), ("other", SEGMENTS)),
    "file in instalments": listing(("Café.mkv", SECOND), ("Café.mkv", FIRST)),
    "file listed in part, then whole": listing(("Café.mkv", FIRST), ("Café.mkv", SEGMENTS)),
    "empty namesakes": listing(("Café.mkv", ""), ("Café.mkv", SEGMENTS), ("Café.mkv", ""), ("", "")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(form):
    assert read(FORMS[form]).files == [nzb.NzbFile("Café.mkv", ["a@x", "b@x"], [10, 20])]


def test_a_file_needs_no_subject_and_no_believable_sizes():
    (file,) = read(document('<segment bytes="-1">a@x</segment>', attributes="").encode()).files
    assert (file.name, file.message_ids) == ("", ["a@x"])
    assert file.size > 0


def test_the_head_gives_a_title_and_passwords_that_stay_out_of_logs():
    head = '<meta type="title">Film</meta><meta type="password">one</meta><meta type="password"> two</meta>'
    found = read(document(root=f"<nzb><head>{head}</head>").encode())
    assert (found.title, found.passwords) == ("Film", ["one", " two", "two"])
    assert "two" not in repr(found)


@pytest.mark.parametrize(
    ("written", "password"),
    [
        ("a&b&copy=1", "a&b&copy=1"),
        ("a<b>c<3", "a<b>c<3"),
        ("a&notable;b", "a&notable;b"),
        ("s&eacute;same&amp;lt;", "sésame&lt;"),
        ("<![CDATA[a&amp;<b>]]>", "a&amp;<b>"),
        ("\n    open sesame\n  ", "open sesame"),
    ],
)
def test_a_password_is_read_to_the_letter(written, password):
    root = f'{DOCTYPE}<nzb><head><meta type="Password">{written}</meta></head>'
    assert read(document(root=root).encode()).passwords == [password]


@pytest.mark.parametrize(
    ("subject", "name"),
    [
        ('[1/9] - "Film.mkv" yEnc (1/5)', "Film.mkv"),
        ('"Set" - "Film.mkv" yEnc', "Film.mkv"),
        ('"Film.mkv" posted by "Al" yEnc', "Film.mkv"),
        ("[1/9] Film.mkv yEnc (1/5)", "Film.mkv"),
        ("Set [1/9] - My Film (2020).part1.rar - 1.25 GB yEnc (1/5)", "My Film (2020).part1.rar"),
        ("[Group] Show - 01 [720p].mkv (1/5)", "[Group] Show - 01 [720p].mkv"),
        ('[Site]-[Group]-[Film.mkv]-[1/9] - "" yEnc 123 (1/5)', "Film.mkv"),
        ("Film.avi.001 (01 of 20)", "Film.avi.001"),
        ("[3/9] a3f9c2e81b7d yEnc (1/5)", "a3f9c2e81b7d"),
    ],
)
def test_the_name_is_found_in_the_subject(subject, name):
    assert name_in_subject(subject) == name


def test_namesakes_stay_apart_and_a_file_without_articles_stays_listed():
    found = read(listing(("a", SEGMENTS), ("a", SEGMENTS.replace("@x", "@y")), ("b", "<segment/>")))
    assert [file.message_ids for file in found.files] == [["a@x", "b@x"], ["a@y", "b@y"], []]


@pytest.mark.parametrize("number", ["1", "3"])
def test_a_gap_or_a_repeat_in_the_numbers_is_noted(number):
    (file,) = read(document(SEGMENTS.replace('number="2"', f'number="{number}"')).encode()).files
    assert (file.message_ids, file.is_consecutive) == (["a@x", "b@x"], False)


@pytest.mark.parametrize("form", ["bare", "CDATA", "raw quotes", "file in instalments", "gzip", "ZIP"])
def test_a_file_cut_short_at_any_byte_is_refused(form):
    for length in range(len(FORMS[form])):
        with pytest.raises(ContentFault):
            read(FORMS[form][:length])


def test_a_long_listing_is_read_whole_and_survives_storing():
    files = [[f"{file}.{number}@x" for number in range(1500)] for file in range(3)]
    found = read(listing(*(("", "".join(f"<segment>{each}</segment>" for each in ids)) for ids in files)))
    assert [file.message_ids for file in found.files] == files
    assert nzb.Nzb.unpack(found.pack()) == found


@pytest.mark.parametrize(
    ("upload", "words"),
    [
        (b"", "the file is empty"),
        (b"hello", "not XML"),
        (b"<!DOCTYPE html><html><br></html>", "a web page"),
        (b"<html><body>Log in</body></html>", "a web page"),
        (b'<error code="100" description="Wrong key"/>', "indexer's error: Wrong key"),
        (b"<rss/>", "<rss>"),
        (b"<nzb/>", "lists no articles"),
        (FORMS["bare"][:-20], "cut short"),
        (FORMS["UTF-16"][:-20], "cut short"),
        (FORMS["bare"] * 2, "damaged at line 1"),
        (FORMS["bare"] + FORMS["bare"][:-20], "cut short"),
        (FORMS["gzip"][:-20], "damaged gzip"),
        (b'\n<?xml version="1.0"?><error description="Key & name"/>', "indexer's error: Key & name"),
        (b"<!doctype html><title>Just a moment</title>", "a web page"),
        (b"Rar!\x1a\x07\x00", "a .rar file"),
        (listing(("Film.mkv", "")), "lists no articles"),
        (zipped({"a.nzb": document(), "b.nzb": document()}), "holds 2 NZB files"),
        (zipped({"a.txt": ""}), "holds no NZB"),
        (zipped({"a.nzb": document()}, zipfile.ZIP_BZIP2), "unpack it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_an_nzb_is_named_for_what_it_is(upload, words):
    with pytest.raises(ContentFault, match=words):
        read(upload)


def test_the_size_limit_holds_after_gunzip():
    full = gzip.compress(bytes(1 << 20)) * 100
    assert len(nzb.unwrap(full)) == 100 << 20
    with pytest.raises(ContentFault, match="100 MiB"):
        nzb.unwrap(full + gzip.compress(b" "))


def test_plain_xml_is_not_copied():
    assert nzb.unwrap(LARGE) is LARGE


def test_the_size_limit_holds_after_unzipping():
    with pytest.raises(ContentFault, match="100 MiB"):
        nzb.unwrap(zipped({"a.nzb": bytes(nzb.MAX_BYTES + 1)}))


FILLER = b"<segment>a</segment>" * 30_000
PASSWORD = b'<meta type="password">%s</meta>'
PAST_A_LIMIT = {
    "segments": (lambda: b"<segment>a</segment>" * 970_001, "1,000,000 segments"),
    "prefixed segments": (lambda: b"<n:segment\n/>" * 970_001, "1,000,000 segments"),
    "files": (lambda: b"<file/>" * 100_001, "100,000 files"),
    "ampersands": (lambda: (b"<file/>" + b"&" * 1000) * 6000, "6,000,000 tags and ampersands"),
    "padding": (lambda: b"<a/>" * 200_000, "256 KiB in a row"),
    "passwords": (lambda: b"".join(PASSWORD % (b"%d" % n) for n in range(101)), "100 passwords"),
    "a long password": (lambda: PASSWORD % (b"x" * 1001), "1,000 characters"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_what_is_past_a_limit_is_refused_before_repairing_or_parsing(name, monkeypatch):
    make, words = PAST_A_LIMIT[name]
    monkeypatch.setattr(xml_repair, "repair_nzb", lambda _: pytest.fail("the slow steps began"))
    with pytest.raises(ContentFault, match=words):
        read(b"<nzb>" + FILLER + make() + b"</nzb>")


@pytest.mark.parametrize("end", [1000, (256 << 10) + 3])
def test_any_amount_of_junk_may_follow_the_document(end):
    assert read(FORMS["bare"][:-6].ljust(end - 6) + b"</nzb>" + b"junk" * 200_000).size == 30


def test_the_parser_holds_to_a_limit_that_counting_misses():
    head = "".join(f'<meta type="password"><![CDATA[{n}]]></meta>' for n in range(101))
    with pytest.raises(ContentFault, match="100 passwords"):
        read(document(root=f"<nzb>{head}").encode())


@pytest.mark.parametrize("size", [997, 4096, 70_001])
def test_repairing_is_the_same_wherever_the_pieces_are_cut(size):
    file = '<file subject="<x> "Café.mkv" R&B"><!-- a -- b --><segment><a@x></segment><![CDATA[<&>]]></file>'
    xml = f"Notice\n<nzb>{file * 6000}</nzb>0.2 s".encode()
    pieces = (xml[start : start + size] for start in range(0, len(xml), size))
    repaired = '<file subject="&lt;x&gt; &quot;Café.mkv&quot; R&#38;B">'
    repaired += "<segment>a@x</segment>&lt;&amp;&gt;</file>"
    assert b"".join(xml_repair.repair_nzb(pieces)).decode() == f"<nzb>{repaired * 6000}</nzb>"


def test_the_stored_form_and_the_fingerprint_are_those_of_earlier_versions():
    ids = [f"{number}@x" for number in range(25_000)]
    found = nzb.Nzb([nzb.NzbFile("é", ids, [700] * len(ids)), nzb.NzbFile("b", ids[:1], [1], False)])
    assert zlib.decompress(found.pack()) == codec.encode(found.files)
    assert nzb.Nzb.unpack(zlib.compress(codec.encode(found.files))) == found
    assert found.fingerprint() == hashlib.sha256("\n".join(sorted(ids)).encode()).hexdigest()


LARGE = listing(("a", "".join(f"<segment>{number:0200}@x</segment>" for number in range(12_000))))


async def test_a_large_nzb_is_parsed_by_another_process_with_the_same_result(monkeypatch, tmp_path):
    expected = read(LARGE)
    monkeypatch.setattr(nzb, "parse_chunks", lambda _: pytest.fail("parsed in this process"))
    (path := tmp_path / "a.nzb").write_bytes(zipped({"a.nzb": LARGE}))
    with path.open("rb") as file:
        summary = await nzb_reader.read(file)
    assert nzb.Nzb.unpack(summary.packed) == expected
    assert (summary.title, summary.size, summary.fingerprint) == ("a", expected.size, expected.fingerprint())
    with pytest.raises(ContentFault, match="cut short"):
        await nzb_reader.read(LARGE[:-20])


async def test_a_small_nzb_does_not_wait_for_large_ones():
    async with large_jobs.limiter():
        assert (await nzb_reader.read(FORMS["gzip"])).size == 30


def test_each_password_counts_once_toward_the_limit():
    def with_passwords(words):
        return read(
            document(root="<nzb>" + "".join(f'<meta type="password">{w}</meta>' for w in words)).encode()
        )

    assert len(with_passwords([*range(100)] * 2).passwords) == 100
    with pytest.raises(ContentFault, match="100 passwords"):
        with_passwords(range(101))
