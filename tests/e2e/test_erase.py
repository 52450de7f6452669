"""`erase`: nothing is left, and nothing comes back."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from receivers import CHAT, message, until


def test_a_dead_event_with_no_chat_can_be_erased_by_its_id(inbox):
    assert inbox.post("sekrit, and not JSON", "evt_junk") == 204
    inbox.settle()
    assert "no event evt_other" in inbox.run("erase", "evt_junk", "evt_other", "--yes", check=False).stderr
    assert inbox.json("erase", "evt_junk", "--yes") == [{"events": 1}]
    status = inbox.status()
    assert (status["dead"], status["dead_letters"], b"sekrit" in inbox.stored_bytes()) == (0, 0, False)


def test_erasing_during_a_turn_leaves_nothing_and_a_redelivery_brings_nothing_back(inbox, agent, whasp):
    inbox.configure(BURST_WINDOW="1s")
    agent.usual = lambda _: (200, {"reply": "sekrit reply"})
    agent.script = [(200, {})]
    other = inbox.say("unrelated", "+15555550199")
    inbox.settle()
    events = [message("sekrit a"), message("sekrit b " * 20_000), message("sekrit sent", kind="message.sent")]
    for event in events:
        assert inbox.post(event) == 204
    inbox.settle()
    assert "--yes" in inbox.run("erase", "--chat", CHAT, check=False).stderr
    assert f"there is {CHAT}" in inbox.run("erase", "--chat", "1 555 555 0111", "--yes", check=False).stderr
    assert b"sekrit a" in inbox.stored_bytes()

    erased = []
    agent.script = [
        lambda _: inbox.post(events[-1]) and erased.extend(inbox.json("erase", "--chat", CHAT, "--yes"))
    ]
    events += [message("sekrit running"), message("sekrit waiting")]
    assert inbox.post(events[-2]) == 204
    until(lambda: erased)
    inbox.settle()
    for event in events:
        assert inbox.post(event) == 204
    inbox.settle()
    assert (erased, len(agent.calls), whasp.got[CHAT]) == ([{"events": 5}], 3, ["sekrit reply"])
    assert not re.search(rb"sekrit|15555550111", inbox.stored_bytes())
    rows = {row["id"]: (row["status"], row["chat"], row["erased"]) for row in inbox.json("list")}
    assert rows == {event["id"]: ("done", None, True) for event in events} | {
        other: ("done", "+15555550199", False)
    }
    inbox.say("hello again")
    inbox.settle()
    assert agent.turns[-1]["history"] == []


@pytest.mark.parametrize("from_format_1", [False, True])
def test_erase_leaves_no_trace_in_a_file_whose_pages_have_been_shuffled(serve, from_format_1):
    serve.configure(REPLY_LIMIT="off")
    for number in range(600):
        serve.say(
            f"{'sekrit' if number % 3 == 0 else 'other'} {'x' * (number % 300)}",
            CHAT if number % 3 == 0 else str(number % 7),
        )
    serve.settle()
    with closing(sqlite3.connect(serve.folder / "inbox.db", isolation_level=None)) as db:
        if from_format_1:
            db.execute("DELETE FROM notes WHERE name = 'zeroes_free_pages'")
            db.executescript("PRAGMA secure_delete = OFF; CREATE TABLE old (text)")
            db.execute("INSERT INTO old VALUES (?)", ("sekrit" * 100_000,))
            db.execute("DROP TABLE old")
        (schema,) = db.execute("PRAGMA schema_version").fetchone()
        with ThreadPoolExecutor() as pool:
            meanwhile = pool.submit(lambda: [serve.say("other", str(number % 7)) for number in range(200)])
            serve.run("erase", "--chat", CHAT, "--yes")
        serve.settle()
        was_rewritten = db.execute("PRAGMA schema_version").fetchone() != (schema,)
        assert (was_rewritten, db.execute("PRAGMA integrity_check").fetchall()) == (from_format_1, [("ok",)])
    assert not re.search(rb"sekrit|15555550111", serve.stored_bytes())
    assert serve.status()["done"] == 600 + len(meanwhile.result())


def test_erase_leaves_a_file_with_auto_vacuum_whole(serve):
    serve.converse("sekrit", *["x" * 60_000] * 2)
    for number in range(150):
        serve.say("x" * 60_000, str(number))
    serve.settle()
    serve.stop()
    with closing(sqlite3.connect(serve.folder / "inbox.db", isolation_level=None)) as db:
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        serve.run("erase", "--chat", CHAT, "--yes")
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert b"sekrit" not in serve.stored_bytes()
