-- The version of Nooklet that read a file's name. Any other reads it again.
ALTER TABLE media_files ADD COLUMN read_by TEXT;
