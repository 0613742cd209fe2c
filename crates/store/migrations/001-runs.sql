-- `state` columns hold the core's values as JSON. The other columns are for finding rows.

CREATE TABLE runs (
    number  INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    state   TEXT NOT NULL
) STRICT;
CREATE INDEX runs_by_project ON runs (project, number);

-- Apart from `runs`, since it is large and is written once.
CREATE TABLE charters (
    run     TEXT PRIMARY KEY REFERENCES runs (id),
    charter TEXT NOT NULL
) STRICT;

CREATE TABLE tasks (
    run      TEXT NOT NULL REFERENCES runs (id),
    position INTEGER NOT NULL,
    state    TEXT NOT NULL,
    PRIMARY KEY (run, position)
) STRICT;

CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    run    TEXT NOT NULL REFERENCES runs (id),
    task   TEXT,
    event  TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run, number);
CREATE INDEX events_by_task ON events (run, task, number);

-- The ledger: one row for each model reply.
CREATE TABLE usage (
    run            TEXT NOT NULL REFERENCES runs (id),
    task           TEXT NOT NULL,
    role           TEXT NOT NULL,
    model          TEXT NOT NULL,
    at             INTEGER NOT NULL,
    input          INTEGER NOT NULL,
    output         INTEGER NOT NULL,
    cache_read     INTEGER NOT NULL,
    cache_write    INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL,
    cost_usd       REAL NOT NULL,
    job            INTEGER NOT NULL,
    day            TEXT NOT NULL,
    is_priced      INTEGER NOT NULL
) STRICT;
CREATE INDEX usage_by_run ON usage (run, job);

-- One row for each agent job. `prompt` is a digest of its role's prompt.
CREATE TABLE jobs (
    run               TEXT NOT NULL REFERENCES runs (id),
    job               INTEGER NOT NULL,
    task              TEXT NOT NULL,
    role              TEXT NOT NULL,
    prompt            TEXT NOT NULL,
    started_at        INTEGER NOT NULL,
    last_seen_at      INTEGER NOT NULL,
    rejected_evidence INTEGER NOT NULL,
    PRIMARY KEY (run, job)
) STRICT, WITHOUT ROWID;

-- The ledger's total for each role and local day, so that trends need not read all of it.
CREATE TABLE role_days (
    project  TEXT NOT NULL,
    day      TEXT NOT NULL,
    role     TEXT NOT NULL,
    prompt   TEXT NOT NULL,
    cost_usd REAL NOT NULL,
    PRIMARY KEY (project, day, role, prompt)
) STRICT, WITHOUT ROWID;

-- The ledger's total for each local day, which every dispatch looks at.
CREATE TABLE days (
    day      TEXT PRIMARY KEY,
    cost_usd REAL NOT NULL
) STRICT;

-- The usage limit that all runs wait out. At most one row.
CREATE TABLE usage_limit (
    only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
    until    INTEGER NOT NULL,
    reason   TEXT NOT NULL
) STRICT;

-- What other processes ask of a run's supervisor. `answer` is null until it is done.
CREATE TABLE commands (
    number  INTEGER PRIMARY KEY,
    run     TEXT NOT NULL REFERENCES runs (id),
    command TEXT NOT NULL,
    answer  TEXT
) STRICT;
CREATE INDEX open_commands ON commands (run) WHERE answer IS NULL;

-- What a person has allowed each repository's own files to widen.
CREATE TABLE trust (
    project TEXT PRIMARY KEY,
    digest  TEXT NOT NULL
) STRICT;
