-- Several downloads are fetched at once: the head of the queue, and those that follow it.
ALTER TABLE downloads ADD COLUMN is_following INTEGER NOT NULL DEFAULT 0;
