CREATE TABLE roles (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    path TEXT NOT NULL,
    trust_policy TEXT NOT NULL,
    description TEXT,
    created REAL NOT NULL,
    -- Set by its first policy, and kept, so that removing the last one doesn't allow everything.
    restricted INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE inline_policies (
    role TEXT NOT NULL COLLATE NOCASE REFERENCES roles ON DELETE CASCADE,
    name TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (role, name)
) WITHOUT ROWID;

CREATE TABLE managed_policies (
    arn TEXT PRIMARY KEY,
    document TEXT NOT NULL,
    created REAL NOT NULL
) WITHOUT ROWID;

CREATE TABLE attached_policies (
    role TEXT NOT NULL COLLATE NOCASE REFERENCES roles ON DELETE CASCADE,
    arn TEXT NOT NULL,
    PRIMARY KEY (role, arn)
) WITHOUT ROWID;

CREATE TABLE kms_keys (
    id TEXT PRIMARY KEY,
    arn TEXT NOT NULL,
    description TEXT NOT NULL,
    created REAL NOT NULL,
    enabled INTEGER NOT NULL,
    material BLOB NOT NULL -- encrypted with the master key
) WITHOUT ROWID;

CREATE TABLE kms_aliases (
    name TEXT PRIMARY KEY,
    key TEXT NOT NULL REFERENCES kms_keys
) WITHOUT ROWID
