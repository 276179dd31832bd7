"""Only a new installation's built-in profiles upgrade."""

import time

from nooklet.releases.qualities import Source
from nooklet.store import config, migrations
from nooklet.store.backups.create import back_up
from nooklet.store.backups.restore import restore_backup
from nooklet.store.connection import open_store
from nooklet.store.data_folder import DATABASE_FILE, connect
from nooklet.store.vault import Vault

RELEASED_STEPS = 16


def upgrading(folder):
    with open_store(folder, time.time), connect(folder / DATABASE_FILE, read_only=True) as db:
        return [
            (each.cutoff_resolution, each.cutoff_source, each.proper_days, each.upgrades_found_files)
            for each in config.load_profiles(db)
        ]


def test_a_new_installation_upgrades_to_each_profiles_own_resolution(tmp_path):
    assert upgrading(tmp_path) == [(lines, Source.WEB, 7, False) for lines in (1080, 720, 1080, 2160)]


def test_an_earlier_installation_and_its_backup_keep_their_profiles(tmp_path, monkeypatch):
    data, steps = tmp_path / "data", migrations.scripts()
    with monkeypatch.context() as earlier:
        earlier.setattr(migrations, "scripts", lambda: steps[:RELEASED_STEPS])
        data.mkdir()
        Vault.open(data, create=True)
        with connect(data / DATABASE_FILE) as db:
            migrations.migrate(db, migrations.scripts())
            db.execute("""UPDATE profiles SET wishes = '{"cutoff_resolution": 720}' WHERE id = 2""")
        back_up(data, tmp_path / "backup.zip", time.time())
    restore_backup(tmp_path / "backup.zip", tmp_path / "restored", time.time())

    never = (None, None, 0, False)
    assert upgrading(data) == upgrading(tmp_path / "restored") == [never, (720, None, 0, True), never, never]
