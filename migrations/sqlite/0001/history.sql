
-- A run of deliveries that one node inserted. `terms` is a Bloom filter, or NULL while the block is open.
CREATE TABLE blocks (
    first_id INTEGER PRIMARY KEY,
    last_id INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    terms BLOB
) STRICT;
CREATE INDEX blocks_by_end ON blocks (last_id, first_at, last_at);

-- The parts of a sealed block's filter of its text. A part that is missing rules nothing out.
CREATE TABLE block_texts (
    block INTEGER NOT NULL,
    part INTEGER NOT NULL,
    bits BLOB NOT NULL,
    PRIMARY KEY (block, part)
) STRICT;

-- Deliveries that the search index has yet to hear of, as little-endian 64-bit ids.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    noted_at INTEGER NOT NULL,
    delivery_ids BLOB NOT NULL
) STRICT;

-- One row while the search index can be trusted to have followed `changes`.
CREATE TABLE search_index (
    id INTEGER PRIMARY KEY,
    state BLOB NOT NULL
) STRICT;

-- The overview's figures. `resolution` is the length of the period; src/history/overview.rs numbers the metrics.
CREATE TABLE rollups (
    resolution INTEGER NOT NULL,
    starts_at INTEGER NOT NULL,
    metric INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    PRIMARY KEY (resolution, starts_at, metric)
) STRICT, WITHOUT ROWID;
