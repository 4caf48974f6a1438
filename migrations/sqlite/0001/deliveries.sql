-- Times are microseconds since the Unix epoch. Codes are those of the enums in src/model.

CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    app TEXT NOT NULL,
    target TEXT NOT NULL,
    event_type TEXT,
    tags BLOB,
    category TEXT,
    ordering_key TEXT,
    version INTEGER,
    trace TEXT,
    is_sensitive INTEGER NOT NULL,
    fan_out INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    content BLOB
) STRICT;

CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY,
    message_id INTEGER NOT NULL,
    app TEXT NOT NULL,
    target TEXT NOT NULL,
    channel TEXT,
    recipient TEXT,
    contact TEXT,
    subscription TEXT,
    category TEXT,
    revision INTEGER,
    priority INTEGER NOT NULL,
    status INTEGER NOT NULL,
    reason TEXT,
    waiting_for INTEGER NOT NULL,
    due INTEGER NOT NULL,
    owner INTEGER,
    tries INTEGER NOT NULL,
    claim INTEGER NOT NULL,
    expires_at INTEGER,
    deadline INTEGER NOT NULL,
    lane BLOB,
    is_sensitive INTEGER NOT NULL,
    is_internal INTEGER NOT NULL,
    cancel_requested INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    finished_at INTEGER,
    update_time INTEGER NOT NULL,
    queue TEXT,
    sweep_at INTEGER,
    lingered INTEGER,
    data BLOB
) STRICT;

-- A delivery that was sent promptly is in none of these. A query must repeat an index's condition to use it.
CREATE INDEX deliveries_by_queue ON deliveries (queue, due) WHERE queue IS NOT NULL;
CREATE INDEX deliveries_by_sweep ON deliveries (sweep_at) WHERE sweep_at IS NOT NULL;
CREATE INDEX deliveries_by_status ON deliveries (status) WHERE status <> 1;
CREATE INDEX deliveries_by_linger ON deliveries (lingered, id, finished_at) WHERE lingered IS NOT NULL;

CREATE TABLE events (
    delivery_id INTEGER NOT NULL,
    happened_at INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    channel TEXT,
    duration INTEGER,
    outcome INTEGER,
    code INTEGER,
    detail TEXT,
    reply TEXT,
    PRIMARY KEY (delivery_id, happened_at, kind)
) STRICT, WITHOUT ROWID;

CREATE TABLE message_keys (
    hash BLOB PRIMARY KEY,
    fingerprint INTEGER NOT NULL,
    message_id INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Idempotency keys that may not have reached message_keys yet, one row for each commit.
CREATE TABLE key_log (
    id INTEGER PRIMARY KEY,
    lap INTEGER NOT NULL,
    position BLOB NOT NULL,
    entries BLOB NOT NULL
) STRICT;

CREATE TABLE lanes (
    lane BLOB PRIMARY KEY,
    last_position INTEGER NOT NULL,
    version INTEGER,
    used_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The unfinished deliveries of each lane. The one at the lowest position is its head.
CREATE TABLE lane_members (
    lane BLOB NOT NULL,
    position INTEGER NOT NULL,
    delivery_id INTEGER NOT NULL,
    PRIMARY KEY (lane, position)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX lane_members_by_delivery ON lane_members (delivery_id);

-- When a contact's latest messages of a category were accepted.
CREATE TABLE caps (
    hash BLOB PRIMARY KEY,
    accepted BLOB,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE digests (
    hash BLOB PRIMARY KEY,
    closes_at INTEGER NOT NULL,
    revision INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX digests_by_close ON digests (closes_at);

CREATE TABLE digest_items (
    hash BLOB NOT NULL,
    delivery_id INTEGER NOT NULL,
    PRIMARY KEY (hash, delivery_id)
) STRICT, WITHOUT ROWID;

-- Where a vendor's reference meets its receipt, whichever comes first.
CREATE TABLE receipts (
    hash BLOB PRIMARY KEY,
    delivery_id INTEGER,
    status INTEGER,
    detail TEXT,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE nodes (
    slot INTEGER PRIMARY KEY,
    term INTEGER NOT NULL,
    name TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    report BLOB NOT NULL
) STRICT;

-- For each term that may own deliveries, a row for each desk, whose transactions all start by updating it.
CREATE TABLE terms (
    term INTEGER NOT NULL,
    desk INTEGER NOT NULL,
    last_commit INTEGER NOT NULL,
    is_ended INTEGER NOT NULL,
    PRIMARY KEY (term, desk)
) STRICT;
