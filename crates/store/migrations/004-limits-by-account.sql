-- A usage limit is on one account, and perhaps on only some of its models. An empty text stands for all.
CREATE TABLE usage_limits (
    account TEXT NOT NULL,
    model   TEXT NOT NULL,
    until   INTEGER NOT NULL,
    reason  TEXT NOT NULL,
    PRIMARY KEY (account, model)
) STRICT;

INSERT INTO usage_limits SELECT '', '', until, reason FROM usage_limit;
DROP TABLE usage_limit;
