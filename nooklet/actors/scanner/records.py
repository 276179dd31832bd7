"""What a scan commits."""

from collections.abc import Collection, Mapping, Sequence

from nooklet.releases.claims import Known, Sighting
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import DriveAway
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Shelf
from nooklet.store import destinations, library_scans, media_index
from nooklet.store.library_scans import Scan


def ensure_seen(tx: Transaction, place: Shelf) -> Scan | None:
    """The destination's record, begun if it has none. None if the destination was removed meanwhile."""
    if all(each.id != place.id for each in destinations.load(tx.db)):
        return None
    if not (scan := library_scans.get(tx.db, place.id)):
        library_scans.save(tx, place.id, scan := Scan(place.path))
    return scan


def add(place: Shelf, sightings: Sequence[Sighting], known: Mapping[str, Known], tx: Transaction) -> None:
    if ensure_seen(tx, place):
        media_index.forget(tx, [known[each.path].id for each in sightings if each.path in known])
        media_index.add(tx, place.id, sightings)


def remove(gone: Sequence[int], moved: Collection[int], tx: Transaction) -> None:
    media_index.forget(tx, [each for each in gone if each in moved])
    media_index.mark_deleted(tx, [each for each in gone if each not in moved])


def note_full_scan(place: Shelf, fault: Fault | None, tx: Transaction) -> None:
    if ensure_seen(tx, place):
        library_scans.save(tx, place.id, _with_trouble(Scan(place.path, tx.now), fault))


def note_partial_scan(place: Shelf, fault: Fault | None, tx: Transaction) -> None:
    """It shows that the drive is back, but says nothing of a trouble in another part."""
    if (scan := ensure_seen(tx, place)) and (fault or scan.is_out_of_reach):
        library_scans.save(tx, place.id, _with_trouble(scan, fault))


def note_out_of_reach(place: Shelf, fault: Fault, tx: Transaction) -> None:
    if scan := ensure_seen(tx, place):
        library_scans.save(tx, place.id, _with_trouble(scan, fault)._replace(is_out_of_reach=True))


def _with_trouble(scan: Scan, fault: Fault | None) -> Scan:
    return Scan(scan.root, scan.scanned_at, str(fault) if fault else None, isinstance(fault, DriveAway))
