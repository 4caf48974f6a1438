-- Times are microseconds since the Unix epoch. Codes are those of the enums in src/model.
-- Names are VARBINARY, so that they compare as bytes.

CREATE TABLE IF NOT EXISTS messages (
    id BIGINT PRIMARY KEY,
    app VARBINARY(64) NOT NULL,
    target VARBINARY(72) NOT NULL,
    event_type VARBINARY(255),
    tags MEDIUMBLOB,
    category VARBINARY(64),
    ordering_key VARBINARY(255),
    version BIGINT,
    trace VARBINARY(55),
    is_sensitive TINYINT NOT NULL,
    fan_out INT NOT NULL,
    created_at BIGINT NOT NULL,
    content MEDIUMBLOB
);

CREATE TABLE IF NOT EXISTS deliveries (
    id BIGINT PRIMARY KEY,
    message_id BIGINT NOT NULL,
    app VARBINARY(64) NOT NULL,
    target VARBINARY(72) NOT NULL,
    channel VARBINARY(64),
    recipient VARBINARY(4096),
    contact VARBINARY(64),
    subscription VARBINARY(64),
    category VARBINARY(64),
    revision BIGINT,
    priority TINYINT NOT NULL,
    status TINYINT NOT NULL,
    reason BLOB,
    waiting_for TINYINT NOT NULL,
    due BIGINT NOT NULL,
    owner BIGINT,
    tries INT NOT NULL,
    claim INT NOT NULL,
    expires_at BIGINT,
    deadline BIGINT NOT NULL,
    lane BINARY(16),
    is_sensitive TINYINT NOT NULL,
    is_internal TINYINT NOT NULL,
    cancel_requested TINYINT NOT NULL,
    created_at BIGINT NOT NULL,
    finished_at BIGINT,
    update_time BIGINT NOT NULL,
    queue VARBINARY(140),
    sweep_at BIGINT,
    lingered TINYINT,
    data MEDIUMBLOB,
    INDEX deliveries_by_queue (queue, due),
    INDEX deliveries_by_sweep (sweep_at),
    INDEX deliveries_by_status (status),
    INDEX deliveries_by_linger (lingered)
);

CREATE TABLE IF NOT EXISTS events (
    delivery_id BIGINT NOT NULL,
    happened_at BIGINT NOT NULL,
    kind TINYINT NOT NULL,
    channel VARBINARY(64),
    duration BIGINT,
    outcome TINYINT,
    code INT,
    detail BLOB,
    reply BLOB,
    PRIMARY KEY (delivery_id, happened_at, kind)
);

CREATE TABLE IF NOT EXISTS message_keys (
    hash BINARY(16) PRIMARY KEY,
    fingerprint BIGINT NOT NULL,
    message_id BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- Filled only by a copy from SQLite. The first node to start moves its keys into message_keys.
CREATE TABLE IF NOT EXISTS key_log (
    id BIGINT PRIMARY KEY,
    lap BIGINT NOT NULL,
    position BINARY(16) NOT NULL,
    entries MEDIUMBLOB NOT NULL
);

CREATE TABLE IF NOT EXISTS lanes (
    lane BINARY(16) PRIMARY KEY,
    last_position BIGINT NOT NULL,
    version BIGINT,
    used_at BIGINT NOT NULL
);

-- The unfinished deliveries of each lane. The one at the lowest position is its head.
CREATE TABLE IF NOT EXISTS lane_members (
    lane BINARY(16) NOT NULL,
    position BIGINT NOT NULL,
    delivery_id BIGINT NOT NULL,
    PRIMARY KEY (lane, position),
    INDEX lane_members_by_delivery (delivery_id)
);

-- When a contact's latest messages of a category were accepted.
CREATE TABLE IF NOT EXISTS caps (
    hash BINARY(16) PRIMARY KEY,
    accepted MEDIUMBLOB,
    expires_at BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS digests (
    hash BINARY(16) PRIMARY KEY,
    closes_at BIGINT NOT NULL,
    revision BIGINT,
    INDEX digests_by_close (closes_at)
);

CREATE TABLE IF NOT EXISTS digest_items (
    hash BINARY(16) NOT NULL,
    delivery_id BIGINT NOT NULL,
    PRIMARY KEY (hash, delivery_id)
);

-- Where a vendor's reference meets its receipt, whichever comes first.
CREATE TABLE IF NOT EXISTS receipts (
    hash BINARY(16) PRIMARY KEY,
    delivery_id BIGINT,
    status TINYINT,
    detail BLOB,
    expires_at BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS nodes (
    slot INT PRIMARY KEY,
    term BIGINT NOT NULL,
    name VARBINARY(255) NOT NULL,
    started_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    report MEDIUMBLOB NOT NULL
);

-- For each term that may own deliveries, a row for each desk, whose transactions all start by updating it.
CREATE TABLE IF NOT EXISTS terms (
    term BIGINT NOT NULL,
    desk TINYINT NOT NULL,
    last_commit BIGINT NOT NULL,
    is_ended TINYINT NOT NULL,
    PRIMARY KEY (term, desk)
);
