ALTER TABLE observations ADD COLUMN form SMALLINT;
ALTER TABLE observations ADD COLUMN interval_seconds INTEGER;
ALTER TABLE revisions ADD COLUMN form SMALLINT;
ALTER TABLE revisions ADD COLUMN interval_seconds INTEGER;
DROP TABLE edges;
ALTER TABLE stamps RENAME TO file_states;
ALTER TABLE file_states RENAME COLUMN stamp TO state;
ALTER TABLE runs ADD COLUMN scoring_due BOOLEAN NOT NULL DEFAULT FALSE;
