-- The rows of `records` stay as they are, so this takes the same time at any size.
DROP TABLE recent;

-- Chats, turns and erasures. A key is unique for the same reason as an event's id.
CREATE TABLE documents (
    key TEXT NOT NULL,
    key_hash INTEGER NOT NULL, -- made like `id_hash`
    stamp INTEGER NOT NULL,
    expires_at INTEGER,
    flag TEXT,
    detail TEXT NOT NULL
) STRICT;
CREATE INDEX documents_by_key ON documents (key_hash);
CREATE INDEX documents_by_expiry ON documents (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX documents_by_flag ON documents (flag) WHERE flag IS NOT NULL;
