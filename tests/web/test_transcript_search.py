import random

from nooklet.store.youtube import transcripts
from nooklet.youtube.models import Cue
from tests.support import youtube_rows
from tests.support.web import serving

SAID = {
    "english": [
        "Good morning.",
        "Here comes the grey",
        "heron — don't move!",
        "Two more\nherons, AND a NEAR miss.",
    ],
    "french": ["[Musique]", "L'été, le cœur de l'Étang…", "Straße"],
    "japanese": ["今日は東京", "タワーに行きます。", "ｶﾞｲﾄﾞです"],
    "korean": ["우리는 서울에서 만나요"],
    "hindi": ["मुझे किताब चाहिए"],
    "arabic": ["هذا كِتَاب جديد"],
}
FOUND = {
    "GREY HERON": [("english", 3.0, "grey heron")],
    "heron": [("english", 6.0, "heron"), ("english", 9.0, "herons")],
    '"don\N{RIGHT SINGLE QUOTATION MARK}t move': [("english", 6.0, "don't move")],
    "AND a NEAR(": [("english", 9.0, "AND a NEAR")],
    "move grey": [("english", 3.0, "grey heron — don't move")],
    "ete": [("french", 3.0, "été")],
    "coeur de l'e\u0301tang strasse": [("french", 3.0, "cœur de l'Étang... Straße")],
    "東京タワー": [("japanese", 0.0, "東京 タワー")],
    "ガイド": [("japanese", 6.0, "ガイド")],
    "서울": [("korean", 0.0, "서울")],
    "किताब": [("hindi", 0.0, "किताब")],
    "كتاب": [("arabic", 0.0, "كِتَاب")],
    **{
        nothing: [] for nothing in ("京東", "カイト", "कताब", "her", "good miss", "", '*"^', "words:heron OR")
    },
}


async def search(client, q, **query):
    reply = await client.get("/api/youtube/search", params={"q": q, **query})
    assert reply.status_code == 200, reply.text
    return [
        (item["video"]["video_id"], moment["start"], moment["match"])
        for item in reply.json()["items"]
        for moment in item["moments"]
    ]


async def test_what_is_typed_is_found_at_its_moment_in_any_script_and_is_never_syntax(world):
    def seed(tx):
        source = youtube_rows.source(tx)
        for video_id, lines in SAID.items():
            youtube_rows.entry(tx, source, video_id, says=lines)

    async with serving(world) as site:
        await site.app.database.write(seed)
        assert {typed: await search(site.admin, typed) for typed in FOUND} == FOUND
        dice = random.Random(6)
        for _ in range(60):
            typed = dice.choices([*"\"'*^:(){}+-,\\ \t\u200b\u0301😀東", "NEAR", "NOT ", "heron "], k=6)
            await search(site.admin, "".join(typed))
        assert (await site.admin.get("/api/youtube/search", params={"q": "a" * 201})).status_code == 400


async def test_a_search_keeps_to_the_callers_videos_and_follows_a_new_transcript(world):
    async with serving(world) as site:
        robin = await site.user()

        def seed(tx):
            birds, boats = youtube_rows.source(tx, categories=["Birds"]), youtube_rows.source(tx, "Boats")
            for source, video_id, day in [
                (birds, "new", 3),
                (birds, "both", 2),
                (boats, "both", 2),
                (boats, "old", 1),
            ]:
                youtube_rows.entry(tx, source, video_id, says=["a heron"], video={"published_at": day})
            youtube_rows.entry(tx, youtube_rows.source(tx, user_id=robin.user_id), "hers", says=["a heron"])
            return boats.id

        async def videos(client, q="heron", **query):
            return [video_id for video_id, _, _ in await search(client, q, **query)]

        boats = await site.app.database.write(seed)
        assert await videos(site.admin) == ["new", "both", "old"]
        assert await videos(site.admin, limit=1, offset=1) == ["both"]
        assert await videos(site.admin, category="Birds") == ["new", "both"]
        assert await videos(site.admin, source_id=boats) == ["both", "old"]
        assert (await videos(robin), await videos(robin, source_id=boats)) == (["hers"], [])
        await site.app.database.write(lambda tx: transcripts.save(tx, "hers", [Cue(0, 1, "an egret")]))
        assert (await robin.get("/api/youtube/search?q=heron")).json()["total"] == 0
        assert await videos(robin, "egret") == ["hers"]
