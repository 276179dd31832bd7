"""Fetches a transfer's articles through the server pool, and hands them to the staging folder."""

import ssl
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nooklet.runtime.wakeup import Wakeup
from nooklet.usenet.nntp.articles import Article
from nooklet.usenet.nntp.errors import ServerFault
from nooklet.usenet.nntp.pool import ArticleRequest, ServerPool
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.servers import Server
from nooklet.usenet.transfer.posted_file import PostedFile
from nooklet.usenet.transfer.progress import ProgressCounter
from nooklet.usenet.transfer.staging import StagingFolder

_LARGEST_ARTICLE = 10 << 20

SegmentRef = tuple[PostedFile, int]  # a file, and one of its segments


class ArticleFetcher:
    """Requests segments, puts the articles into the staging folder, and counts progress and losses."""

    def __init__(
        self, staging: StagingFolder, servers: Sequence[Server], tls: ssl.SSLContext, shared: SharedState
    ) -> None:
        self.pool = ServerPool(servers, tls, self._accept, shared)
        self.counter = ProgressCounter(staging.files)
        self.unanswered: ServerFault | None = None  # why some article was given up without a denial
        self.losses = Wakeup()
        self._staging = staging

    def is_pending(self, file: PostedFile, segment: int) -> bool:
        """Whether this segment is still to be asked for."""
        return not file.has(segment) and not self.counter.is_settled(file, segment)

    async def fetch(self, segments: Iterable[SegmentRef]) -> None:
        """Fetch those of these segments that are pending, and return once what came can be read."""
        await self.pool.fetch(_request(*ref) for ref in segments if self.is_pending(*ref))
        await self._staging.drain()

    async def fetch_files(self, files: Iterable[PostedFile]) -> None:
        self.counter.want(files := list(files))
        await self.fetch((file, segment) for file in files for segment in file.segments)

    async def seem_missing(self, segments: Iterable[SegmentRef]) -> list[SegmentRef]:
        """Return the segments that the first server says it lacks. Only a hint: STAT errs both ways."""
        requests = [_request(*ref, is_stat=True) for ref in segments]
        await self.pool.fetch(requests)
        return [(self._staging.files[each.file], each.segment) for each in requests if each.is_missing]

    async def _accept(self, request: ArticleRequest, article: Article | None) -> None:
        if request.is_stat:
            return
        file, segment = self._staging.files[request.file], request.segment
        if article and article.is_uuencoded:
            article = _place_uuencoded(file, segment, article)
        elif article and article.part:
            article = _placed_by_number(file, segment, article)
        # Even a corrupt article is kept: most of its slices may be good.
        kept = (
            article
            and _has_plausible_offset(file, article)
            and await self._staging.put(file, segment, article)
        )
        self.counter.settle(file, segment, intact=file.has(segment))
        if file.has(segment):
            return
        self._staging.will_be_read = True
        if request.unanswered:
            self.unanswered = request.unanswered
        if article and kept:
            file.claimed_crc = article.claimed_crc
        else:
            file.lost.add(segment)
            self.losses.wake()


def _request(file: PostedFile, segment: int, *, is_stat: bool = False) -> ArticleRequest:
    return ArticleRequest(file.index, segment, file.listing.message_ids[segment], is_stat)


def _placed_by_number(file: PostedFile, segment: int, article: Article) -> Article | None:
    """Work out the offset of an article that gives only its part number.

    All parts but the last are of one length. A wrong guess leaves a gap or an overlap, and so shows.
    """
    length = len(article.data)
    if article.part == 1:
        return article if not segment or article.total or length >= article.file_size else None
    if article.part < (article.total or len(file.segments)):
        return replace(article, offset=(article.part - 1) * length) if article.intact else None
    if article.file_size > length:
        return replace(article, offset=article.file_size - length)
    return replace(article, offset=(article.part - 1) * file.pieces[0].length) if file.has(0) else None


def _has_plausible_offset(file: PostedFile, article: Article) -> bool:
    """Guard against an offset that would make a file of terabytes. The NZB may lack segments."""
    return 0 <= article.offset <= (len(file.segments) + 100) * _LARGEST_ARTICLE


def _place_uuencoded(file: PostedFile, segment: int, part: Article) -> Article | None:
    """Work out the offset of a uuencoded part from its number, or return None if that cannot be done.

    Such parts say neither where they belong nor how long their file is. A wrong guess leaves a gap or an
    overlap, so the file is not taken for whole.
    """
    is_last = segment == file.segments[-1]
    if part.file_name:  # only the first part has a name
        offset: int | None = 0
    elif segment and file.listing.is_consecutive:
        offset = _uuencoded_offset(file, segment, 0 if is_last else len(part.data))
    else:
        offset = None
    if offset is None:
        return None
    return replace(part, offset=offset, intact=part.intact and (part.ends_file or not is_last))


def _uuencoded_offset(file: PostedFile, segment: int, usual: int) -> int | None:
    """Guess a part's offset. Posters cut by lines, so only the first and last parts differ in length."""
    if file.has(segment - 1):
        return file.pieces[segment - 1].end
    inner = (
        piece for piece in file.pieces.values() if piece.intact and 0 < piece.segment < file.segments[-1]
    )
    usual = next((piece.length for piece in inner), usual)
    first = file.pieces[0].length if file.has(0) else usual
    return first + (segment - 1) * usual if usual else None
