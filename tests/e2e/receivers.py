"""A back end as a user sees it, so that a test reads like their steps; and `serve` as one."""

import json
import os
import re
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from local_aws import TARGET, environment, free_port
from mocks import AGENT_TOKEN, API_KEY, request, signed

CLI = TARGET / os.environ.get("PROFILE", "debug") / "whasp-inbox"
CHAT = "+15555550111"
# Short waits. A test that is about the waits sets its own.
QUICK = {
    "BURST_WINDOW": "0s",
    "BURST_MAX_WAIT": "10s",
    "RETRY_BASE": "10ms",
    "HANDLER_TIMEOUT": "10s",
    "AGENT_EVENTS": "",
}
# A wait's limit only ends a test that hangs, so it is several times what a slow, busy machine needs.
# It is under the monitor's five minutes, so that no sweep rescues a test.
HUNG_SECONDS = 280


def until(condition, seconds=HUNG_SECONDS):
    """Waits for a true value, and returns it. A costly condition is asked less and less often."""
    started = time.monotonic()
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < started + seconds, "gave up waiting"
        time.sleep(min(0.02 + 10 * (time.monotonic() - asked), 0.25 + (asked - started) / 10))


def message(text, chat=CHAT, kind="message.received", **fields):
    now = datetime.now(UTC).isoformat()
    content = {"id": f"msg_{uuid.uuid4().hex[:12]}", "chat": chat, "text": text, "created_at": now, **fields}
    return {
        "id": f"evt_{uuid.uuid4().hex[:12]}",
        "type": kind,
        "created_at": now,
        "data": {"message": content},
    }


def chat(number):
    return f"+1555555{number:04}"


def said(entries):
    return [(entry["by"], entry["text"]) for entry in entries]


class Receiver:
    cli = CLI

    def post(self, event, event_id=None, secret=None):
        body = event if isinstance(event, str) else json.dumps(event)
        return request(self.url, body, signed(secret or self.whasp.secret, event_id or event["id"], body))

    def say(self, text, chat=CHAT, **fields):
        event = message(text, chat, **fields)
        assert self.post(event) == 204
        return event["id"]

    def run(self, *args, check=True, env=None, **options):
        command = [self.cli, *map(str, args), *self.flags]
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env | (env or {}),
            capture_output=True,
            **{"text": True, "input": ""} | options,
        )
        assert (done.returncode == 0) == check, f"{done.stdout}\n{done.stderr}"
        return done

    def json(self, *args, **options):
        return [json.loads(line) for line in self.run(*args, "--json", **options).stdout.split("\n") if line]

    def status(self):
        return self.json("status")[0]

    def show(self, event_id):
        return self.json("show", event_id)[0]

    def fates(self, ids):
        rows = {row["id"]: (row["status"], row["outcome"]) for row in self.json("list", "--limit", 1000)}
        return [rows[event_id] for event_id in ids]

    def unanswered(self):
        return {row["id"] for row in self.json("list", "--unanswered")}

    def converse(self, *texts, chat=CHAT):
        """Says each text, for a turn of its own, and returns their ids when all have finished."""
        ids = [self.say(text, chat) for text in texts]
        self.settle()
        return ids

    def settle(self, seconds=HUNG_SECONDS):
        def settled():
            # The first look at the queue only saves running the command.
            return self.idle() and not self.json("list", "--status", "pending", "--limit", 1) and self.idle()

        until(settled, seconds)

    def check_logs(self):
        """P10. Tests put `sekrit` in what must not leak, and every chat starts with +1555."""
        logs = self.logs()
        assert not re.search(r".*(sekrit|\+1555|whsec_|[\x00-\x08\x0b-\x1f\x7f-\x9f]).*", logs)
        assert self.whasp.secret.removeprefix("whsec_") not in logs


class Serve(Receiver):
    """`whasp-inbox serve` in a folder of its own."""

    flags = ()

    def __init__(self, folder, agent, whasp):
        self.folder, self.whasp, self.process = folder, whasp, None
        self.wrapper, self.program, self.arguments, self.options = [], CLI, [], {}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/whasp/webhook"
        self.env = environment("http://127.0.0.1:1") | {"WHASP_API_URL": whasp.url, "WHASP_API_KEY": API_KEY}
        self.settings = QUICK | {
            "WHASP_WEBHOOK_SECRET": whasp.secret,
            "AGENT_URL": agent.url,
            "AGENT_TOKEN": AGENT_TOKEN,
        }
        self.log = folder / "serve.log"
        self.log.touch()

    def start(self):
        starts = self.logs().count("Listening on")
        with self.log.open("ab") as log:
            command = [
                *self.wrapper,
                self.program,
                "serve",
                "--listen",
                f"127.0.0.1:{self.port}",
                *self.arguments,
            ]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self.env | self.settings, stdout=log, stderr=log, **self.options
            )
        until(lambda: self.process.poll() is not None or self.logs().count("Listening on") > starts)
        assert self.process.poll() is None, self.logs()

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def crash(self):
        self.stop()
        self.start()

    def configure(self, **settings):
        self.settings |= settings
        self.crash()

    def use_example(self, name, **settings):
        self.program = TARGET / "debug/examples" / name
        self.configure(**settings)

    def sweep(self):
        """`serve` runs its own monitor."""

    def expire(self, days):
        """Brings every expiry forward by so many days, and waits until what is due has been removed."""
        self.stop()
        with closing(sqlite3.connect(self.folder / "inbox.db", isolation_level=None)) as db:
            for table in ("records", "documents"):
                db.execute(f"UPDATE {table} SET expires_at = expires_at - ?", (days * 86_400_000_000,))
            self.start()
            for table in ("records", "documents"):
                due = f"SELECT 1 FROM {table} WHERE expires_at <= {time.time_ns() // 1000}"
                until(lambda due=due: not db.execute(due).fetchall())

    def idle(self):
        return True

    def peak_mb(self):
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024
        )

    def logs(self):
        return self.log.read_text()

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.folder.glob("inbox.db*"))
