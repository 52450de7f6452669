"""`serve` and the commands, on files of every size. The load shares the machine's cores."""

import asyncio
import http.client
import json
import os
import queue
import shlex
import shutil
import sqlite3
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

from common import KEY, SECRET, delivery, free_port, load, peak_mb, side_by_side, wire
from stand_ins import Quiet, serve

# A turn of one event, for SQL's `format`. The event's id and time go in.
TURN = '{"turn":{"id":"%s","at":%d,"used":%d,"attempts":[{"at":%d}],"lines":[%s],"reply":[%s]},"standing":%s}'
LINE = '{"by":"customer","text":"' + "q" * 120 + '","at":%d}'
PART = '{"text":"' + "r" * 200 + '","delivery":{"sent":%d}}'


@contextmanager
def running(command, file=None, **settings):
    """A receiver in an empty folder, or in one with a copy of `file`."""
    port = free_port()
    env = {"PATH": os.environ["PATH"], "PORT": str(port), "WHASP_WEBHOOK_SECRET": SECRET, **settings}
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        if file:
            shutil.copy(file, Path(folder, "inbox.db"))
            os.sync()
        with subprocess.Popen(
            shlex.split(command.replace("{port}", str(port))), cwd=folder, env=env, stdout=log
        ) as process:
            try:
                wait_until(lambda: listening(port))
                yield port, process.pid, Path(folder)
            finally:
                process.kill()


def listening(port):
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as probe:
            probe.request("GET", "/healthz")
            return probe.getresponse()
    except ConnectionError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def acknowledge(
    command, connections=32, file=None, events=120_000, status=204, text_bytes=120, event_id=None, key=KEY
):
    """Four seconds of messages over 1,000 chats, long enough for bursts to end and turns to run."""
    requests = [wire(*delivery(f"+1555555{n % 1000:04}", text_bytes, event_id, key)) for n in range(events)]
    with running(command, file) as (port, pid, _):
        return asyncio.run(load(port, requests, connections, status)) | {"peak_mb": peak_mb(pid)}


def fill(cli, path, records, status, chats):
    """A file of events and turns like those that `serve` writes, made with SQL since that is faster."""
    subprocess.run([cli, "webhook", "secret", "--create", "--db", path], check=True, capture_output=True)
    now = int(time.time() * 1e6)
    values = {"records": records, "status": status, "chats": chats, "now": now}
    values |= {"expiry": now + 10**12 if status == "done" else None, "turn": TURN, "line": LINE, "part": PART}
    with closing(sqlite3.connect(path)) as db, db:
        db.create_function(
            "hash", 1, lambda text: int.from_bytes(sha256(text.encode()).digest()[:4], signed=True)
        )
        db.execute("PRAGMA cache_size = -1000000")
        db.execute(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :records),
            ids AS MATERIALIZED (SELECT i, 'evt_' || lower(hex(randomblob(16))) AS id FROM n)
            INSERT INTO records SELECT id, hash(id), i, :status, 'message.received',
            format('+1555555%04d', i % :chats), :now - :records + i, :expiry + i,
            iif(:status = 'pending', '{"role":"waiting"}', format('{"place":{"turn":"%s"}}', id)),
            :body FROM ids""",
            values | {"body": delivery("+15555550000")[1].encode()},
        )
        db.execute(
            """INSERT INTO documents SELECT 'turn#' || id, hash('turn#' || id), stamp, expires_at, NULL,
            format(:turn, id, received_at, iif(expires_at, 1, 6), received_at, format(:line, received_at),
            iif(expires_at, format(:part, received_at), ''),
            iif(expires_at, format('{"done":["replied",%d]}', expires_at), '"dead"'))
            FROM records WHERE status != 'pending'""",
            values,
        )
    return path


def count(folder, table, status):
    with closing(sqlite3.connect(folder / table[0])) as db:
        return db.execute(table[1], (status,)).fetchone()[0]


OURS = ("inbox.db", "SELECT records FROM counts WHERE status = ?")
GUIDES = ("events.db", "SELECT count(*) FROM inbox WHERE status = ?")


def drain_ours(command, file):
    with running(command, file, BURST_WINDOW="0s") as (_, _, folder):
        before, started = count(folder, OURS, "pending"), time.perf_counter()
        wait_until(lambda: count(folder, OURS, "pending") == 0)
        return {"per_second": before / (time.perf_counter() - started)}


def drain_guides(command):
    with running(command) as (_, _, folder):
        with closing(sqlite3.connect(folder / GUIDES[0])) as db, db:
            rows = [(str(n), delivery("+15555550000")[1]) for n in range(100)]
            db.executemany(
                "INSERT INTO inbox (id, type, chat, body) VALUES (?, 'message.received', 'one', ?)", rows
            )
        time.sleep(5)
        return {"per_second": count(folder, GUIDES, "done") / 5}


def timed(cli, file, *args):
    started = time.perf_counter()
    subprocess.run([cli, *args, "--db", file], check=True, capture_output=True)
    return (time.perf_counter() - started) * 1000


def look(cli, file):
    newest = json.loads(
        subprocess.check_output(
            [cli, "list", "--json", "--db", file], stderr=subprocess.DEVNULL
        ).splitlines()[0]
    )
    commands = {
        "status_ms": ["status"],
        "list_ms": ["list"],
        "chat_ms": ["list", "--chat", newest["chat"]],
        "show_ms": ["show", newest["id"]],
        "transcript_ms": ["chat", newest["chat"]],
        "unanswered_ms": ["list", "--unanswered"],
    }
    return {name: timed(cli, file, *args) for name, args in commands.items()}


class Agent(Quiet):
    def do_POST(self):
        self.server.calls.put(time.perf_counter())
        self.body()
        self.answer(200, {})


def to_agent(command, file):
    """From sending a message, and from its 204, to the agent's call with a full history."""
    agent, rows = serve(Agent, calls=queue.Queue()), []
    with running(command, file, BURST_WINDOW="0s", AGENT_URL=f"http://127.0.0.1:{agent.server_port}") as (
        port,
        _,
        _,
    ):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for _ in range(220):
            headers, body = delivery("+15555550000")
            sent = time.perf_counter()
            connection.request("POST", "/whasp/webhook", body.encode(), headers)
            connection.getresponse().read()
            acknowledged, called = time.perf_counter(), agent.calls.get(timeout=10)
            rows.append((called - sent, called - acknowledged))
            time.sleep(0.003)
    agent.shutdown()
    return {
        name: statistics.median(row[column] for row in rows[20:]) * 1000
        for column, name in enumerate(("sent_ms", "from_204_ms"))
    }


def pages(cli, command, file):
    """Each of the console's calls, once 1,000 customers have come to wait."""
    with running(command, file, BURST_WINDOW="0s") as (port, _, folder):
        asyncio.run(load(port, [wire(*delivery(f"+1555666{n:04}")) for n in range(1000)], 32, seconds=60))
        wait_until(lambda: count(folder, OURS, "pending") == 0)
        with subprocess.Popen([cli, "console", "--json"], cwd=folder, stdout=subprocess.PIPE) as console:
            link = urlsplit(json.loads(console.stdout.readline())["url"])

            def call(name):
                with closing(http.client.HTTPConnection(link.netloc)) as client:
                    started = time.perf_counter()
                    client.request("POST", f"{link.path}api/{name}", b'{"chat": "+15555550001"}')
                    answer = client.getresponse()
                    assert answer.read() and answer.status == 200
                    return (time.perf_counter() - started) * 1000

            try:
                names = ("chats", "chat", "health", "charts")
                return {f"{name}_ms": statistics.median(call(name) for _ in range(9)) for name in names}
            finally:
                console.kill()


def rehearse(cli, file):
    agent = serve(Agent, calls=queue.Queue())
    took = timed(cli, file, "rehearse", "--agent-url", f"http://127.0.0.1:{agent.server_port}")
    agent.shutdown()
    return {"per_second": agent.calls.qsize() / took * 1000}


def first_answer(command, file):
    with running(command, file) as (port, pid, _):
        asyncio.run(load(port, [wire(*delivery("+15555550000"))], 1))
        started = int(Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[19])
        return {"ms": (time.clock_gettime(time.CLOCK_BOOTTIME) - started / os.sysconf("SC_CLK_TCK")) * 1000}


def erase(cli, command, file):
    """A chat of 100 events, twice, while a delivery comes every 10 ms."""
    with running(command, file) as (port, _, folder), ThreadPoolExecutor() as pool:
        row = {}
        for name, chat in (("first", "+15555550001"), ("next", "+15555550002")):
            erasing, waits = (
                pool.submit(timed, cli, folder / "inbox.db", "erase", "--chat", chat, "--yes"),
                [],
            )
            while not waits or not erasing.done():
                waits.append(asyncio.run(load(port, [wire(*delivery("+15555550003"))], 1))["max_ms"])
                time.sleep(0.01)
            row |= {f"{name}_ms": erasing.result(), f"{name}_held_ms": max(waits)}
        return row


def on_a_copy(cli, command, file, *args):
    with running(command, file, BURST_WINDOW="0s") as (_, _, folder):
        started, took = time.perf_counter(), timed(cli, folder / "inbox.db", *args)
        wait_until(lambda: count(folder, OURS, "pending") == 0)
        return {"command_ms": took, "all_done_ms": (time.perf_counter() - started) * 1000}


def run(folder, cli, guide):
    ours = shlex.quote(str(cli)) + " serve --listen 127.0.0.1:{port}"
    both = {"ours": ours} | ({"guide": guide} if guide else {})
    loads = {
        "32 connections": {},
        "1 connection": {"connections": 1, "events": 40_000},
        "60 KB": {"text_bytes": 60_000, "events": 3000},
    }
    loads |= {
        "1 MiB": {"text_bytes": 2**20, "events": 300},
        "repeats": {"event_id": "evt_same"},
        "bad signatures": {"key": b"wrong", "status": 401},
    }
    for title, options in loads.items():
        side_by_side(
            f"serve, {title}",
            {name: partial(acknowledge, command, **options) for name, command in both.items()},
            3,
        )

    backlog = fill(cli, folder / "backlog.db", 5000, "pending", chats=1)
    drains = {"ours": partial(drain_ours, ours, backlog)} | (
        {"guide": partial(drain_guides, guide)} if guide else {}
    )
    side_by_side("serve, draining one chat", drains, 3)

    sizes = {
        f"{records:,} done": fill(cli, folder / f"{records}.db", records, "done", records // 100)
        for records in (10_000, 1_000_000)
    }
    pending = fill(cli, folder / "pending.db", 100_000, "pending", chats=100_000)
    files = {"empty": None, "1,000,000 done": sizes["1,000,000 done"], "100,000 pending": pending}
    side_by_side(
        "serve, 32 connections, on a file that is",
        {name: partial(acknowledge, ours, file=file) for name, file in files.items()},
        5,
    )
    side_by_side("Commands", {name: partial(look, cli, file) for name, file in sizes.items()}, 21)
    side_by_side(
        "To the agent's call", {name: partial(to_agent, ours, file) for name, file in sizes.items()}, 3
    )

    side_by_side("The console", {name: partial(pages, cli, ours, file) for name, file in sizes.items()}, 1)
    side_by_side("erase", {name: partial(erase, cli, ours, file) for name, file in sizes.items()}, 1)
    side_by_side("rehearse", {"10,000 turns": partial(rehearse, cli, sizes["10,000 done"])}, 1)
    waiting = fill(cli, folder / "waiting.db", 1_000_000, "pending", chats=100_000)
    side_by_side(
        "From the start to the first 204", {"1,000,000 pending": partial(first_answer, ours, waiting)}, 3
    )

    chores = {}
    for chats in (1000, 1):
        chores[f"retry 10,000 in {chats} chats"] = (
            fill(cli, folder / f"dead-{chats}.db", 10_000, "dead", chats),
            "retry",
            "--all",
        )
    side_by_side(
        "Beside a running serve",
        {name: partial(on_a_copy, cli, ours, *args) for name, args in chores.items()},
        1,
    )
