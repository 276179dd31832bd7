-- Deleting from the quarantine, and how much of each drive it takes.

-- The user whose deletion of the item has begun. From then on it cannot be restored.
ALTER TABLE quarantine ADD COLUMN deleting_for INTEGER;
-- Replaced videos that are matched to their title by their path.
CREATE INDEX quarantine_untitled ON quarantine (source) WHERE title_id IS NULL;

-- The drive of each folder of items. It is measured while it is awake, so that Health never wakes it.
CREATE TABLE quarantine_drives (
    folder BLOB NOT NULL PRIMARY KEY, -- empty for the data folder's quarantine
    device TEXT NOT NULL,
    total INTEGER NOT NULL,
    measured_at REAL NOT NULL
) STRICT;
