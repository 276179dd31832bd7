"""Each video's subtitles, and their full-text index."""

from collections.abc import Sequence

import apsw

from nooklet.runtime import codec
from nooklet.runtime.database import Transaction
from nooklet.store.youtube.browsing import IN_SCOPE, SourceScope
from nooklet.youtube import subtitles
from nooklet.youtube.models import Cue


def save(tx: Transaction, video_id: str, cues: Sequence[Cue]) -> None:
    # Cue by cue and as UTF-8, for one emoji makes a whole string take four bytes a character.
    text = b" ".join(" ".join(cue.text.split()).encode() for cue in cues)
    tx.db.execute("DELETE FROM youtube_transcripts WHERE video_id = ?", (video_id,))
    tx.db.execute(
        "INSERT INTO youtube_transcripts (video_id, cues, text) VALUES (?, ?, CAST(? AS TEXT))",
        (video_id, codec.encode(cues), text),
    )
    tx.db.execute(
        "INSERT INTO youtube_speech (rowid, words) VALUES (?, CAST(? AS TEXT))",
        (tx.db.last_insert_rowid(), b" ".join(subtitles.normalized(cue.text).encode() for cue in cues)),
    )


def cues(db: apsw.Connection, video_id: str) -> list[Cue]:
    stored = db.execute("SELECT cues FROM youtube_transcripts WHERE video_id = ?", (video_id,)).get
    return codec.decode(stored, list[Cue]) if stored else []


def search(db: apsw.Connection, scope: SourceScope, terms: Sequence[str], limit: int) -> list[int]:
    """Return an entry id for each video that says the terms near each other, from the latest published.

    Of more than `limit`, it takes those whose subtitles came last.
    """
    if not terms:
        return []
    # A normalized term has no quotation mark, so nothing in it is syntax.
    quoted = " ".join(f'"{term}"{"*" if subtitles.is_prefix_search(term) else ""}' for term in terms)
    query = f"""
        WITH own AS MATERIALIZED (SELECT id FROM youtube_sources AS source WHERE {IN_SCOPE}),
        found AS (
            SELECT video_id FROM youtube_speech CROSS JOIN youtube_transcripts AS said
                INDEXED BY youtube_transcripts_videos ON said.id = youtube_speech.rowid
            WHERE youtube_speech MATCH :match
            AND EXISTS (SELECT 1 FROM youtube_entries WHERE video_id = said.video_id AND +source_id IN own)
            ORDER BY youtube_speech.rowid DESC LIMIT :limit
        )
        SELECT (
            SELECT id FROM youtube_entries WHERE video_id = found.video_id AND +source_id IN own
            ORDER BY path IS NULL, id
        ) FROM found CROSS JOIN youtube_videos AS video ON video.id = found.video_id
        ORDER BY video.published_at DESC, video.id"""
    values = scope._asdict() | {"match": f"NEAR({quoted}, {subtitles.MAX_WORD_DISTANCE})", "limit": limit}
    return [entry_id for (entry_id,) in db.execute(query, values)]
