"""Exclusions, which recognise a release that was ruled out, even when another indexer lists it."""

import re
from collections.abc import Iterable

from msgspec import Struct

from nooklet.releases.release_info import Release
from nooklet.runtime.clock import HOUR

_SAME_POST = 48 * HOUR  # indexers date one post differently, and a repost is worth a try


class Exclusion(Struct, frozen=True):
    """A release that must not be tried again, with the reason. Its `name` is a `name_key`."""

    name: str
    posted_at: float | None
    indexer: str | None  # set when only that indexer's copy of the NZB was bad
    fingerprint: str | None  # of its articles, once its NZB was read
    reason: str

    @classmethod
    def of(cls, release: Release, reason: str, fingerprint: str | None) -> "Exclusion":
        indexer = None if fingerprint else release.indexer
        return cls(name_key(release.name), release.posted_at, indexer, fingerprint, reason)


def why_excluded(
    exclusions: Iterable[Exclusion], release: Release, fingerprint: str | None = None
) -> str | None:
    """The reason of the first exclusion that matches the release, by name or by `fingerprint`."""
    name = name_key(release.name)
    for each in exclusions:
        apart = abs(each.posted_at - release.posted_at) if each.posted_at and release.posted_at else 0
        is_listed_alike = each.name == name and apart < _SAME_POST and each.indexer in (None, release.indexer)
        if is_listed_alike or (fingerprint and each.fingerprint == fingerprint):
            return each.reason
    return None


def name_key(name: str) -> str:
    """Normalise a release's name, so that case and punctuation make no difference."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))
