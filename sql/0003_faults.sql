-- What would stand in place of a suspect observation. Its standard error, method and run are in the row's own columns.
ALTER TABLE series_values ADD COLUMN estimate DOUBLE PRECISION;

-- The stretches in which the checks found a sensor to be wrong.
CREATE TABLE faults (
    sensor_id INTEGER NOT NULL REFERENCES sensors (id),
    kind TEXT NOT NULL,
    start_time ${time} NOT NULL,
    end_time ${time} NOT NULL,
    size DOUBLE PRECISION,
    description TEXT NOT NULL
);
CREATE INDEX faults_by_sensor ON faults (sensor_id, end_time);

CREATE VIEW sensor_faults AS
SELECT n.name AS network, s.station, s.variable, f.kind, f.start_time, f.end_time, f.size, f.description
FROM faults f
JOIN sensors s ON s.id = f.sensor_id
JOIN networks n ON n.id = s.network_id;

-- The observations that no estimate or statistic rests on, each with what stands in for it.
CREATE VIEW suspect_values AS
SELECT n.name AS network, s.station, s.variable, v.time, v.value, v.qc, v.estimate, v.standard_error,
       method.word AS method, v.run_id
FROM series_values v
JOIN sensors s ON s.id = v.sensor_id
JOIN networks n ON n.id = s.network_id
LEFT JOIN codes method ON method.kind = 'method' AND method.code = v.method
WHERE v.status = 0 AND (v.qc & 512) = 0 AND (v.qc & 4220) <> 0;  -- not reinstated, and with a bit of flags.SUSPECT
