"""NZBs, and requests for films and seasons. Each function posts what its job needs, and returns that."""

from dataclasses import replace
from datetime import date
from functools import partial

from nooklet.releases.titles import Episode, Title
from tests.support.archives import make_7z, make_par2, make_rar
from tests.support.videos import real_video
from tests.torture.jobs import Job, digest

PASSWORD = "brass clockwork"
_VOLUME = 70_000
_SYLLABLES = ("ba", "ke", "li", "mo", "nu", "pa", "re", "si", "to", "vu")
_PACKERS = {
    "bare": lambda name, files: files,
    "stored RAR": partial(make_rar, volume_bytes=_VOLUME),
    "encrypted RAR": partial(make_rar, volume_bytes=_VOLUME, password=PASSWORD, hide_names=True),
    "compressed RAR": partial(make_rar, volume_bytes=_VOLUME, level=3),
    "encrypted 7z": partial(make_7z, volume_bytes=_VOLUME, password=PASSWORD),
    "stored, encrypted 7z": partial(
        make_7z, volume_bytes=_VOLUME, password=PASSWORD, hide_names=True, level=0
    ),
}


def made_up_name(number):
    """Letters only, since a number in a title may be read as a year or an episode."""
    return "Heron " + "".join(_SYLLABLES[int(digit)] for digit in f"{number:03}").title()


def _video(chance, size=150_000):
    return real_video(chance.random(), size=size) + bytes(30_000)  # or rar would store it after all


def _post(rig, name, videos, packing, harm=None):
    files = _PACKERS[packing](name, videos)
    if harm == "damaged":
        files |= make_par2(name, files)
    release = rig.world.post(name, files, password=PASSWORD if "encrypted" in packing else None)
    if harm == "damaged":
        rig.world.provider.missing.add(release.posted[0].ids[2])
        rig.world.provider.corrupt.add(release.posted[0].ids[4])
    elif harm == "dead":
        rig.world.provider.missing.update(release.ids)
    return release


def nzb(packing, harm, rig, number, chance, *, library=True):
    label, content = f"{made_up_name(number)} (2020)", _video(chance)
    name = f"{made_up_name(number)} 2020 1080p WEB-GRP".replace(" ", ".")
    release = _post(rig, name, {f"{name}.mkv": content}, packing, harm)
    place = f"library/Movies/{label}/{label}.mkv" if library else f"work/finished/{name}/{name}.mkv"
    return Job(
        f"NZB, {harm or 'intact'}, {packing}",
        name,
        "/api/downloads",
        {"files": {"nzb": (f"{name}.nzb", release.nzb)}, "data": {"library": library}},
        "downloads",
        "failed" if harm == "dead" else "imported" if library else "completed",
        {} if harm == "dead" else {place: digest(content)},
    )


def link(rig, number, chance):
    job = nzb("bare", None, rig, number, chance)
    indexer = rig.indexer
    indexer.add(f"Unsought {number}", job.options["files"]["nzb"][1])
    url = f"{indexer.url}&t=get&id={len(indexer.listings) - 1}"
    options = {"json": {"url": url, "name": job.name, "library": True}}
    return replace(job, shape="NZB by link", path="/api/downloads/url", options=options)


def _offer(rig, title, what, videos, packing, harm=None):
    """`videos` are by what each name has after the title's."""
    tags = {"dead": "1080p.BluRay-GONE", "fake": "1080p.WEB-FAKE"}.get(harm, "720p.WEB-GRP")
    name, stem = f"{title.name} {what} {tags}".replace(" ", "."), title.name.replace(" ", ".")
    files = {f"{stem}.{each}.{tags}.mkv": content for each, content in videos.items()}
    release = _post(rig, name, files, packing, harm)
    rig.indexer.add(name, release.nzb, tmdb_id=title.tmdb_id, tvmaze_id=title.tvmaze_id)


def _request(shape, rig, title, files, **wish):
    rig.world.catalogue.titles.append(title)
    return Job(shape, title.name, "/api/requests", {"json": wish}, "requests", "succeeded", files)


def film(rig, number, chance):
    """Its best release is dead, and the next is no video."""
    title = Title(kind="movie", name=made_up_name(number), year=2020, tmdb_id=number)
    content, harm = _video(chance), chance.choice([None, "damaged"])
    _offer(rig, title, 2020, {2020: _video(chance)}, "bare", "dead")
    _offer(rig, title, 2020, {2020: chance.randbytes(60_000)}, "bare", "fake")
    _offer(rig, title, 2020, {2020: content}, chance.choice(list(_PACKERS)), harm)
    files = {f"library/Movies/{title.label}/{title.label}.mkv": digest(content)}
    return _request("film", rig, title, files, kind="movie", tmdb_id=number)


def season(in_pack, rig, number, chance):
    """A dead pack, a pack of the first `in_pack` of its three episodes, and the others singly."""
    names = ("Ebb", "Flood", "Slack")
    episodes = tuple(Episode(1, place, name, date(2020, 1, place)) for place, name in enumerate(names, 1))
    title = Title(kind="series", name=made_up_name(number), year=2020, tvmaze_id=number, episodes=episodes)
    videos = {each.slot.code: _video(chance, 60_000) for each in episodes}
    _offer(rig, title, "S01", videos, "bare", "dead")
    if in_pack:
        _offer(rig, title, "S01", dict(list(videos.items())[:in_pack]), chance.choice(list(_PACKERS)))
    for code in list(videos)[in_pack:]:
        _offer(rig, title, code, {code: videos[code]}, chance.choice(list(_PACKERS)))
    stem = f"library/TV/{title.label}/Season 01/{title.label}"
    files = {
        f"{stem} - {each.slot.code} - {each.name}.mkv": digest(videos[each.slot.code]) for each in episodes
    }
    shape = f"season, {in_pack} of 3 in a pack"
    return _request(shape, rig, title, files, kind="season", tvmaze_id=number, season=1)


NZBS = [
    *(partial(nzb, packing, None) for packing in _PACKERS),
    link,
    link,
    partial(nzb, "bare", "damaged"),
    partial(nzb, "stored RAR", "damaged"),
    partial(nzb, "encrypted RAR", "damaged"),
    partial(nzb, "stored RAR", "dead"),
    partial(nzb, "compressed RAR", None, library=False),
]
REQUESTS = [film, film, *(partial(season, in_pack) for in_pack in (0, 2, 3))]
