CREATE TABLE mamori_rows (
    kind      TEXT COLLATE "C" NOT NULL,
    id        TEXT COLLATE "C" NOT NULL,
    owner     TEXT COLLATE "C" NOT NULL,
    key       TEXT COLLATE "C",
    reference TEXT COLLATE "C",
    at        BIGINT NOT NULL, -- microseconds since 1970, UTC
    open      BIGINT NOT NULL, -- 0 or 1
    body      TEXT NOT NULL -- JSON
);

ALTER TABLE mamori_rows ADD CONSTRAINT mamori_by_id PRIMARY KEY (kind, id);
CREATE UNIQUE INDEX mamori_by_key ON mamori_rows (kind, key, owner) WHERE key IS NOT NULL;
CREATE INDEX mamori_by_reference ON mamori_rows (kind, reference, at, id) WHERE reference IS NOT NULL;
CREATE INDEX mamori_open ON mamori_rows (kind, at, id) WHERE open = 1;
CREATE INDEX mamori_by_owner ON mamori_rows (kind, owner, at, id);
CREATE INDEX mamori_by_time ON mamori_rows (kind, at, id);
