"""Joins the pool to the staging folder, and keeps count."""

import ssl
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nooklet.runtime.doorbell import Doorbell
from nooklet.usenet.nntp.articles import Article
from nooklet.usenet.nntp.feed import Request
from nooklet.usenet.nntp.pool import Pool
from nooklet.usenet.nntp.states import Shared
from nooklet.usenet.nntp.troubles import ServerFault
from nooklet.usenet.servers import Server
from nooklet.usenet.transfer import uuencode
from nooklet.usenet.transfer.posted import PostedFile
from nooklet.usenet.transfer.staging import Staging
from nooklet.usenet.transfer.tally import Tally

_LARGEST_ARTICLE = 10 << 20

Spot = tuple[PostedFile, int]  # a file, and one of its segments


class Fetcher:
    def __init__(
        self, staging: Staging, servers: Sequence[Server], tls: ssl.SSLContext, shared: Shared
    ) -> None:
        self.pool = Pool(servers, tls, self._accept, shared)
        self.tally = Tally(staging.files)
        self.unanswered: ServerFault | None = None  # why some article was given up without a denial
        self.losses = Doorbell()
        self._staging = staging

    def is_open(self, file: PostedFile, segment: int) -> bool:
        """Whether it is still to be asked for."""
        return not file.has(segment) and not self.tally.is_settled(file, segment)

    async def fetch(self, spots: Iterable[Spot]) -> None:
        """Returns once what came of them can be read."""
        await self.pool.fetch(_request(*spot) for spot in spots if self.is_open(*spot))
        await self._staging.drain()

    async def fetch_files(self, files: Iterable[PostedFile]) -> None:
        self.tally.want(files := list(files))
        await self.fetch((file, segment) for file in files for segment in file.segments)

    async def seem_missing(self, spots: Iterable[Spot]) -> list[Spot]:
        """Those that the first server says it lacks. Only a hint: STAT errs both ways."""
        probes = [_request(*spot, probe=True) for spot in spots]
        await self.pool.fetch(probes)
        return [(self._staging.files[probe.file], probe.segment) for probe in probes if probe.denied]

    async def _accept(self, request: Request, article: Article | None) -> None:
        if request.probe:
            return
        file, segment = self._staging.files[request.file], request.segment
        if article and article.is_uuencoded:
            article = uuencode.positioned(file, segment, article)
        elif article and article.part:
            article = _placed_by_number(file, segment, article)
        # Even a corrupt article is kept: most of its slices may be good.
        kept = (
            article
            and _has_plausible_offset(file, article)
            and await self._staging.put(file, segment, article)
        )
        self.tally.settle(file, segment, intact=file.has(segment))
        if file.has(segment):
            return
        self._staging.will_be_read = True
        if request.unanswered:
            self.unanswered = request.unanswered
        if article and kept:
            file.claimed_crc = article.claimed_crc
        else:
            file.lost.add(segment)
            self.losses.ring()


def _request(file: PostedFile, segment: int, *, probe: bool = False) -> Request:
    return Request(file.index, segment, file.listing.message_ids[segment], probe)


def _placed_by_number(file: PostedFile, segment: int, article: Article) -> Article | None:
    """All parts but the last are of one length. A wrong guess leaves a gap or an overlap, and so shows."""
    length = len(article.data)
    if article.part == 1:
        return article if not segment or article.total or length >= article.file_size else None
    if article.part < (article.total or len(file.segments)):
        return replace(article, offset=(article.part - 1) * length) if article.intact else None
    if article.file_size > length:
        return replace(article, offset=article.file_size - length)
    return replace(article, offset=(article.part - 1) * file.pieces[0].length) if file.has(0) else None


def _has_plausible_offset(file: PostedFile, article: Article) -> bool:
    """A wild offset must not make a file of terabytes. The NZB may lack segments, so be generous."""
    return 0 <= article.offset <= (len(file.segments) + 100) * _LARGEST_ARTICLE
