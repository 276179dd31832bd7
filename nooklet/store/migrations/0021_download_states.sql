-- A download's state says by itself what it waits for.
-- changes: downloads.state
-- changes: downloads.removing
UPDATE downloads SET state = CASE
    WHEN removing THEN 'removing'
    WHEN state = 'queued' AND awaits_nzb THEN 'grabbing'
    WHEN state != 'completed' THEN state
    WHEN imported_at IS NOT NULL THEN 'imported'
    WHEN closed_at IS NOT NULL THEN 'completed'
    WHEN reason IS NULL OR retry_at IS NOT NULL THEN 'importing'
    WHEN id IN (SELECT download_id FROM reviews WHERE answer IS NULL) THEN 'in_review'
    WHEN cause = 'content' THEN 'rejected'
    ELSE 'importing'
END;

DROP INDEX downloads_removing;
DROP INDEX downloads_of_callers;
DROP INDEX downloads_closed_by_user;
ALTER TABLE downloads DROP COLUMN removing;
CREATE INDEX downloads_removing ON downloads (state) WHERE state = 'removing';
CREATE INDEX downloads_of_callers ON downloads (user_id, category, closed_at, state, fetched_bytes, destination)
    WHERE closed_at IS NOT NULL AND destination IS NULL;
CREATE INDEX downloads_closed_by_user
    ON downloads (user_id, closed_at, state, category, fetched_bytes, id, destination, name)
    WHERE closed_at IS NOT NULL;

ALTER TABLE downloads ADD COLUMN setbacks INTEGER NOT NULL DEFAULT 0;
ALTER TABLE downloads ADD COLUMN keeps_turn INTEGER NOT NULL DEFAULT 0;
CREATE INDEX downloads_keeping_turn ON downloads (keeps_turn) WHERE keeps_turn;
ALTER TABLE downloads ADD COLUMN forced_by_admin INTEGER NOT NULL DEFAULT 0;
UPDATE downloads SET forced_by_admin = 1 WHERE priority = 2 AND user_id IN (SELECT id FROM users WHERE is_admin);

ALTER TABLE downloads ADD COLUMN removed_by INTEGER;
-- Whose download it was, when another user acted on it.
ALTER TABLE audit ADD COLUMN owner_id INTEGER;
CREATE INDEX audit_by_owner ON audit (owner_id) WHERE owner_id IS NOT NULL;

-- changes: queue_pauses
DELETE FROM queue_pauses WHERE user_id IN (SELECT id FROM users WHERE removed_at IS NOT NULL);
