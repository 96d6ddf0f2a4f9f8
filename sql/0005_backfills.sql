-- A night may run while a backfill is under way, so each has its own sign of life and its own plan.

-- NULL once a later run has taken over, after which this one may not write.
ALTER TABLE runs ADD COLUMN alive_at ${time};
UPDATE runs SET alive_at = (SELECT n.alive_at FROM networks n WHERE n.run_id = runs.id);
ALTER TABLE networks DROP COLUMN run_id;
ALTER TABLE networks DROP COLUMN alive_at;

-- The stretch whose recorded faults a backfill is to judge afresh, and has not come to yet.
ALTER TABLE networks ADD COLUMN doubted_start_time ${time};
ALTER TABLE networks ADD COLUMN doubted_end_time ${time};

-- store/work.py has the states.
ALTER TABLE periods ADD COLUMN run_id INTEGER NOT NULL DEFAULT 0;
-- How often a worker has begun its next step; and whether this is its second time, for a long outage.
ALTER TABLE periods ADD COLUMN tries INTEGER NOT NULL DEFAULT 0;
ALTER TABLE periods ADD COLUMN reopened BOOLEAN NOT NULL DEFAULT FALSE;

-- if postgresql
ALTER TABLE periods DROP CONSTRAINT periods_pkey, ADD PRIMARY KEY (network_id, run_id, variable, start_time);
-- end
-- if sqlite
ALTER TABLE periods RENAME TO periods_4;
CREATE TABLE periods (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    variable TEXT NOT NULL,
    start_time ${time} NOT NULL,
    end_time ${time} NOT NULL,
    state TEXT NOT NULL DEFAULT 'due',
    run_id INTEGER NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,
    reopened BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (network_id, run_id, variable, start_time)
);
INSERT INTO periods SELECT * FROM periods_4;
DROP TABLE periods_4;
-- end
UPDATE periods SET run_id = coalesce((SELECT max(id) FROM runs WHERE runs.network_id = periods.network_id), 0);
