"""Draws the members of a release, the layout of a 7z, and the order in which its articles arrive."""

from nooklet.usenet.transfer.staging import ArticleFetcher
from tests.support.archives import make_7z, video

EXTRAS = ["Film.nfo", "Subs/Amélie 字幕.srt", "cover.jpg", "Extras/Interview.mkv", "Second Film.mkv"]


def draw_members(chance):
    members = [("Film.mkv", video(chance.randint(20_000, 90_000), chance.random()))]
    for name in chance.sample(EXTRAS, chance.randint(0, len(EXTRAS))):
        size = chance.choice([0, 1, 15, 16, 17, 512, 4096, chance.randint(1, 999), chance.randint(1, 30_000)])
        is_video = name.endswith(".mkv")
        members.append((name, video(size + 64, chance.random()) if is_video else b"text".ljust(size)[:size]))
    chance.shuffle(members)
    return dict(members)


def shuffle_arrivals(chance, monkeypatch):
    in_order = ArticleFetcher.fetch

    async def fetch(self, segments, **options):
        segments = list(segments)
        await in_order(self, chance.sample(segments, len(segments)), **options)

    monkeypatch.setattr(ArticleFetcher, "fetch", fetch)


def pack_7z(chance, kind, members, password):
    """One folder for each member, for some or for all; a compressed header or not; split or not."""
    solid = chance.choice(["1g", "1g", "3f1g"]) if "solid" in kind or chance.random() < 0.2 else "off"
    total = sum(map(len, members.values()))
    sizes = [max(total // chance.randint(1, 9) + chance.randint(-40, 400), 6000) for _ in range(3)]
    switches = [f"-v{size}b" for size in sizes[: chance.choice([0, 1, 1, 1, 2, 3])]]
    switches += [f"-ms={solid}", f"-mhc={chance.choice(['on', 'off'])}"]
    return make_7z("Film", members, level=0, password=password, hide_names="-hp" in kind, switches=switches)
