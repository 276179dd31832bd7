-- The marker of each folder that Nooklet writes to.
CREATE TABLE folder_markers (
    folder BLOB NOT NULL PRIMARY KEY,
    id TEXT, -- NULL while it is absent or read-only, or lacks the files that the index knows
    mount_point BLOB NOT NULL,
    trouble TEXT -- why it was away at the last look
) STRICT;
