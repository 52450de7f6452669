"""The commands, the console and the upgrade, each on a small input and on a large one."""

import asyncio
import http.client
import json
import queue
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

from common import delivery, load, side_by_side, wire
from files import fill, fill_format_1
from processes import OURS, age_ms, count, running, serve_command, wait_until
from stand_ins import Quiet, serve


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


def pages(cli, command, file, waiting):
    """Each of the console's calls, and the listing of who waits, once so many customers do."""
    with running(command, file, BURST_WINDOW="0s") as (port, _, folder):
        asyncio.run(load(port, [wire(*delivery(f"+1555666{n:04}")) for n in range(waiting)], 32, seconds=60))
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
                row = {f"{name}_ms": statistics.median(call(name) for _ in range(9)) for name in names}
                listing = ("list", "--unanswered")
                return row | {
                    "unanswered_ms": statistics.median(
                        timed(cli, folder / "inbox.db", *listing) for _ in range(5)
                    )
                }
            finally:
                console.kill()


def rehearse(cli, file):
    agent = serve(Agent, calls=queue.Queue())
    took = timed(cli, file, "rehearse", "--agent-url", f"http://127.0.0.1:{agent.server_port}")
    agent.shutdown()
    return {"per_second": agent.calls.qsize() / took * 1000}


def upgrade(command, file):
    """The first start on a file of 0.1.0's, and then a first message in each of 100 of its chats."""
    with running(command, file, BURST_WINDOW="0s") as (port, pid, folder):
        row, started = {"ready_ms": age_ms(pid)}, time.perf_counter()
        asyncio.run(load(port, [wire(*delivery(f"+1555555{n:04}")) for n in range(100)], 32))
        wait_until(lambda: count(folder, OURS, "pending") == 0)
        return row | {"first_turn_ms": (time.perf_counter() - started) * 1000 / 100}


def erase(cli, command, file, rush=0):
    """A chat of 100 events, twice, while a delivery comes every 10 ms. A rush before leaves a long WAL."""
    with running(command, file) as (port, _, folder), ThreadPoolExecutor() as pool:
        if rush:
            requests = [wire(*delivery(f"+1555555{100 + n % 1000:04}")) for n in range(rush)]
            asyncio.run(load(port, requests, 32, seconds=60))
            wait_until(lambda: count(folder, OURS, "pending") == 0)
            time.sleep(1)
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


def run(folder, cli):
    ours = serve_command(cli)

    def each(title, measure, inputs, rounds=1):
        side_by_side(title, {name: partial(measure, file) for name, file in inputs.items()}, rounds)

    def files(sizes, status, chats):
        return {
            f"{size:,} {status}": fill(
                cli, folder / f"{size}-{status}-{chats(size)}.db", size, status, chats(size)
            )
            for size in sizes
        }

    sizes = files((10_000, 1_000_000), "done", lambda size: size // 100)
    each("Commands", partial(look, cli), sizes, 21)
    each("To the agent's call", partial(to_agent, ours), sizes, 3)
    consoles = zip(sizes.items(), (1000, 10_000), strict=True)
    side_by_side(
        "The console",
        {
            f"{name}, {waiting:,} wait": partial(pages, cli, ours, file, waiting)
            for (name, file), waiting in consoles
        },
        1,
    )
    each("erase", partial(erase, cli, ours), sizes)
    each("erase, after 30,000 deliveries at full speed", partial(erase, cli, ours, rush=30_000), sizes)

    long = files((1000, 10_000), "done", lambda _: 1)
    each("Commands, with all in one chat", partial(look, cli), long, 5)
    each("rehearse, one chat", partial(rehearse, cli), long)
    each(
        "rehearse, 100 in each chat",
        partial(rehearse, cli),
        files((2000, 20_000), "done", lambda size: size // 100),
    )
    old = {
        f"{size:,} done": fill_format_1(folder / f"old-{size}.db", size, size // 100)
        for size in (100_000, 1_000_000)
    }
    each("The upgrade from format 1", partial(upgrade, ours), old)
    for chats in (1000, 1):
        dead = files((10_000,), "dead", lambda _, chats=chats: chats)
        each(f"retry --all in {chats} chats", lambda file: on_a_copy(cli, ours, file, "retry", "--all"), dead)
