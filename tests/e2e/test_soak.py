"""The real `serve`, killed again and again under load. `make soak` runs it at full size."""

import http.client
import json
import os
import random
import sqlite3
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from mocks import signed
from receivers import message, until

EVENTS, KILLS = int(os.environ.get("SOAK_EVENTS", 5000)), int(os.environ.get("SOAK_KILLS", 10))
SENDERS, CHATS_EACH = 16, 40


def has_worn_turn(serve):
    """A turn that kills keep cutting short must get to finish, since six would make it dead."""
    worn = """SELECT 1 FROM documents WHERE key GLOB 'chat#*' AND detail GLOB '*"used":[3-6]*'"""
    with closing(sqlite3.connect(serve.folder / "inbox.db")) as db:
        return db.execute(worn).fetchall()


def test_nothing_is_lost_doubled_or_reordered(unstarted, agent, whasp):
    serve, acknowledged, repeats = unstarted, defaultdict(list), []
    serve.configure(BURST_WINDOW="20ms", BURST_MAX_WAIT="100ms", REPLY_LIMIT="off")
    agent.usual = lambda call: (
        200,
        {"reply": [call.json["text"], f"{call.json['id']} attempt {call.json['attempt']}"]},
    )
    stop = threading.Event()

    def sender(number):
        # Each chat has one sender, which waits for the 204, so the right order is known.
        connection, chance, sent = (
            http.client.HTTPConnection("127.0.0.1", serve.port, timeout=30),
            random.Random(number),
            [],
        )

        def deliver(event):
            body = json.dumps(event)
            for _ in range(2000):
                try:
                    connection.request(
                        "POST", "/whasp/webhook", body.encode(), signed(whasp.secret, event["id"], body)
                    )
                    response = connection.getresponse()
                    assert (response.status, response.read()) == (204, b"")
                    return
                except (OSError, http.client.HTTPException):
                    connection.close()
                    assert not stop.wait(0.02)
            raise AssertionError("serve never came back")

        for index in range(number, EVENTS, SENDERS):
            chat = f"+1555{number}-{chance.randrange(CHATS_EACH)}"
            sent.append(message(str(index), chat))
            deliver(sent[-1])
            acknowledged[chat].append(str(index))
            if len(sent) % 5 == 0:
                deliver(chance.choice(sent))
                repeats.append(index)

    with ThreadPoolExecutor(SENDERS) as pool:
        senders = [pool.submit(sender, number) for number in range(SENDERS)]
        try:
            for kill in range(1, KILLS + 1):
                until(lambda kill=kill: len(repeats) * 5 >= EVENTS * kill // (KILLS + 1))
                sent = len(whasp.calls)
                until(lambda sent=sent: len(whasp.calls) > sent + 200 or not serve.status()["pending"])
                until(lambda: not has_worn_turn(serve))
                time.sleep(random.random() / 50)
                serve.crash()
            for done in senders:
                done.result()
        finally:
            stop.set()
    serve.settle(seconds=900)

    status = serve.status()
    assert (status["done"], status["dead"]) == (EVENTS, 0)
    for chat, texts in acknowledged.items():
        assert "\n".join(whasp.got[chat][::2]).split() == texts
        assert all(" attempt " in text for text in whasp.got[chat][1::2]) and len(whasp.got[chat]) % 2 == 0
    turns = Counter(turn["id"] for turn in agent.turns)
    assert len(whasp.keys) == 2 * len(turns)
    print(
        f"\n{EVENTS} events, {len(repeats)} repeated, {KILLS} kills: {len(turns)} turns, "
        f"{len(agent.calls) - len(turns)} asked again, "
        f"{len(whasp.calls) - len(whasp.keys)} sends stopped by their key"
    )
