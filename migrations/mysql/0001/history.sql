
-- A run of deliveries that one node inserted. `terms` is a Bloom filter, or NULL while the block is open.
CREATE TABLE IF NOT EXISTS blocks (
    first_id BIGINT PRIMARY KEY,
    last_id BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    last_at BIGINT NOT NULL,
    terms BLOB,
    INDEX blocks_by_end (last_id, first_at, last_at)
);

-- The parts of a sealed block's filter of its text. A part that is missing rules nothing out.
CREATE TABLE IF NOT EXISTS block_texts (
    block BIGINT NOT NULL,
    part TINYINT NOT NULL,
    bits BLOB NOT NULL,
    PRIMARY KEY (block, part)
);

-- Deliveries that the search index has yet to hear of, as little-endian 64-bit ids.
CREATE TABLE IF NOT EXISTS changes (
    id BIGINT PRIMARY KEY AUTO_INCREMENT,
    noted_at BIGINT NOT NULL,
    delivery_ids BLOB NOT NULL
);

-- One row while the search index can be trusted to have followed `changes`.
CREATE TABLE IF NOT EXISTS search_index (
    id INT PRIMARY KEY,
    state MEDIUMBLOB NOT NULL
);

-- The overview's figures. `resolution` is the length of the period; src/history/overview.rs numbers the metrics.
CREATE TABLE IF NOT EXISTS rollups (
    resolution BIGINT NOT NULL,
    starts_at BIGINT NOT NULL,
    metric INT NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (resolution, starts_at, metric)
);
