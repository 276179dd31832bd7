-- A lane limits how many messages of one group run at once.
ALTER TABLE messages ADD COLUMN group_name TEXT;

-- What has yet to reach a notification target or a media server.
CREATE TABLE pending_notifications (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    target_id INTEGER NOT NULL REFERENCES notification_targets (id) ON DELETE CASCADE,
    topic TEXT NOT NULL,
    heading TEXT NOT NULL,
    text TEXT NOT NULL,
    count INTEGER NOT NULL -- it and the older ones that were dropped to make room
) STRICT;
CREATE INDEX pending_notifications_by_target ON pending_notifications (target_id, topic);

CREATE TABLE pending_scans (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    server_id INTEGER NOT NULL REFERENCES media_servers (id) ON DELETE CASCADE,
    folder TEXT NOT NULL,
    UNIQUE (server_id, folder)
) STRICT;

-- Failed tries in a row, and whether the last one was refused, so that only a changed setting may help.
ALTER TABLE notification_targets ADD COLUMN failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE notification_targets ADD COLUMN is_refused INTEGER NOT NULL DEFAULT 0;
ALTER TABLE media_servers ADD COLUMN failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE media_servers ADD COLUMN is_refused INTEGER NOT NULL DEFAULT 0;
