-- The same on SQLite and PostgreSQL.

-- They outlive their group or rule, so that a deletion can be undone.
CREATE TABLE revisions (
    cluster_uuid TEXT NOT NULL REFERENCES clusters (uuid) ON DELETE CASCADE,
    owner TEXT NOT NULL,
    number BIGINT NOT NULL,
    -- In microseconds since 1970.
    at BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (cluster_uuid, owner, number)
);

CREATE INDEX revisions_by_time ON revisions (cluster_uuid, at);

CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    body TEXT NOT NULL
);

CREATE INDEX audit_by_time ON audit (at);

-- The console's sign-ins. `body` is sealed under the cookie's own secret, which is not stored.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    ends BIGINT NOT NULL,
    body TEXT NOT NULL
);
