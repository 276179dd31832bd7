-- What is inside the library's files, which of them are bad or deleted, and what replaced which.

ALTER TABLE media_files ADD COLUMN media TEXT; -- JSON: what ffprobe found, once it has looked
ALTER TABLE media_files ADD COLUMN is_bad INTEGER NOT NULL DEFAULT 0; -- a person called it a bad copy
-- A person deleted the file. Its row stays, so that it is not fetched again unasked.
ALTER TABLE media_files ADD COLUMN deleted_at REAL;

-- A replaced video lies on its own drive. Without a `folder`, an item lies in the data folder's quarantine.
ALTER TABLE quarantine ADD COLUMN folder BLOB;
ALTER TABLE quarantine ADD COLUMN destination_id INTEGER;
ALTER TABLE quarantine ADD COLUMN title_id INTEGER;
ALTER TABLE quarantine ADD COLUMN video TEXT; -- JSON: what the index knew of it
CREATE INDEX quarantine_by_title ON quarantine (title_id) WHERE title_id IS NOT NULL;

-- The restore of a replaced video, stored before any file moves.
CREATE TABLE restore_plans (
    item_id TEXT NOT NULL PRIMARY KEY,
    user_id INTEGER NOT NULL,
    plan BLOB NOT NULL,
    has_retired INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Releases that are never taken again.
CREATE TABLE blocklist (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    title_id INTEGER, -- NULL blocks it for every title
    name TEXT NOT NULL,
    fingerprint TEXT,
    posted_at REAL, -- set when only that post was at fault, so that a repost may be tried
    kind TEXT NOT NULL,
    reason TEXT NOT NULL,
    slots TEXT NOT NULL, -- JSON
    media TEXT, -- JSON: what ffprobe found
    download_id TEXT,
    request_id INTEGER,
    user_id INTEGER NOT NULL,
    at REAL NOT NULL
) STRICT;
CREATE INDEX blocklist_by_title ON blocklist (title_id);
CREATE INDEX blocklist_by_user ON blocklist (user_id);
