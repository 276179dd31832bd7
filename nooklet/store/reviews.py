"""Downloads whose import waits for a person. The importer asks, and the queue owner records the answer."""

import apsw

from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.runtime import codec
from nooklet.runtime.transaction import Transaction


def is_held(db: apsw.Connection, download_id: str) -> bool:
    return bool(
        db.execute("SELECT 1 FROM reviews WHERE download_id = ? AND answer IS NULL", (download_id,)).get
    )


def open_question(db: apsw.Connection, download_id: str) -> ImportQuestion | None:
    stored = db.execute(
        "SELECT question FROM reviews WHERE download_id = ? AND answer IS NULL", (download_id,)
    ).get
    return codec.decode(stored, ImportQuestion) if stored else None


def answer_for(db: apsw.Connection, download_id: str) -> ImportAnswer | None:
    stored = db.execute("SELECT answer FROM reviews WHERE download_id = ?", (download_id,)).get
    return codec.decode(stored, ImportAnswer) if stored else None


def ask(tx: Transaction, download_id: str, question: ImportQuestion) -> None:
    tx.db.execute("INSERT OR REPLACE INTO reviews VALUES (?, ?, NULL)", (download_id, codec.encode(question)))


def record_answer(tx: Transaction, download_id: str, answer: ImportAnswer) -> None:
    tx.db.execute("UPDATE reviews SET answer = ? WHERE download_id = ?", (codec.encode(answer), download_id))


def forget(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM reviews WHERE download_id = ?", (download_id,))
