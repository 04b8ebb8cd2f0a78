-- Experiments, trials, their components and model packages are resources.
-- A job's own trial component goes when the job does.
ALTER TABLE resources ADD COLUMN job INTEGER REFERENCES jobs ON DELETE CASCADE;
CREATE INDEX resources_by_job ON resources (job);

-- One row: jobs up to this id have been given their trial components.
CREATE TABLE last_adopted (job INTEGER NOT NULL);
INSERT INTO last_adopted VALUES (0);

CREATE TABLE links (
    relation TEXT NOT NULL,
    source_kind TEXT NOT NULL,
    source TEXT NOT NULL,
    target_kind TEXT NOT NULL,
    target TEXT NOT NULL,
    created REAL NOT NULL,
    label TEXT,
    PRIMARY KEY (source_kind, source, relation, target_kind, target),
    FOREIGN KEY (source_kind, source) REFERENCES resources (kind, name) ON DELETE CASCADE,
    FOREIGN KEY (target_kind, target) REFERENCES resources (kind, name) ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX links_by_target ON links (target_kind, target, relation);

CREATE TABLE logged_points (
    resource INTEGER NOT NULL REFERENCES resources ON DELETE CASCADE,
    name TEXT NOT NULL,
    at REAL NOT NULL,
    step INTEGER,
    value REAL NOT NULL
);
CREATE INDEX logged_points_by_series ON logged_points (resource, name, at);
