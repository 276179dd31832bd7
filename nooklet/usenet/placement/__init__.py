"""Direct unpacking: works out where each posted byte belongs in the final files, and writes it there once.

Start reading at `plan.py`. `header_scan.py` reads the headers that a plan is built from, and leaves
those of a 7z to `sevenzip_scan.py`. The finalizer's process uses this package too, so it may not use Trio
or the network.
"""
