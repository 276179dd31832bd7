-- A title without case and accents, for searches. Folding each during a search would take too long.
ALTER TABLE youtube_videos ADD COLUMN folded_title TEXT NOT NULL DEFAULT '';
UPDATE youtube_videos SET folded_title = folded(title);

DROP INDEX youtube_videos_titles;
CREATE INDEX youtube_videos_titles ON youtube_videos (id, folded_title);
