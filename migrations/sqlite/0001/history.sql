
-- A run of deliveries that one node inserted. `terms` is a Bloom filter, or NULL while the block is open.
CREATE TABLE blocks (
    first_id INTEGER PRIMARY KEY,
    last_id INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL,
    terms BLOB
) STRICT;
CREATE INDEX blocks_by_end ON blocks (last_id, first_at, last_at);

-- Deliveries that the search index has yet to hear of, as little-endian 64-bit ids.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    noted_at INTEGER NOT NULL,
    delivery_ids BLOB NOT NULL
) STRICT;
