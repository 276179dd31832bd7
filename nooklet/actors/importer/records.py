"""The importer's stored records of a download: its plan, its planned files and its review.

The queue changes them only through the functions here, each as a part of its own transaction.
"""

from pathlib import Path

import apsw

from nooklet.library.importing.plans import FileMove, ImportPlan, PlannedVideo
from nooklet.library.path_parser import parse_stem
from nooklet.releases.owned_files import ImportRecord, merge_qualities
from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.runtime import codec
from nooklet.runtime.database import Transaction
from nooklet.store import downloads, imports
from nooklet.store.downloads import Download
from nooklet.store.imports import ImportJournal, LibraryFile
from nooklet.usenet.filenames import is_video


def load_journal(download: Download, db: apsw.Connection) -> ImportJournal | None:
    """Load the plan that an earlier try stored, and how far that got."""
    if journal := imports.journal_of_download(db, download.id):
        return journal
    if not (rows := imports.files_of_download(db, download.id)):
        return None
    # Version 0.1.0 stored only these rows for an NZB that was added by hand.
    release, moves, arrivals = parse_stem(download.name).quality, [], []
    for each in rows:
        moves.append(FileMove(each.source, each.target, each.size))
        if is_video(each.target):
            quality = merge_qualities(parse_stem(Path(each.source).stem).quality, release)
            arrivals.append(PlannedVideo(each.target, ImportRecord(quality)))
    return ImportJournal(download.id, codec.encode(ImportPlan(root="", placements=moves, arrivals=arrivals)))


def store_plan(download: Download, plan: ImportPlan, tx: Transaction) -> ImportJournal | None:
    """Store the plan, unless the download is being removed. From here on, the queue refuses a removal."""
    if (current := downloads.get(tx.db, download.id)) is None or current.removing:
        return None
    final = dict(plan.renames)
    moves = [(each.source, final.get(each.target, each.target), each.size) for each in plan.placements]
    imports.withdraw_files(tx, download.id)
    imports.plan_files(tx, [LibraryFile(download.user_id, download.id, *move) for move in moves])
    imports.save_journal(tx, journal := ImportJournal(download.id, codec.encode(plan)))
    return journal


def answer_review(tx: Transaction, download_id: str, question: ImportQuestion, answer: ImportAnswer) -> bool:
    """Store a person's answer. Returns False, and stores nothing, if `question` is no longer the open one."""
    if imports.open_question(tx.db, download_id) != question:
        return False
    imports.record_answer(tx, download_id, answer)
    return True


def close_import(tx: Transaction, download_id: str) -> None:
    """Drop the plan in the commit that marks its download imported. Until then, a retry could repeat it."""
    imports.forget_journal(tx, download_id)


def forget_download(tx: Transaction, download_id: str) -> None:
    """Drop the review, the plan and the files yet to be placed, of a download that is fetched again."""
    imports.forget_review(tx, download_id)
    imports.forget_journal(tx, download_id)
    imports.withdraw_files(tx, download_id)
