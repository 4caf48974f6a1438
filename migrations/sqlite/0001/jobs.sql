-- `step` rises with each commit of a job's items, and fences a node that has been replaced.
-- `plan` is encrypted, and removed when the job ends; `request` is the part of it that may be shown.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY,
    kind INTEGER NOT NULL,
    status INTEGER NOT NULL,
    dry_run INTEGER NOT NULL,
    upload_id INTEGER,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    start_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    step INTEGER NOT NULL,
    progress BLOB NOT NULL,
    failure TEXT,
    request BLOB NOT NULL,
    plan BLOB
) STRICT;
CREATE INDEX jobs_by_status ON jobs (status);

-- Lists of 64-bit numbers: the ids that a job has selected, or hashes of the recipients that it has served.
CREATE TABLE job_lists (
    job_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    numbers BLOB NOT NULL,
    PRIMARY KEY (job_id, position)
) STRICT;

CREATE TABLE job_problems (
    job_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    problem BLOB NOT NULL,
    PRIMARY KEY (job_id, position)
) STRICT;

-- `description` is NULL until the last chunk is stored.
CREATE TABLE uploads (
    id INTEGER PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    description BLOB
) STRICT;

-- A few hundred rows each, encrypted.
CREATE TABLE upload_chunks (
    upload_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (upload_id, position)
) STRICT;
