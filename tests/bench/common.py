"""Signed deliveries, and readings of a process."""

import base64
import hmac
import json
import os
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
