"""The stored quality profiles."""

import apsw
import msgspec

from nooklet.releases.qualities import Profile
from nooklet.runtime.database import Transaction

DEFAULT_ID = 1  # the built-in "Any"
_SELECT = "SELECT id, name, is_built_in, wishes FROM profiles"


def get(db: apsw.Connection, profile_id: int) -> Profile | None:
    row = db.execute(f"{_SELECT} WHERE id = ?", (profile_id,)).fetchone()
    return _profile(*row) if row else None


def load(db: apsw.Connection) -> list[Profile]:
    return [_profile(*row) for row in db.execute(f"{_SELECT} ORDER BY id")]


def add(tx: Transaction, profile: Profile) -> int:
    tx.db.execute(
        "INSERT INTO profiles (name, is_built_in, wishes) VALUES (?, 0, ?)", (profile.name, _wishes(profile))
    )
    return tx.db.last_insert_rowid()


def save(tx: Transaction, profile: Profile) -> None:
    tx.db.execute(
        "UPDATE profiles SET name = ?, wishes = ? WHERE id = ?", (profile.name, _wishes(profile), profile.id)
    )


def remove(tx: Transaction, profile_id: int) -> bool:
    """Remove a profile. Returns False if something still refers to it."""
    try:
        tx.db.execute("DELETE FROM profiles WHERE id = ?", (profile_id,))
    except apsw.ConstraintError:
        return False
    return True


def _profile(profile_id: int, name: str, is_built_in: int, wishes: str) -> Profile:
    columns = {"id": profile_id, "name": name, "is_built_in": bool(is_built_in)}
    return msgspec.convert(msgspec.json.decode(wishes) | columns, Profile)


def _wishes(profile: Profile) -> str:
    fields = msgspec.structs.asdict(profile)
    del fields["id"], fields["name"], fields["is_built_in"]
    return msgspec.json.encode(fields).decode()
