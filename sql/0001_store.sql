-- One schema for SQLite and PostgreSQL; store/migrations.py fills in the few words that differ.
-- Times are UTC and mark the end of their interval. Periods include both ends, except a site's, which excludes its end.

CREATE TABLE networks (
    id ${serial},
    name TEXT NOT NULL UNIQUE,
    step_seconds INTEGER NOT NULL,
    run_id INTEGER,  -- the only run that may write
    alive_at ${time},  -- when that run last showed a sign of life
    end_time ${time},  -- how far runs have planned
    settings TEXT  -- what they planned with
);

CREATE TABLE variables (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    name TEXT NOT NULL,
    units TEXT NOT NULL,
    PRIMARY KEY (network_id, name)
);

CREATE TABLE categories (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    variable TEXT NOT NULL,
    position INTEGER NOT NULL,
    label TEXT NOT NULL,
    PRIMARY KEY (network_id, variable, position)
);

-- The words for the codes of flags.py, kept up to date by the program.
CREATE TABLE codes (
    kind TEXT NOT NULL,
    code INTEGER NOT NULL,
    word TEXT NOT NULL,
    PRIMARY KEY (kind, code)
);

-- A row per site period.
CREATE TABLE stations (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    station TEXT NOT NULL,
    start_time ${time},
    end_time ${time},
    lat DOUBLE PRECISION,
    lon DOUBLE PRECISION,
    altitude DOUBLE PRECISION,
    attributes TEXT NOT NULL  -- the further columns, as JSON
);
CREATE INDEX stations_by_id ON stations (network_id, station);

-- Each variable that a station has ever reported. The large tables are keyed by it.
CREATE TABLE sensors (
    id ${serial},
    network_id INTEGER NOT NULL REFERENCES networks (id),
    station TEXT NOT NULL,
    variable TEXT NOT NULL,
    UNIQUE (network_id, variable, station)
);

CREATE TABLE deliveries (
    id ${serial},
    network_id INTEGER NOT NULL REFERENCES networks (id),
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    fingerprint TEXT,
    received_at ${time} NOT NULL,
    last_time ${time},
    stored BIGINT NOT NULL DEFAULT 0,  -- values that were new or different
    notes TEXT
);
CREATE INDEX deliveries_by_time ON deliveries (network_id, source, last_time);
CREATE INDEX deliveries_by_content ON deliveries (network_id, source) WHERE fingerprint IS NOT NULL;

-- The size and time of each file when it was last read, so that an unchanged one is not opened again.
CREATE TABLE stamps (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    source TEXT NOT NULL,
    name TEXT NOT NULL,
    stamp TEXT NOT NULL,
    PRIMARY KEY (network_id, source, name)
);

-- Raw readings at the ends of deliveries, for counters and for intervals that straddle two files.
CREATE TABLE edges (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    source TEXT NOT NULL,
    milliseconds BIGINT NOT NULL,  -- since 1970
    station TEXT NOT NULL,
    variable TEXT NOT NULL,
    value DOUBLE PRECISION,
    qc SMALLINT NOT NULL,
    PRIMARY KEY (network_id, source, milliseconds, station, variable)
);

-- Deliveries whose latest attempt failed.
CREATE TABLE failures (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    source TEXT NOT NULL,
    name TEXT NOT NULL,  -- empty for the source as a whole
    since_time ${time} NOT NULL,  -- where the next attempt reads from
    first_failed_at ${time} NOT NULL,
    message TEXT NOT NULL,  -- empty for a pull that is under way, or was killed
    PRIMARY KEY (network_id, source, name)
);

-- Values as delivered. The two large tables have no foreign keys, which would halve the speed of loading.
CREATE TABLE observations (
    time ${time} NOT NULL,
    value DOUBLE PRECISION,  -- NULL once retracted
    sensor_id INTEGER NOT NULL,
    delivery_id INTEGER NOT NULL,
    qc SMALLINT NOT NULL,
    level SMALLINT,
    flag TEXT,
    PRIMARY KEY (sensor_id, time)
) ${large};

-- Observations that a later delivery corrected or retracted.
CREATE TABLE revisions (
    time ${time} NOT NULL,
    value DOUBLE PRECISION,
    sensor_id INTEGER NOT NULL REFERENCES sensors (id),
    delivery_id INTEGER NOT NULL REFERENCES deliveries (id),
    qc SMALLINT NOT NULL,
    level SMALLINT,
    flag TEXT,
    superseded_by INTEGER NOT NULL REFERENCES deliveries (id)
);
CREATE INDEX revisions_by_slot ON revisions (sensor_id, time);

CREATE TABLE overrides (
    id ${serial},
    network_id INTEGER NOT NULL REFERENCES networks (id),
    action TEXT NOT NULL CHECK (action IN ('exclude', 'reinstate')),
    station TEXT NOT NULL,
    variable TEXT,  -- NULL for all of the station's
    start_time ${time} NOT NULL,
    end_time ${time},  -- NULL until further notice
    reason TEXT NOT NULL,
    author TEXT NOT NULL,
    created_at ${time} NOT NULL,
    revoked_at ${time},
    revoked_by TEXT,
    revoked_reason TEXT
);

-- Where the input has changed since a run last planned its work.
CREATE TABLE changes (
    id ${serial},
    network_id INTEGER NOT NULL REFERENCES networks (id),
    start_time ${time} NOT NULL,
    end_time ${time} NOT NULL
);

-- Work that is planned and not yet stored.
CREATE TABLE periods (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    variable TEXT NOT NULL,
    start_time ${time} NOT NULL,
    end_time ${time} NOT NULL,
    PRIMARY KEY (network_id, variable, start_time)
);

-- The months that the series covers, and whether the archive has yet to follow.
CREATE TABLE months (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    month TEXT NOT NULL,
    stale BOOLEAN NOT NULL,
    PRIMARY KEY (network_id, month)
);

CREATE TABLE runs (
    id ${serial},
    network_id INTEGER NOT NULL REFERENCES networks (id),
    kind TEXT NOT NULL,  -- night or backfill
    request TEXT,  -- a backfill's dates
    owner TEXT,  -- NULL for a run in a single process
    state TEXT NOT NULL CHECK (state IN ('running', 'succeeded', 'failed', 'interrupted')),
    due_at ${time} NOT NULL,
    started_at ${time} NOT NULL,
    finished_at ${time},
    start_time ${time},  -- these three are NULL if there was nothing to fill
    last_period_time ${time},
    end_time ${time},
    version TEXT NOT NULL,
    settings TEXT NOT NULL,
    error TEXT
);
CREATE INDEX runs_by_network ON runs (network_id, id);

CREATE TABLE run_failures (
    run_id INTEGER NOT NULL REFERENCES runs (id),
    subject TEXT NOT NULL,  -- a variable, or the scoring
    message TEXT NOT NULL,
    PRIMARY KEY (run_id, subject)
);

-- The checked and filled series. Read it through the view `series`.
CREATE TABLE series_values (
    time ${time} NOT NULL,
    value DOUBLE PRECISION,
    sensor_id INTEGER NOT NULL,
    status SMALLINT NOT NULL,
    qc SMALLINT NOT NULL,
    standard_error DOUBLE PRECISION,
    original DOUBLE PRECISION,
    run_id INTEGER,
    method SMALLINT,
    reason SMALLINT,
    PRIMARY KEY (sensor_id, time)
) ${large};

CREATE TABLE gaps (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    station TEXT NOT NULL,
    variable TEXT NOT NULL,
    start_time ${time} NOT NULL,
    end_time ${time} NOT NULL,
    steps INTEGER NOT NULL,
    filled BOOLEAN NOT NULL,
    reason TEXT,
    PRIMARY KEY (network_id, variable, end_time, station)
);

-- Sums over hidden observations, from which any grouping's error follows.
CREATE TABLE scores (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    night ${time} NOT NULL,
    run_id INTEGER NOT NULL REFERENCES runs (id),
    variable TEXT NOT NULL,
    scenario TEXT NOT NULL,
    method TEXT NOT NULL,
    station TEXT NOT NULL,
    gap TEXT NOT NULL,
    hidden INTEGER NOT NULL,
    suspect INTEGER NOT NULL,
    filled INTEGER NOT NULL,
    correct INTEGER NOT NULL,
    with_error INTEGER NOT NULL,
    inside_90 INTEGER NOT NULL,
    sum_error DOUBLE PRECISION NOT NULL,
    sum_absolute_error DOUBLE PRECISION NOT NULL,
    sum_squared_error DOUBLE PRECISION NOT NULL,
    sum_truth DOUBLE PRECISION NOT NULL,
    sum_squared_truth DOUBLE PRECISION NOT NULL
);
CREATE INDEX scores_by_night ON scores (network_id, night);

CREATE TABLE tunings (
    id ${serial},
    network_id INTEGER NOT NULL REFERENCES networks (id),
    created_at ${time} NOT NULL,
    method TEXT NOT NULL,
    configured TEXT NOT NULL,  -- the config's options at the time, as JSON
    options TEXT NOT NULL,
    won BOOLEAN NOT NULL,
    test_ratio DOUBLE PRECISION,
    message TEXT NOT NULL
);

CREATE VIEW series AS
SELECT n.name AS network, s.station, s.variable, v.time, v.value, c.label,
       status.word AS status, v.standard_error, method.word AS method, v.qc, v.original, reason.word AS reason, v.run_id
FROM series_values v
JOIN sensors s ON s.id = v.sensor_id
JOIN networks n ON n.id = s.network_id
LEFT JOIN codes status ON status.kind = 'status' AND status.code = v.status
LEFT JOIN codes method ON method.kind = 'method' AND method.code = v.method
LEFT JOIN codes reason ON reason.kind = 'reason' AND reason.code = v.reason
LEFT JOIN categories c ON c.network_id = n.id AND c.variable = s.variable AND c.position = v.value;

CREATE VIEW estimates AS
SELECT * FROM series WHERE status IN ('filled', 'replaced');

-- Everything that was ever delivered. `superseded_at` is NULL for the value that counts.
CREATE VIEW observation_history AS
SELECT n.name AS network, s.station, s.variable, o.time, o.value, o.qc, o.level, o.flag,
       d.source, d.name AS delivery, d.received_at, later.received_at AS superseded_at
FROM (
    SELECT sensor_id, time, value, qc, level, flag, delivery_id, CAST(NULL AS INTEGER) AS superseded_by FROM observations
    UNION ALL
    SELECT sensor_id, time, value, qc, level, flag, delivery_id, superseded_by FROM revisions
) o
JOIN sensors s ON s.id = o.sensor_id
JOIN networks n ON n.id = s.network_id
JOIN deliveries d ON d.id = o.delivery_id
LEFT JOIN deliveries later ON later.id = o.superseded_by;

CREATE VIEW holdout_errors AS
SELECT n.name AS network, night, variable, scenario, method, station, sum(filled) AS filled,
       sqrt(sum(sum_squared_error) / nullif(sum(filled), 0)) AS rmse,
       sum(sum_absolute_error) / nullif(sum(filled), 0) AS mae,
       sum(sum_error) / nullif(sum(filled), 0) AS bias,
       1.0 * sum(inside_90) / nullif(sum(with_error), 0) AS coverage
FROM scores
JOIN networks n ON n.id = network_id
GROUP BY n.name, night, variable, scenario, method, station;
