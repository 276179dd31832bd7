"""The importer's stored records of a download: its plan, its planned files and its review.

The queue changes them only through the functions here, each as a part of its own transaction.
"""

from pathlib import Path

import apsw

from nooklet.library import path_parser
from nooklet.library.importing.plans import FileMove, ImportPlan, PlannedVideo
from nooklet.releases import owned_files
from nooklet.releases.owned_files import ImportRecord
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
    if not (intents := imports.files_of_download(db, download.id)):
        return None
    # Version 0.1.0 stored only these rows for an NZB that was added by hand.
    release = path_parser.parse_stem(download.name).quality
    plan = ImportPlan(
        root="",
        placements=[FileMove(each.source, each.target, each.size) for each in intents],
        arrivals=[
            PlannedVideo(
                each.target,
                ImportRecord(
                    owned_files.merge_qualities(
                        path_parser.parse_stem(Path(each.source).stem).quality, release
                    )
                ),
            )
            for each in intents
            if is_video(each.target)
        ],
    )
    return ImportJournal(download.id, codec.encode(plan))


def store_plan(download: Download, plan: ImportPlan, tx: Transaction) -> ImportJournal | None:
    """Store the plan, unless the download is being removed. From here on, the queue refuses a removal."""
    if (current := downloads.get(tx.db, download.id)) is None or current.removing:
        return None
    final = dict(plan.renames)
    intents = [
        LibraryFile(
            download.user_id, download.id, each.source, final.get(each.target, each.target), each.size
        )
        for each in plan.placements
    ]
    imports.withdraw_files(tx, download.id)
    imports.plan_files(tx, intents)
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
