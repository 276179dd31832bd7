"""The download of one NZB into its staging folder, from the first article to the manifest.

Start reading at `NzbTransfer` in `transfer.py`. This package runs in the pool's process, and starts no
program: repair and unpacking belong to `postprocessing/`. The finalizer's process imports `posted_file.py`,
which therefore may not use Trio.
"""
