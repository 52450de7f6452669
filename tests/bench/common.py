"""Signed deliveries, a load of them, and readings of a process."""

import asyncio
import base64
import hmac
import json
import os
import socket
import statistics
import time
from pathlib import Path

KEY = os.urandom(32)
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def delivery(chat, text_bytes=120, event_id=None, key=KEY, kind="message.received", **fields):
    """The headers and body of a message with random text."""
    event_id, now = event_id or f"evt_{os.urandom(16).hex()}", int(time.time())
    created = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(now))
    text = os.urandom(text_bytes // 2).hex()
    message = {
        "id": f"msg_{os.urandom(16).hex()}",
        "chat": chat,
        "text": text,
        "media": None,
        "created_at": created,
    } | fields
    body = json.dumps({"id": event_id, "type": kind, "created_at": created, "data": {"message": message}})
    mac = base64.b64encode(hmac.digest(key, f"{event_id}.{now}.{body}".encode(), "sha256")).decode()
    headers = {"webhook-id": event_id, "webhook-timestamp": str(now), "webhook-signature": f"v1,{mac}"}
    return headers | {"content-type": "application/json"}, body


def wire(headers, body, path="/whasp/webhook"):
    lines = (
        f"{name}: {value}\r\n"
        for name, value in (headers | {"host": "127.0.0.1", "content-length": len(body)}).items()
    )
    return f"POST {path} HTTP/1.1\r\n{''.join(lines)}\r\n{body}".encode()


async def load(port, requests, connections, status=204, seconds=4):
    latencies, started = [], time.perf_counter()

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while requests and (sent := time.perf_counter()) < started + seconds:
            writer.write(requests.pop())
            head = await reader.readuntil(b"\r\n\r\n")
            assert int(head[9:12]) == status, head
            if status != 204:
                await reader.readexactly(int(head.lower().split(b"content-length: ")[1].split()[0]))
            latencies.append((time.perf_counter() - sent) * 1000)
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(connections))), seconds + 60)
    latencies.sort()
    rate = len(latencies) / (time.perf_counter() - started)
    return {
        "per_second": rate,
        "p50_ms": latencies[len(latencies) // 2],
        "p99_ms": latencies[len(latencies) * 99 // 100],
        "max_ms": latencies[-1],
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def cpu_ms(pid):
    """CPU time of the whole process, threads that have ended included."""
    return time.clock_gettime_ns((~pid << 3) | 2) / 1e6


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def side_by_side(title, contenders, rounds):
    """Runs each contender once a round, in turn, and prints and returns the medians."""
    runs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            runs[name].append(run())
    medians = {
        name: {key: statistics.median(row[key] for row in rows) for key in rows[0]}
        for name, rows in runs.items()
    }
    print(f"\n{title}\n{'':28}" + "".join(f"{key:>14}" for key in next(iter(medians.values()))))
    for name, row in medians.items():
        print(
            f"{name:28}" + "".join(f"{value:14.{3 if value < 100 else 0}f}" for value in row.values()),
            flush=True,
        )
    return medians
