"""The Usenet engine: everything between an NZB and the unpacked files.

A download passes through these, in order:

- `nzb.py` parses the NZB.
- `transfer/` downloads it into a staging folder. Start reading at `transfer/transfer.py`. It gets articles
  through `nntp/`, and writes each one where `placement/` says.
- `manifest.py` is what the transfer leaves for the next step.
- `postprocessing/` repairs, unpacks and names the files, starting in `postprocessing/steps.py`.

To add an archive format, add a row to ARCHIVE_FORMATS in `file_formats.py`.

Of Nooklet, this package may import only `runtime`: it knows no database, queue or setting. Child processes
import it, so its `__init__` files import nothing. The fields of manifests, plans and journals are stored,
so they keep their names. docs/reference/engine.md explains the design.
"""
