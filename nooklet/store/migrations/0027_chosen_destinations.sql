-- changes: downloads.destination
-- A download that was sent to one destination knew only its folder. With its id, it follows a change.
UPDATE downloads SET destination = json_set(destination, '$.id', chosen.id)
FROM (SELECT min(id) AS id, path FROM destinations WHERE path IS NOT NULL GROUP BY path) AS chosen
WHERE imported_at IS NULL AND destination IS NOT NULL AND destination ->> 'id' IS NULL
    AND chosen.path = destination ->> 'movies' AND chosen.path = destination ->> 'tv'
    AND chosen.path = destination ->> 'other';
