"""An HTTP agent that remembers a name, asks before it books a table, and then books it once.

python3 examples/agent.py
whasp-inbox serve --agent-url http://127.0.0.1:8000 --print-replies
"""

import hmac
import json
import os
import re
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

NAME = re.compile(r"\bmy name is (\w{1,40})", re.IGNORECASE)
DAY = re.compile(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b", re.IGNORECASE)
YES = re.compile(r"(?:\W*yes(?:\W+please)?)+\W*", re.IGNORECASE)


def answer(turn: dict[str, Any]) -> dict[str, Any]:
    text, state = turn["text"], turn["state"] or {}
    if names := NAME.findall(text):
        state["name"] = names[-1]
    name = f", {state['name']}" if "name" in state else ""

    # `retry --rerun` brings back the turn that booked, with the state that it stored.
    if YES.fullmatch(text) and "day" in state and state.setdefault("booked_in", turn["id"]) == turn["id"]:
        number = 0 if turn["dry_run"] else book(turn["id"], turn["chat"], state["day"])
        # No draft: if this were dropped, the customer would not hear of the booking.
        return {
            "reply": f"Your table for {state['day']} is booked{name}, as number {number}.",
            "state": state,
        }

    # Anything but a plain yes withdraws the offer.
    state.pop("day", None)
    state.pop("booked_in", None)
    if days := DAY.findall(text):
        state["day"] = days[-1].capitalize()
        reply = f"Shall I book a table for {state['day']}{name}? Say yes to confirm."
    else:
        reply = f"Hello{name}. Which day would you like a table for?"
    return {"reply": reply, "state": state, "draft": True}


def book(turn_id: str, chat: str, day: str) -> int:
    with closing(sqlite3.connect("bookings.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE IF NOT EXISTS bookings (turn TEXT UNIQUE, chat TEXT, day TEXT)")
        # A turn's id is the same on every attempt and replay, so it makes the booking idempotent.
        db.execute("INSERT OR IGNORE INTO bookings VALUES (?, ?, ?)", (turn_id, chat, day))
        return int(db.execute("SELECT rowid FROM bookings WHERE turn = ?", (turn_id,)).fetchone()[0])


class Agent(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        token = os.environ.get("AGENT_TOKEN")
        given = self.headers.get("Authorization", "")
        if token and not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
            self.send_error(401)
            return
        turn = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(answer(turn)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8000"))), Agent).serve_forever()
