-- The one row that every configuration change updates first, and that nodes poll.
CREATE TABLE IF NOT EXISTS installation (
    id INT PRIMARY KEY,
    version BIGINT NOT NULL,
    -- The keys that encrypt data, themselves encrypted with the secret key.
    keyring BLOB NOT NULL
);

-- Channels, routes, apps and the like. A deleted one keeps its row, without a body, for other nodes to see.
CREATE TABLE IF NOT EXISTS definitions (
    kind VARBINARY(16) NOT NULL,
    name VARBINARY(64) NOT NULL,
    version BIGINT NOT NULL,
    body MEDIUMBLOB,
    PRIMARY KEY (kind, name),
    INDEX definitions_by_version (version)
);

CREATE TABLE IF NOT EXISTS template_revisions (
    id BIGINT PRIMARY KEY,
    name VARBINARY(64) NOT NULL,
    created_at BIGINT NOT NULL,
    author VARBINARY(160) NOT NULL,
    body MEDIUMBLOB NOT NULL,
    INDEX template_revisions_by_name (name)
);

CREATE TABLE IF NOT EXISTS key_uses (
    id VARBINARY(64) PRIMARY KEY,
    used_at BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS contacts (
    name VARBINARY(64) PRIMARY KEY,
    -- The name and the addresses in lower case.
    search MEDIUMBLOB NOT NULL,
    body MEDIUMBLOB NOT NULL
);

CREATE TABLE IF NOT EXISTS sessions (
    hash BINARY(16) PRIMARY KEY,
    -- NULL for a sign-in with the admin token.
    user_name VARBINARY(64),
    -- A digest of the password or token that opened it, so that a new one ends it.
    credential BINARY(16) NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS sign_in_attempts (
    hash BINARY(16) PRIMARY KEY,
    attempts BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS audit (
    id BIGINT PRIMARY KEY AUTO_INCREMENT,
    happened_at BIGINT NOT NULL,
    actor VARBINARY(160) NOT NULL,
    action VARBINARY(64) NOT NULL,
    subject VARBINARY(255) NOT NULL,
    detail MEDIUMBLOB
);

