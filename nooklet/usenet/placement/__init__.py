"""Direct unpacking: works out where each posted byte belongs in the final files, and writes it there once.

Start reading at `plan.py`. `header_scan.py` reads the RAR headers that a plan is built from. The
finalizer's process uses this package too, so it may not use Trio or the network.
"""
