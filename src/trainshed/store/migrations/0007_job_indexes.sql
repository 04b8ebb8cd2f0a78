-- A job's row fills a page, so a search that walks the rows reads the whole database.
CREATE INDEX jobs_in_brief ON jobs (id, name, status, created, modified);
CREATE INDEX jobs_by_creation ON jobs (created);
CREATE INDEX jobs_by_change ON jobs (modified);
