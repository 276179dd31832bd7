"""A backup is a ZIP file of what the data folder holds as state, with a manifest of their hashes."""

import hashlib
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import apsw
import msgspec
from msgspec import Struct

from nooklet.runtime import durable
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import integrity, migrations
from nooklet.store.backups.swap import CORE_FILES, RECORDS
from nooklet.store.data_folder import DATABASE_FILE, connect
from nooklet.store.integrity import DatabaseDamaged
from nooklet.store.vault import KEY_FILE, Vault

MANIFEST = "nooklet-backup.json"
FORMAT = 1
_LARGEST_MANIFEST = 256 << 20
_CHUNK = 1 << 20
_PLAIN_NAME = r"[\w-][\w.-]{0,200}"
_MEMBER = re.compile(
    "|".join(re.escape(each).replace(r"\*", _PLAIN_NAME) for each in (*CORE_FILES, *RECORDS))
)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


class _Version(Struct, frozen=True):
    """The fields that the manifest of every format, later ones too, must have."""

    format: int
    version: str  # of Nooklet


class BackupManifest(_Version, frozen=True):
    """A backup's list of files, with their hashes."""

    made_at: float
    files: dict[str, str]  # the SHA-256 of each


def may_hold(name: str) -> bool:
    return bool(_MEMBER.fullmatch(name))


def write(path: Path, files: Iterable[tuple[str, Path]], version: str, now: float) -> None:
    hashes = {}
    with _create(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, source in files:
            try:
                original = source.open("rb")
            except FileNotFoundError:  # the janitor took a receipt back; `unpack` misses anything vital
                continue
            with original, archive.open(name, "w", force_zip64=True) as member:
                hashes[name] = _copy(original, member)
        archive.writestr(MANIFEST, msgspec.json.encode(BackupManifest(FORMAT, version, now, hashes)))
    durable.sync(path, evict=True)  # so that the check reads the disk


def unpack(path: Path, folder: Path) -> BackupManifest:
    """Unpack a backup into the empty `folder`, and verify all of it.

    Raises DatabaseDamaged, or a Fault for the backup of a newer version.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = _manifest(archive, path)
            require_space(folder, sum(member.file_size for member in archive.infolist()))
            for name, expected in manifest.files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(name) as member, _create(folder / name) as copy:
                    if _copy(member, copy) != expected:
                        raise DatabaseDamaged(f"its {name} is not what was backed up")
    except _UNREADABLE as error:
        raise DatabaseDamaged(f"it is damaged, or is no backup of Nooklet's ({error})") from error
    _check_database(folder, path)
    return manifest


def require_space(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise NoSpaceForBackup(f"it needs {size / 1e6:,.1f} MB, and its disk has {free / 1e6:,.1f} MB free")


class NoSpaceForBackup(Exception):
    """The drive is too full for the backup. The message is a clause, for the caller's sentence."""


def _manifest(archive: zipfile.ZipFile, path: Path) -> BackupManifest:
    names = set(archive.namelist())
    if MANIFEST not in names:
        raise DatabaseDamaged("it is no backup of Nooklet's")
    size = path.stat().st_size
    # Other methods cannot be read with a limit, and a wild offset would pass for a fault of the disk.
    if not all(
        each.compress_type in _METHODS and 0 <= each.header_offset < size for each in archive.infolist()
    ):
        raise DatabaseDamaged("it is damaged, or was packed again by another program")
    with archive.open(MANIFEST) as member:
        text = member.read(_LARGEST_MANIFEST)
    try:
        if (heading := msgspec.json.decode(text, type=_Version)).format > FORMAT:
            raise ConfigurationFault(f"{path} was made by a newer Nooklet ({heading.version}): use that one.")
        manifest = msgspec.json.decode(text, type=BackupManifest)
    except msgspec.DecodeError as error:
        raise DatabaseDamaged(f"its manifest is damaged ({error})") from error
    if strays := [name for name in {*names, *manifest.files} - {MANIFEST} if not may_hold(name)]:
        raise DatabaseDamaged(f"it holds {strays[0][:200]!r}, which has no place in a backup")
    if missing := {DATABASE_FILE, KEY_FILE, *manifest.files} - names.intersection(manifest.files):
        raise DatabaseDamaged(f"it lacks {min(missing)}")
    return manifest


def _check_database(folder: Path, backup: Path) -> None:
    try:
        vault = Vault.open(folder, create=False)
    except ConfigurationFault:
        raise DatabaseDamaged(f"its {KEY_FILE} is no key") from None
    try:
        with connect(folder / DATABASE_FILE) as db:
            migrations.refuse_newer(backup, version := db.pragma("user_version"), migrations.scripts())
            if version < 1 or not db.table_exists(None, "messages"):
                raise DatabaseDamaged("its database is not Nooklet's")
            integrity.check(db, vault)
    except (apsw.CorruptError, apsw.NotADBError, apsw.SQLError) as error:
        raise DatabaseDamaged(f"the database is damaged ({error})") from error


def _create(path: Path) -> IO[bytes]:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def _copy(source: IO[bytes], target: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := source.read(_CHUNK):
        digest.update(chunk)
        target.write(chunk)
    return digest.hexdigest()
