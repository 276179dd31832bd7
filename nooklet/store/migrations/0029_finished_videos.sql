-- Its finished videos as JSON, with the ids that a player has known them by since the transfer.
ALTER TABLE downloads ADD COLUMN videos TEXT;
