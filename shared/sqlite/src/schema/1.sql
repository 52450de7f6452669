CREATE TABLE records (
    id TEXT NOT NULL,
    id_hash INTEGER NOT NULL, -- the first four bytes of the id's SHA-256, signed and big-endian
    stamp INTEGER NOT NULL,
    status TEXT NOT NULL,
    type TEXT NOT NULL,
    chat TEXT,
    received_at INTEGER NOT NULL, -- every time is in microseconds since the Unix epoch
    expires_at INTEGER,
    detail TEXT NOT NULL,
    body BLOB NOT NULL
) STRICT;
-- Ids are random, so each delivery writes to a random page of this index. Hashes make it a quarter
-- of the size. An id is unique because it is looked for in the transaction that inserts it.
CREATE INDEX records_by_id ON records (id_hash);
CREATE INDEX records_by_status ON records (status, received_at);
CREATE INDEX records_by_chat ON records (chat, received_at) WHERE chat IS NOT NULL;
CREATE INDEX records_by_expiry ON records (expires_at) WHERE expires_at IS NOT NULL;

-- Kept by triggers, so that counting takes the same time at any size.
CREATE TABLE counts (status TEXT PRIMARY KEY, records INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO counts VALUES ('pending', 0), ('done', 0), ('dead', 0);
CREATE TRIGGER count_insert AFTER INSERT ON records BEGIN
    UPDATE counts SET records = records + 1 WHERE status = new.status;
END;
CREATE TRIGGER count_delete AFTER DELETE ON records BEGIN
    UPDATE counts SET records = records - 1 WHERE status = old.status;
END;
CREATE TRIGGER count_update AFTER UPDATE OF status ON records BEGIN
    UPDATE counts SET records = records - 1 WHERE status = old.status;
    UPDATE counts SET records = records + 1 WHERE status = new.status;
END;

CREATE TABLE recent (chat TEXT PRIMARY KEY, expires_at INTEGER NOT NULL, events TEXT NOT NULL) STRICT;
CREATE INDEX recent_by_expiry ON recent (expires_at);

CREATE TABLE parts (
    id TEXT NOT NULL,
    digest TEXT NOT NULL,
    number INTEGER NOT NULL,
    written_at INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (id, digest, number)
) STRICT;

CREATE TABLE mailbox (number INTEGER PRIMARY KEY AUTOINCREMENT, lane TEXT NOT NULL, ticket TEXT NOT NULL) STRICT;

CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
