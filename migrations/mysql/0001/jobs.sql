-- `step` rises with each commit of a job's items, and fences a node that has been replaced.
-- `plan` is encrypted, and removed when the job ends; `request` is the part of it that may be shown.
CREATE TABLE IF NOT EXISTS jobs (
    id BIGINT PRIMARY KEY,
    kind TINYINT NOT NULL,
    status TINYINT NOT NULL,
    dry_run TINYINT NOT NULL,
    upload_id BIGINT,
    created_by VARBINARY(160) NOT NULL,
    created_at BIGINT NOT NULL,
    start_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    step BIGINT NOT NULL,
    progress BLOB NOT NULL,
    failure BLOB,
    request MEDIUMBLOB NOT NULL,
    plan MEDIUMBLOB,
    INDEX jobs_by_status (status)
);

-- Lists of 64-bit numbers: the ids that a job has selected, or hashes of the recipients that it has served.
CREATE TABLE IF NOT EXISTS job_lists (
    job_id BIGINT NOT NULL,
    position INT NOT NULL,
    numbers MEDIUMBLOB NOT NULL,
    PRIMARY KEY (job_id, position)
);

CREATE TABLE IF NOT EXISTS job_problems (
    job_id BIGINT NOT NULL,
    position INT NOT NULL,
    problem BLOB NOT NULL,
    PRIMARY KEY (job_id, position)
);

-- `description` is NULL until the last chunk is stored.
CREATE TABLE IF NOT EXISTS uploads (
    id BIGINT PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    description MEDIUMBLOB
);

-- A few hundred rows each, encrypted.
CREATE TABLE IF NOT EXISTS upload_chunks (
    upload_id BIGINT NOT NULL,
    position INT NOT NULL,
    content MEDIUMBLOB NOT NULL,
    PRIMARY KEY (upload_id, position)
);
