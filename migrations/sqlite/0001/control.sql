-- The one row that every configuration change updates first, and that nodes poll.
CREATE TABLE installation (
    id INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    -- The keys that encrypt data, themselves encrypted with the secret key.
    keyring BLOB NOT NULL
) STRICT;

-- Channels, routes, apps and the like. A deleted one keeps its row, without a body, for other nodes to see.
CREATE TABLE definitions (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    body BLOB,
    PRIMARY KEY (kind, name)
) STRICT;
CREATE INDEX definitions_by_version ON definitions (version);

CREATE TABLE template_revisions (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    author TEXT NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX template_revisions_by_name ON template_revisions (name);

CREATE TABLE key_uses (
    id TEXT PRIMARY KEY,
    used_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE contacts (
    name TEXT PRIMARY KEY,
    -- The name and the addresses in lower case.
    search TEXT NOT NULL,
    body BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    hash BLOB PRIMARY KEY,
    -- NULL for a sign-in with the admin token.
    user_name TEXT,
    -- A digest of the password or token that opened it, so that a new one ends it.
    credential BLOB NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE sign_in_attempts (
    hash BLOB PRIMARY KEY,
    attempts INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    happened_at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT
) STRICT;

