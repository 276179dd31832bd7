import random
import zlib

import pytest
import sabctools
from lxml import etree

from nooklet.demo.spool import Spool, write_nzb


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "spool")


def post(spool, data, **options):
    path = spool.folder.parent / "film.mkv"
    path.write_bytes(data)
    return spool.post(path, **options)


def decode(wire):
    reply = b"222 0 <id>\r\n" + wire
    decoder = sabctools.Decoder(len(reply))
    memoryview(decoder)[: len(reply)] = reply
    decoder.process(len(reply))
    return next(decoder)


@pytest.mark.parametrize(("size", "parts"), [(1, 1), (1000, 1), (1001, 2), (3000, 3), (9999, 10)])
def test_the_articles_decode_to_the_posted_file(spool, size, parts):
    data = random.Random(size).randbytes(size)
    posted = post(spool, data, name="Café & co.mkv", article_bytes=1000)

    articles = [decode(spool.wire(message_id)) for message_id in posted.ids]

    assert b"".join(article.data for article in articles) == data
    assert [article.part_begin for article in articles] == [1000 * part for part in range(parts)]
    assert all(article.crc == zlib.crc32(article.data) for article in articles)
    assert {(article.file_name, article.file_size) for article in articles} == {("Café & co.mkv", size)}
    assert posted.sizes == [len(spool.wire(message_id)) for message_id in posted.ids]


def test_an_empty_file_is_one_empty_article(spool):
    [message_id] = post(spool, b"").ids
    assert spool.body(message_id).splitlines() == [
        b"=ybegin line=128 size=0 name=film.mkv",
        b"=yend size=0 crc32=00000000",
    ]


def test_leading_dots_are_doubled_on_the_wire_only(spool):
    [message_id] = post(spool, b"data", alter=lambda _: b".one\r\n.\r\n..three").ids
    assert spool.wire(message_id) == b"..one\r\n..\r\n...three\r\n.\r\n"
    assert spool.body(message_id) == b".one\r\n.\r\n..three\r\n"


def test_a_reopened_spool_keeps_its_articles_and_takes_more(spool):
    first = post(spool, b"first")
    reopened = Spool(spool.folder)
    second = post(reopened, b"second")
    assert [decode(reopened.wire(posted.ids[0])).data for posted in (first, second)] == [b"first", b"second"]


def test_an_id_cannot_name_a_file_outside_the_spool(spool):
    post(spool, b"data")
    with pytest.raises(KeyError):
        spool.wire("../film.mkv")


def test_the_nzb_lists_every_article_and_keeps_text_as_text(spool):
    posted = post(spool, bytes(25), subject='<"a" & b>', article_bytes=10)

    nzb = etree.fromstring(write_nzb([posted], password="<p&w>", title="Été"))

    assert {meta.get("type"): meta.text for meta in nzb.iter("{*}meta")} == {
        "password": "<p&w>",
        "title": "Été",
    }
    assert nzb.find("{*}file").get("subject") == '<"a" & b>'
    assert [(int(s.get("number")), s.text, int(s.get("bytes"))) for s in nzb.iter("{*}segment")] == list(
        zip([1, 2, 3], posted.ids, posted.sizes, strict=True)
    )
