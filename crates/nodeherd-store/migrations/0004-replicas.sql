-- What replicas share. The same on SQLite and PostgreSQL, though only PostgreSQL has rows in these.
-- None outlives its use by long, so none needs a backup. Times are the database's, in microseconds since 1970.

CREATE TABLE replicas (
    identity TEXT PRIMARY KEY,
    joined_at BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE operations (
    id TEXT PRIMARY KEY,
    node_id BIGINT NOT NULL REFERENCES nodes (id) ON DELETE CASCADE,
    changed_at BIGINT NOT NULL,
    start TEXT NOT NULL,
    -- Empty while it runs.
    outcome TEXT NOT NULL
);

CREATE INDEX operations_by_time ON operations (changed_at);

-- When the reading began that last changed a host's rows in `instances`.
CREATE TABLE surveys (
    node_id BIGINT PRIMARY KEY REFERENCES nodes (id) ON DELETE CASCADE,
    began_at BIGINT NOT NULL
);
