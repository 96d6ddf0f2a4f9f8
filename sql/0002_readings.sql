-- Each reading is stored once, as it was read, and the series holds only what differs from the readings.

ALTER TABLE observations RENAME TO observations_1;
ALTER TABLE series_values RENAME TO series_values_1;
ALTER TABLE revisions RENAME TO revisions_1;
DROP INDEX revisions_by_slot;

-- What goes with a reading besides its value. Most readings have none of it.
CREATE TABLE qualifiers (
    id ${serial},
    qc SMALLINT NOT NULL,
    level SMALLINT,
    flag TEXT,
    form SMALLINT NOT NULL,  -- the bits of core.readings.Form
    interval_seconds INTEGER NOT NULL  -- 0 unless it was declared
);

-- The readings that count. The large tables have no foreign keys, which would halve the speed of loading.
CREATE TABLE observations (
-- if sqlite
    time INTEGER NOT NULL,  -- milliseconds from 1970: as text, it would be half of the row
-- end
-- if postgresql
    time TIMESTAMPTZ NOT NULL,
-- end
    value DOUBLE PRECISION,  -- NULL once retracted
    sensor_id INTEGER NOT NULL,
    delivery_id INTEGER NOT NULL,
    qualifier_id INTEGER,
    hidden BOOLEAN,  -- from the series: it lies off the grid, or series_values has its slot. Else NULL, which takes no room
    PRIMARY KEY (sensor_id, time) ${packed}
) ${large};

-- All other readings: corrected, less checked, withdrawn, or a repeat of the one that counts.
CREATE TABLE revisions (
    time ${time} NOT NULL,
    value DOUBLE PRECISION,
    sensor_id INTEGER NOT NULL,
    delivery_id INTEGER NOT NULL,
    qualifier_id INTEGER,
    dropped_by INTEGER,  -- the later delivery under the same name that no longer says so
    superseded_at ${time}  -- NULL for a repeat
);
CREATE INDEX revisions_by_slot ON revisions (sensor_id, time);

-- The stretches in which the series has a row for every slot: that of series_values, or else the reading as it is.
CREATE TABLE coverage (
    sensor_id INTEGER NOT NULL REFERENCES sensors (id),
    start_time ${time} NOT NULL,
    end_time ${time} NOT NULL,
    PRIMARY KEY (sensor_id, start_time)
);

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
    PRIMARY KEY (sensor_id, time) ${packed}
) ${large};

-- if postgresql
DO 'DECLARE part RECORD; BEGIN
    FOR part IN
        SELECT c.relname AS name, left(p.relname, -2) AS parent, pg_get_expr(c.relpartbound, c.oid) AS bounds
        FROM pg_inherits i JOIN pg_class c ON c.oid = i.inhrelid JOIN pg_class p ON p.oid = i.inhparent
        WHERE i.inhparent IN (to_regclass(''observations_1''), to_regclass(''series_values_1''))
    LOOP
        EXECUTE format(''ALTER TABLE %I RENAME TO %I'', part.name, part.name || ''_1'');
        EXECUTE format(''CREATE TABLE %I PARTITION OF %I %s'', part.name, part.parent, part.bounds);
    END LOOP;
END';
-- end

-- if sqlite
-- The text of each slot's time, through which a query on `series` finds its observations by their key.
CREATE TABLE instants (time TEXT PRIMARY KEY, milliseconds INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO instants SELECT time, 1000 * strftime('%s', time) FROM (SELECT DISTINCT time FROM series_values_1);
-- end

INSERT INTO qualifiers (qc, level, flag, form, interval_seconds)
SELECT qc, level, flag, 0, 0 FROM (
    SELECT qc, level, flag FROM observations_1 WHERE qc <> 0 OR level IS NOT NULL OR flag IS NOT NULL
    UNION SELECT qc, level, flag FROM revisions_1 WHERE qc <> 0 OR level IS NOT NULL OR flag IS NOT NULL
) found;
CREATE TEMPORARY TABLE qualifier_keys AS
SELECT id, qc, coalesce(level, -32769) AS level, coalesce('+' || flag, '') AS flag FROM qualifiers;
CREATE INDEX qualifier_keys_by_content ON qualifier_keys (qc, level, flag);

INSERT INTO observations
SELECT
-- if sqlite
       1000 * strftime('%s', o.time),
-- end
-- if postgresql
       o.time,
-- end
       o.value, o.sensor_id, o.delivery_id, q.id,
       CASE WHEN v.status <> 0 OR v.qc <> 0 OR o.value <> v.value OR v.status = 0 AND o.value IS NULL THEN TRUE END
FROM observations_1 o LEFT JOIN series_values_1 v ON v.sensor_id = o.sensor_id AND v.time = o.time
LEFT JOIN qualifier_keys q
ON q.qc = o.qc AND q.level = coalesce(o.level, -32769) AND q.flag = coalesce('+' || o.flag, '')
ORDER BY o.sensor_id, o.time;

INSERT INTO revisions
SELECT o.time, o.value, o.sensor_id, o.delivery_id, q.id, NULL, later.received_at
FROM revisions_1 o JOIN deliveries later ON later.id = o.superseded_by LEFT JOIN qualifier_keys q
ON q.qc = o.qc AND q.level = coalesce(o.level, -32769) AND q.flag = coalesce('+' || o.flag, '');
DROP TABLE qualifier_keys;

INSERT INTO series_values
SELECT v.time, v.value, v.sensor_id, v.status, v.qc, v.standard_error, v.original, v.run_id, v.method, v.reason
FROM series_values_1 v LEFT JOIN observations_1 o ON o.sensor_id = v.sensor_id AND o.time = v.time
WHERE v.status <> 0 OR v.qc <> 0 OR o.value IS NULL OR o.value <> v.value
ORDER BY v.sensor_id, v.time;

-- Within a stretch, a row's time less its number of steps is constant.
INSERT INTO coverage
SELECT sensor_id, min(time), max(time) FROM (
    SELECT v.sensor_id, v.time,
-- if sqlite
        strftime('%s', v.time)
-- end
-- if postgresql
        date_part('epoch', v.time)
-- end
        - n.step_seconds * row_number() OVER (PARTITION BY v.sensor_id ORDER BY v.time) AS stretch
    FROM series_values_1 v JOIN sensors s ON s.id = v.sensor_id JOIN networks n ON n.id = s.network_id
) numbered GROUP BY sensor_id, stretch;

ALTER TABLE stamps RENAME TO file_states;
ALTER TABLE file_states RENAME COLUMN stamp TO state;

-- The readings of a delivery lie within these times and sensors.
ALTER TABLE deliveries ADD COLUMN start_time ${time};
ALTER TABLE deliveries ADD COLUMN end_time ${time};
ALTER TABLE deliveries ADD COLUMN first_sensor INTEGER;
ALTER TABLE deliveries ADD COLUMN last_sensor INTEGER;
ALTER TABLE deliveries ADD COLUMN is_file BOOLEAN NOT NULL DEFAULT FALSE;
-- For a file that was read again: the delivery whose place in the order it takes.
ALTER TABLE deliveries ADD COLUMN in_place_of INTEGER;
-- How many values of the file's earlier versions it changed or dropped.
ALTER TABLE deliveries ADD COLUMN replaced BIGINT NOT NULL DEFAULT 0;
-- Whether some of its repeats of stored values went unrecorded; and whether a withdrawal has made them matter.
ALTER TABLE deliveries ADD COLUMN abridged BOOLEAN NOT NULL DEFAULT TRUE;
ALTER TABLE deliveries ADD COLUMN read_again BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX deliveries_by_name ON deliveries (network_id, source, name);

UPDATE deliveries SET is_file = TRUE
WHERE (network_id, source, name) IN (SELECT network_id, source, name FROM file_states);
UPDATE deliveries SET start_time = b.start_time, end_time = b.end_time, first_sensor = b.low, last_sensor = b.high
FROM (
    SELECT delivery_id, min(time) AS start_time, max(time) AS end_time, min(sensor_id) AS low, max(sensor_id) AS high
    FROM (
        SELECT delivery_id, time, sensor_id FROM observations_1 UNION ALL SELECT delivery_id, time, sensor_id FROM revisions_1
    ) readings GROUP BY delivery_id
) b WHERE b.delivery_id = deliveries.id;

CREATE TABLE withdrawals (
    id ${serial},
    delivery_id INTEGER NOT NULL REFERENCES deliveries (id),
    reason TEXT NOT NULL,
    author TEXT NOT NULL,
    created_at ${time} NOT NULL,
    revoked_at ${time},
    revoked_by TEXT,
    revoked_reason TEXT
);
CREATE INDEX withdrawals_by_delivery ON withdrawals (delivery_id);

-- A counter's last reading carries its count over to the next. It stands a millisecond before the amount that was
-- derived from it. Of the sensors with edges, only counters have them all on the grid.
INSERT INTO qualifiers (qc, form, interval_seconds) SELECT 0, 17, 0 WHERE EXISTS (SELECT 1 FROM edges);
INSERT INTO observations
SELECT
-- if sqlite
    o.time - 1,
-- end
-- if postgresql
    o.time - INTERVAL '1 millisecond',
-- end
    max(e.value), o.sensor_id, o.delivery_id, (SELECT id FROM qualifiers WHERE form = 17), TRUE
FROM (
    SELECT network_id, station, variable, max(milliseconds) AS milliseconds
    FROM edges JOIN networks n ON n.id = network_id
    GROUP BY network_id, station, variable HAVING max(abs(milliseconds % (1000 * n.step_seconds))) = 0
) latest
JOIN edges e USING (network_id, station, variable, milliseconds)
JOIN sensors s USING (network_id, station, variable)
JOIN observations o ON o.sensor_id = s.id AND
-- if sqlite
    o.time = e.milliseconds
-- end
-- if postgresql
    o.time = to_timestamp(e.milliseconds / 1000)
-- end
GROUP BY o.time, o.sensor_id, o.delivery_id;
DROP TABLE edges;

-- Pulls that are under way, or were killed.
CREATE TABLE pulls (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    source TEXT NOT NULL,
    since_time ${time} NOT NULL,
    PRIMARY KEY (network_id, source)
);
INSERT INTO pulls SELECT network_id, source, min(since_time) FROM failures WHERE message = '' GROUP BY network_id, source;
DELETE FROM failures WHERE message = '';

-- Outages that have just ended, for which a source may yet get the station's backlog.
CREATE TABLE backlogs (
    network_id INTEGER NOT NULL REFERENCES networks (id),
    source TEXT NOT NULL,
    station TEXT NOT NULL,
    start_time ${time} NOT NULL,
    found_at ${time} NOT NULL,
    asked_at ${time},
    PRIMARY KEY (network_id, source, station, start_time)
);

-- due; paused, while the config leaves its variable out; or done, by the current run.
ALTER TABLE periods ADD COLUMN state TEXT NOT NULL DEFAULT 'due';
-- Observations that never reached the series, as their variable was left out for a while.
INSERT INTO periods
SELECT s.network_id, s.variable, min(o.time), max(o.time), 'paused'
FROM observations_1 o JOIN sensors s ON s.id = o.sensor_id JOIN networks n ON n.id = s.network_id
WHERE o.value IS NOT NULL AND o.time <= n.end_time
AND NOT EXISTS (SELECT 1 FROM series_values_1 v WHERE v.sensor_id = o.sensor_id AND v.time = o.time)
GROUP BY s.network_id, s.variable
ON CONFLICT DO NOTHING;

-- Whether a backfill has asked for the month, which then gets new estimates even if it is final.
ALTER TABLE months ADD COLUMN asked BOOLEAN NOT NULL DEFAULT FALSE;
-- Whether it has been taken out of the series, as none of its readings counts.
ALTER TABLE sensors ADD COLUMN erased BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN scoring_due BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE runs ADD COLUMN notes TEXT;

-- if sqlite
DROP VIEW series;
DROP VIEW observation_history;
-- end

-- Replaced in place on PostgreSQL, the views keep their grants and whatever users have built on them.
CREATE ${or_replace} VIEW series AS
SELECT n.name AS network, s.station, s.variable, v.time, v.value, c.label,
       status.word AS status, CAST(CASE WHEN v.status <> 0 THEN v.standard_error END AS DOUBLE PRECISION) AS standard_error,
       method.word AS method, v.qc, v.original, reason.word AS reason,
       CAST(CASE WHEN v.status <> 0 THEN v.run_id END AS INTEGER) AS run_id
FROM series_values v
JOIN sensors s ON s.id = v.sensor_id
JOIN networks n ON n.id = s.network_id
LEFT JOIN codes status ON status.kind = 'status' AND status.code = v.status
LEFT JOIN codes method ON method.kind = 'method' AND method.code = v.method AND v.status <> 0
LEFT JOIN codes reason ON reason.kind = 'reason' AND reason.code = v.reason
LEFT JOIN categories c ON c.network_id = n.id AND c.variable = s.variable AND c.position = v.value
UNION ALL
-- Only with the same types on both sides does SQLite merge the view into a query.
SELECT n.name, s.station, s.variable, ${slot}.time, o.value, c.label,
       CAST('observed' AS TEXT), CAST(NULL AS DOUBLE PRECISION), CAST(NULL AS TEXT), CAST(0 AS SMALLINT),
       CAST(NULL AS DOUBLE PRECISION), CAST(NULL AS TEXT), CAST(NULL AS INTEGER)
FROM networks n
CROSS JOIN sensors s
CROSS JOIN coverage covered
-- if sqlite
CROSS JOIN instants i
-- end
CROSS JOIN observations o
LEFT JOIN categories c ON c.network_id = n.id AND c.variable = s.variable AND c.position = o.value
WHERE s.network_id = n.id AND covered.sensor_id = s.id AND o.sensor_id = s.id AND o.hidden IS NULL
-- if sqlite
AND o.time = +i.milliseconds
-- end
-- Written so, the stretch is no bound on the key, which is left to the query's own times.
AND (${slot}.time BETWEEN covered.start_time AND covered.end_time) IS TRUE;

CREATE ${or_replace} VIEW observation_history AS
SELECT n.name AS network, s.station, s.variable, o.time, o.value, coalesce(q.qc, CAST(0 AS SMALLINT)) AS qc, q.level, q.flag,
       d.source, d.name AS delivery, d.received_at, o.superseded_at
FROM (
    SELECT sensor_id,
-- if sqlite
           replace(strftime('%Y-%m-%d %H:%M:%f', time / 1000.0, 'unixepoch'), '.000', '') AS
-- end
           time, value, qualifier_id, delivery_id, CAST(NULL AS ${time}) AS superseded_at FROM observations
    UNION ALL
    SELECT sensor_id, time, value, qualifier_id, delivery_id, superseded_at FROM revisions WHERE superseded_at IS NOT NULL
) o
JOIN sensors s ON s.id = o.sensor_id
JOIN networks n ON n.id = s.network_id
JOIN deliveries d ON d.id = o.delivery_id
LEFT JOIN qualifiers q ON q.id = o.qualifier_id
WHERE coalesce(q.form, 0) < 16;

DROP TABLE observations_1;
DROP TABLE series_values_1;
DROP TABLE revisions_1;
