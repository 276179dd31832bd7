-- The most disk space that a repair would take beside the download. NULL until its transfer has a plan.
ALTER TABLE downloads ADD COLUMN repair_bytes INTEGER;
