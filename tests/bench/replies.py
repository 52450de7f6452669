"""The whole path beside Restate: delivery, durable acknowledgement, agent with history, reply sent.

Both run at their defaults, with bursts off so that each message gets a reply, and sync to disk before they
acknowledge. Restate checks no signature and is handed the chat in the URL, which favours it.
"""

import asyncio
import json
import os
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from functools import partial

from common import SECRET, cpu_ms, delivery, free_port, load, peak_mb, side_by_side, wire

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# A run that is not over by then counts the replies so far.
MAX_SECONDS = 100


def call(url, body=None):
    for _ in range(600):
        with suppress(OSError):
            headers = {"content-type": "application/json"}
            request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
            return DIRECT.open(request, timeout=10).read()
        time.sleep(0.05)
    raise SystemExit(f"no answer from {url}")


def start_ours(cli, start, port):
    settings = {"WHASP_API_KEY": "test", "BURST_WINDOW": "0s", "WHASP_WEBHOOK_SECRET": SECRET}
    process = start(cli, "serve", "--listen", f"127.0.0.1:{port}", **settings)
    call(f"http://127.0.0.1:{port}/healthz")
    return [process], "/whasp/webhook", 204


def start_restate(peer, start, port):
    service, admin = free_port(), free_port()
    server = peer / "node_modules/@restatedev/restate-server-linux-x64/bin/restate-server"
    loopback = ["--bind-ip", "127.0.0.1", "--advertised-host", "127.0.0.1", "--listen-mode", "tcp"]
    settings = {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LOG_FILTER": "error",
        "RESTATE_INGRESS__BIND_ADDRESS": f"127.0.0.1:{port}",
        "RESTATE_ADMIN__BIND_ADDRESS": f"127.0.0.1:{admin}",
    }
    processes = [
        start("node", peer / "service.mjs", SERVICE_PORT=str(service), RESTATE_LOGGING="ERROR"),
        start(server, *loopback, "--bind-port", str(free_port()), **settings),
    ]
    call(f"http://127.0.0.1:{admin}/deployments", {"uri": f"http://127.0.0.1:{service}"})
    call(f"http://127.0.0.1:{port}/restate/health")
    return processes, "/Inbox/{}/handle/send", 202


def converse(peer, start_contender, agent_ms, events, chats):
    port, stand_in = free_port(), free_port()
    outside = f"http://127.0.0.1:{stand_in}"
    env = {"PATH": os.environ["PATH"], "AWS_EC2_METADATA_DISABLED": "true", "DO_NOT_TRACK": "1"}
    env |= {"AGENT_URL": f"{outside}/agent", "WHASP_API_URL": outside}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:

        def start(*command, **settings):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = running.enter_context(
                subprocess.Popen(command, cwd=folder, env=env | settings, **quiet)
            )
            running.callback(process.kill)
            return process

        def answer(numbers):
            names = (f"1555555{number % chats:05}" for number in reversed(numbers))
            requests, began = (
                [wire(*delivery(chat), path.format(chat)) for chat in names],
                time.perf_counter(),
            )
            asyncio.run(load(port, requests, 32, status, MAX_SECONDS))
            while (sent := int(call(f"{outside}/count"))) < numbers.stop:
                if time.perf_counter() > began + MAX_SECONDS:
                    break
                time.sleep(0.02)
            return sent - numbers.start, time.perf_counter() - began

        start("node", peer / "stand-in.mjs", PORT=str(stand_in), AGENT_MS=str(agent_ms))
        # A contender that starts sooner would begin with an outage.
        call(f"{outside}/count")
        timed, path, status = start_contender(start, port)
        answer(range(100))
        before = sum(cpu_ms(process.pid) for process in timed)
        replies, seconds = answer(range(100, 100 + events))
        return {
            "per_second": replies / seconds,
            "cpu_ms": (sum(cpu_ms(process.pid) for process in timed) - before) / replies,
            "peak_mb": sum(peak_mb(process.pid) for process in timed),
        }


def run(cli, peer):
    contenders = {"ours": partial(start_ours, cli), "restate": partial(start_restate, peer)}
    for agent_ms, events, chats, rounds in ((0, 20_000, 1000, 3), (3000, 40_000, 5000, 1)):
        side_by_side(
            f"Replies, {events:,} messages in {chats:,} chats, agent takes {agent_ms} ms",
            {
                name: partial(converse, peer, start, agent_ms, events, chats)
                for name, start in contenders.items()
            },
            rounds,
        )
