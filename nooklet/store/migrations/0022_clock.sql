-- The wall clock's reading at the last change to the database.
CREATE TABLE clock (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    last_seen REAL NOT NULL
) STRICT;

-- Where its readings leave a gap, oldest first: it was set, or Nooklet was not running.
CREATE TABLE clock_gaps (
    before REAL NOT NULL,
    after REAL NOT NULL,
    is_downtime INTEGER NOT NULL
) STRICT;
