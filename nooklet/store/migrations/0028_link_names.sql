-- Its name was made from its address, and gives way to the one that comes with its NZB.
ALTER TABLE downloads ADD COLUMN is_name_provisional INTEGER NOT NULL DEFAULT 0;
