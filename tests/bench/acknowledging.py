"""How fast `serve` acknowledges, on files of every size. The load shares the machine's cores."""

import asyncio
import sqlite3
import time
from contextlib import closing
from functools import partial

from common import KEY, delivery, load, peak_mb, side_by_side, wire
from files import fill
from processes import OURS, age_ms, count, running, serve_command, wait_until


def acknowledge(
    command,
    connections=32,
    file=None,
    events=120_000,
    status=204,
    text_bytes=120,
    event_id=None,
    key=KEY,
    seconds=4,
):
    """Messages over 1,000 chats, which the worker gathers into bursts meanwhile."""
    requests = [wire(*delivery(f"+1555555{n % 1000:04}", text_bytes, event_id, key)) for n in range(events)]
    with running(command, file) as (port, pid, _):
        return asyncio.run(load(port, requests, connections, status, seconds)) | {"peak_mb": peak_mb(pid)}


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


def first_answer(command, file):
    with running(command, file) as (port, pid, _):
        asyncio.run(load(port, [wire(*delivery("+15555550000"))], 1))
        return {"ms": age_ms(pid)}


def run(folder, cli, guide):
    ours = serve_command(cli)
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

    files = {
        "empty": None,
        "1,000,000 done": fill(cli, folder / "large.db", 1_000_000, "done", 10_000),
        "100,000 pending": fill(cli, folder / "pending.db", 100_000, "pending", chats=100_000),
    }
    side_by_side(
        "serve, 32 connections, on a file that is",
        {name: partial(acknowledge, ours, file=file) for name, file in files.items()},
        5,
    )
    side_by_side(
        "The same for twelve seconds",
        {name: partial(acknowledge, ours, file=file, seconds=12) for name, file in files.items()},
        3,
    )
    waiting = fill(cli, folder / "waiting.db", 1_000_000, "pending", chats=100_000)
    side_by_side(
        "From the start to the first 204", {"1,000,000 pending": partial(first_answer, ours, waiting)}, 3
    )
