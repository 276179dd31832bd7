"""Parses an uploaded NZB without blocking the event loop.

A large one is parsed by a process of its own: in a thread it would slow every answer for seconds, and leave
the main process hundreds of megabytes larger.
"""

import io
import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import trio

from nooklet.runtime import large_jobs
from nooklet.runtime.faults import ContentFault, InfrastructureFault
from nooklet.runtime.link import LinkBroken, spawn
from nooklet.usenet import nzb
from nooklet.usenet.nzb import NzbSummary, summarize

_SMALL_CHUNKS = 8  # 2 MiB, which take less time to parse than a process takes to start


async def read(upload: bytes | IO[bytes]) -> NzbSummary:
    """Parse an uploaded NZB, which may be gzipped or zipped.

    Raises ContentFault for anything but a usable NZB, and InfrastructureFault if its process dies.
    """
    chunks = nzb.xml_chunks(io.BytesIO(upload) if isinstance(upload, bytes) else upload)
    if isinstance(first := await trio.to_thread.run_sync(_summarize_if_small, chunks), NzbSummary):
        return first
    async with large_jobs.limiter():
        try:
            return await _read_in_process(first, chunks)
        except LinkBroken as error:
            raise InfrastructureFault(f"This NZB could not be read: {error}.") from error


def _summarize_if_small(chunks: Iterator[bytes]) -> NzbSummary | deque[bytes]:
    """Parse a small NZB. Of a large one, return the chunks that were taken."""
    first = _take(chunks)
    return summarize(first) if len(first) < _SMALL_CHUNKS else first


def _take(chunks: Iterator[bytes]) -> deque[bytes]:
    return deque(itertools.islice(chunks, _SMALL_CHUNKS))


async def _read_in_process(taken: deque[bytes], rest: Iterator[bytes]) -> NzbSummary:
    async with spawn("nooklet.usenet.nzb_process", frees_memory=True) as link:
        while taken:
            for chunk in taken:
                await link.send(chunk)
            taken = await trio.to_thread.run_sync(_take, rest)
        await link.send(b"")
        packed = io.BytesIO()
        while isinstance(answer := await link.receive(Any), bytes):
            packed.write(answer)
    if isinstance(answer, str):
        raise ContentFault(answer)
    return replace(NzbSummary(**answer), packed=packed.getvalue())
