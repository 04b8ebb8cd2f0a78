CREATE TABLE users (
    name TEXT PRIMARY KEY,
    access_key TEXT NOT NULL UNIQUE,
    secret_key TEXT NOT NULL,
    created REAL NOT NULL
) WITHOUT ROWID;
