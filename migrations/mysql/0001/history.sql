
-- A run of deliveries that one node inserted. `terms` is a Bloom filter, or NULL while the block is open.
CREATE TABLE blocks (
    first_id BIGINT PRIMARY KEY,
    last_id BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    terms BLOB,
    INDEX blocks_by_end (last_id, first_at, last_at)
);

-- Deliveries that the search index has yet to hear of, as little-endian 64-bit ids.
CREATE TABLE changes (
    id BIGINT PRIMARY KEY AUTO_INCREMENT,
    noted_at BIGINT NOT NULL,
    delivery_ids BLOB NOT NULL
);
