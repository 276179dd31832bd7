"""Downloads for the janitor: two that the library has, two that it nearly has, and a corrupt one."""

from tests.support.archives import video
from tests.support.comics import cbr, cbz, flipped, pages
from tests.torture.jobs import Job, digest


def chores(rig, number, chance):
    destination, inbox = f"library/Shelf/{number}", f"work/inbox/{number}"
    film, other = (video(200_000, chance.random()) for _ in range(2))
    comic, longer, torn = (pages(chance.random()) for _ in range(3))
    kept = {
        f"{destination}/film.mkv": film,
        f"{destination}/other.mkv": other,
        f"{destination}/comic.cbz": cbz(comic),
        f"{destination}/shorter.cbz": cbz(dict(list(longer.items())[:-1])),
        f"{inbox}/other.mkv": flipped(other),
        f"{inbox}/longer.cbz": cbz(longer),
    }
    removed = {f"{inbox}/film.mkv": film, f"{inbox}/comic.cbr": cbr(comic)}
    quarantined = {f"{inbox}/torn.cbz": flipped(cbz(torn))}
    for name, content in (kept | removed | quarantined).items():
        (path := rig.places.root / name).parent.mkdir(parents=True, exist_ok=True)
        (hidden := path.with_name(".arriving")).write_bytes(content)
        hidden.rename(path)
    files, removed, quarantined = (
        {name: digest(content) for name, content in each.items()} for each in (kept, removed, quarantined)
    )
    return Job("janitor", inbox, "/api/cleanup/rounds", files=files, removed=removed, quarantined=quarantined)
