-- When the catalogue last described a title. `refreshed_at` also moves when it answers that it has none.
ALTER TABLE titles ADD COLUMN fetched_at REAL NOT NULL DEFAULT 0;
UPDATE titles SET fetched_at = refreshed_at;
CREATE INDEX titles_by_fetch ON titles (fetched_at);
