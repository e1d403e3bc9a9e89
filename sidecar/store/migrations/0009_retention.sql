-- What was erased on request, so that it is not stored when it comes later, or to another replica.
CREATE TABLE erasures (
    id {id},
    name TEXT NOT NULL UNIQUE,  -- a trace id, or a colon and the hash of a conversation id
    instance TEXT NOT NULL,  -- the replica that was asked
    at DOUBLE PRECISION NOT NULL
);

-- Retention takes from the services that hold the most. Older rows get their service when it is first needed.
ALTER TABLE contents ADD COLUMN service TEXT NOT NULL DEFAULT '';
CREATE INDEX contents_service ON contents (service, id);

-- 1 once the content has gone.
ALTER TABLE interactions ADD COLUMN bare BIGINT NOT NULL DEFAULT 0;
UPDATE interactions SET bare = 1 WHERE NOT EXISTS (SELECT 1 FROM contents c WHERE c.id = interactions.id);
CREATE INDEX interactions_bare ON interactions (id) WHERE bare = 1;
DELETE FROM verdict_texts WHERE NOT EXISTS (SELECT 1 FROM contents c WHERE c.id = verdict_texts.interaction_id);

-- When the value got its place. For those that have one already, that is taken to be a day before their last use.
ALTER TABLE label_values ADD COLUMN since DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE label_values SET since = seen_at - 86400;

-- One row: the time that deleting goes by, the clock's last reading, and for how many seconds the two have differed.
CREATE TABLE clock (
    id BIGINT PRIMARY KEY,
    believed DOUBLE PRECISION NOT NULL,
    read_at DOUBLE PRECISION NOT NULL,
    doubted DOUBLE PRECISION NOT NULL
);
INSERT INTO clock SELECT 1, seen_at, seen_at, 0 FROM instances ORDER BY seen_at DESC LIMIT 1;
