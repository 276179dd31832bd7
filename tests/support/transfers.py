"""Posts a release on a loopback provider, and transfers it."""

import hashlib
import ssl

import pytest
import trio
from msgspec.structs import replace

from nooklet.demo.spool import Spool, write_nzb
from nooklet.runtime.faults import innermost
from nooklet.usenet import nzb
from nooklet.usenet.manifest import POSTED
from nooklet.usenet.postprocessing.steps import RESULT, postprocess
from nooklet.usenet.servers import parse_server
from nooklet.usenet.transfer.transfer import NzbTransfer, TransferOptions
from tests.support.folders import files_in

ARTICLE_BYTES = 8192  # two PAR2 slices


class Release:
    def __init__(self, tmp_path):
        self.spool = Spool(tmp_path / "spool")
        self.folder = tmp_path / "staging"
        self.posted = {}
        self.options = TransferOptions("Some Film 2020 1080p")
        self.shared = None  # what it has in common with other jobs
        self._source = tmp_path / "source"

    def post(self, files, **options):
        for name, content in files.items():
            self._source.write_bytes(content)
            defaults = {"name": name, "article_bytes": ARTICLE_BYTES}
            self.posted[name] = self.spool.post(self._source, **defaults | options)

    def post_scrambled(self, files, **options):
        for name, content in files.items():
            self.post({name: content}, name=hashlib.sha1(name.encode()).hexdigest(), **options)

    def ids(self, part_of_name=""):
        return [each for name, file in self.posted.items() if part_of_name in name for each in file.ids]

    def transfer(self, *providers, tls=None, **settings):
        """The first provider is the primary, and the others are its backups."""
        servers = [replace(parse_server(each.url, rank), **settings) for rank, each in enumerate(providers)]
        listing = nzb.parse(write_nzb(list(self.posted.values())))
        tls = tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return NzbTransfer(listing, self.folder, servers, tls, self.options, self.shared)

    async def fetch(self, *providers, **settings):
        with trio.fail_after(20):
            return await self.transfer(*providers, **settings).run()

    def finish(self):
        """What the finalizer says, and the files that it delivers."""
        options = self.options
        finished = postprocess(
            self.folder, title=options.title, passwords=options.passwords, on_step=lambda *_: None
        )
        return finished, files_in(self.folder / RESULT)

    async def download(self, *providers, **settings):
        await self.fetch(*providers, **settings)
        return self.finish()

    async def failure(self, kind, *providers, **settings):
        with pytest.raises((kind, ExceptionGroup)) as raised:
            await self.fetch(*providers, **settings)
        error = innermost(raised.value)
        assert isinstance(error, kind), repr(error)
        return error

    def contents(self, manifest):
        return {file.name: (self.folder / POSTED / file.stored).read_bytes() for file in manifest.files}


def bodies_asked(provider):
    return [line[6:-1] for line in provider.asked if line.startswith("BODY ")]


def healths(manifest):
    return {file.name: file.health for file in manifest.files}


async def until(condition):
    with trio.fail_after(20):
        while not condition():
            await trio.sleep(0.01)
