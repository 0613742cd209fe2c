-- Each project's notes and past reports.
CREATE VIRTUAL TABLE memory USING fts5 (
    text,
    sources,
    project UNINDEXED,
    author UNINDEXED,
    run UNINDEXED,
    at UNINDEXED,
    is_report UNINDEXED,
    tokenize = 'porter unicode61'
);
