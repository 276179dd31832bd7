"""Turns the files that a transfer fetched into the payload: repair, unpack, name, deliver.

Everything here blocks, and runs in the finalizer's own process.
"""

from nooklet.usenet.postprocessing.steps import RESULT, FinishedDownload, postprocess

__all__ = ["RESULT", "FinishedDownload", "postprocess"]
