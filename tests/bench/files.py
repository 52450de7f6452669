"""Files like those that `serve` leaves, made with SQL since that is faster."""

import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

from common import delivery

# A turn of one event, for SQL's `format`. The event's id and time go in.
TURN = '{"turn":{"id":"%s","at":%d,"used":%d,"attempts":[{"at":%d}],"lines":[%s],"reply":[%s]},"standing":%s}'
LINE = '{"by":"customer","text":"' + "q" * 120 + '","at":%d}'
PART = '{"text":"' + "r" * 200 + '","delivery":{"sent":%d}}'
CHAT = (
    '{"phase":"idle","recent":%s,"has_more":true,"recent_since":%d,"latest":%d,"answered_until":%d,'
    '"summarized":true}'
)
# In format 1, an event holds its turn.
LEADER = '{"role":{"leader":{"used":1,"attempts":[{"at":%d}],"reply":[{"text":"%s","sent_at":%d}]}}}'
FORMAT_1 = Path(__file__).parents[2] / "shared/sqlite/src/schema/1.sql"


@contextmanager
def with_events(path, records, status, chats, detail):
    """Adds messages over so many chats. `detail` is SQL, in terms of an event's `id` and its time `at`."""
    now = int(time.time() * 1e6)
    values = {"records": records, "status": status, "chats": chats, "now": now}
    values |= {
        "expiry": now + 10**12 if status == "done" else None,
        "body": delivery("+15555550000")[1].encode(),
    }
    with closing(sqlite3.connect(path)) as db, db:
        db.create_function(
            "hash", 1, lambda text: int.from_bytes(sha256(text.encode()).digest()[:4], signed=True)
        )
        db.execute("PRAGMA cache_size = -1000000")
        db.execute(
            f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :records),
            ids AS MATERIALIZED (
                SELECT i, 'evt_' || lower(hex(randomblob(16))) AS id, :now - :records + i AS at FROM n)
            INSERT INTO records SELECT id, hash(id), i, :status, 'message.received',
            format('+1555555%04d', i % :chats), at, :expiry + i, {detail}, :body FROM ids""",
            values,
        )
        yield db


def fill(cli, path, records, status, chats):
    """A file whose events all have this status, with their turns and, if they are done, their chats."""
    subprocess.run([cli, "webhook", "secret", "--create", "--db", path], check=True, capture_output=True)
    detail = (
        """'{"role":"waiting"}'""" if status == "pending" else """format('{"place":{"turn":"%s"}}', id)"""
    )
    with with_events(path, records, status, chats, detail) as db:
        db.execute(
            """INSERT INTO documents SELECT 'turn#' || id, hash('turn#' || id), stamp, expires_at, NULL,
            format(:turn, id, received_at, iif(expires_at, 1, 6), received_at, format(:line, received_at),
            iif(expires_at, format(:part, received_at), ''),
            iif(expires_at, format('{"done":["replied",%d]}', expires_at), '"dead"'))
            FROM records WHERE status != 'pending'""",
            {"turn": TURN, "line": LINE, "part": PART},
        )
        db.execute(
            """INSERT INTO documents SELECT 'chat#' || chat, hash('chat#' || chat), 1, max(expires_at), NULL,
            format(:chat, json_group_array(id), min(received_at), max(received_at), max(received_at))
            FROM (SELECT * FROM records WHERE status = 'done' AND stamp > :older ORDER BY stamp DESC)
            GROUP BY chat""",
            {"chat": CHAT, "older": records - 10 * chats},
        )
    return path


def fill_format_1(path, records, chats):
    """A file of answered messages, as 0.1.0 leaves it."""
    with closing(sqlite3.connect(path)) as db:
        header = f"PRAGMA application_id = {int.from_bytes(b'whsp')}; PRAGMA user_version = 1;"
        db.executescript(f"PRAGMA journal_mode = WAL; {header} {FORMAT_1.read_text()}")
    with with_events(path, records, "done", chats, f"format('{LEADER}', at, '{'r' * 200}', at)"):
        return path
