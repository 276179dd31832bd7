"""Post-processing of a finished transfer: repair, unpack, rename, and move to the result folder.

Start reading at `postprocess` in `steps.py`. Archive formats are listed in `usenet/file_formats.py`.

Everything here blocks, and runs in the finalizer's own process. It may not use Trio or the network, and
every step must be safe to repeat after a kill.
"""
