"""What an agent stores for a chat."""

import re
import sqlite3
from contextlib import closing

import pytest

from mocks import HANG_UP
from receivers import CHAT, chat, until


def states(agent):
    return [turn["state"] for turn in agent.turns]


def test_state_is_kept_for_its_chat_until_it_is_replaced_or_cleared(inbox, agent):
    # With its quotes, the last is 16 KiB exactly.
    name, largest = {"name": "sekrit Zoë", "visits": [1, 2.5, None]}, "x" * (16 * 1024 - 2)
    answers = [{"reply": "a", "state": name}, {"reply": "b"}, {}, {"state": False}, {"state": largest}]
    agent.script = [(200, answer) for answer in [*answers, {"state": None}]]
    inbox.converse("sekrit 0", "sekrit 1")
    inbox.converse("sekrit elsewhere", chat=chat(0))
    assert "sekrit Zoë" in inbox.run("chat", CHAT).stdout
    inbox.converse("sekrit 2", "sekrit 3", "sekrit 4", "sekrit 5")
    assert states(agent) == [None, name, None, name, False, largest, None]


def test_a_crash_keeps_both_the_answer_and_its_state_or_neither(inbox, agent, whasp):
    agent.script = [
        (200, {"state": "sekrit old"}),
        lambda _: inbox.crash() or (200, {"reply": "sekrit lost", "state": "sekrit lost"}),
        (200, {"reply": "sekrit kept", "state": "sekrit kept"}),
    ]
    whasp.script = [lambda _: inbox.crash() or HANG_UP]
    inbox.converse("sekrit a")
    inbox.say("sekrit b")
    until(lambda: whasp.got[CHAT])
    inbox.converse("sekrit c")
    assert states(agent) == [None, "sekrit old", "sekrit old", "sekrit kept"]
    assert whasp.got == {CHAT: ["sekrit kept", "re: sekrit c"]}


@pytest.mark.long
def test_a_file_that_refuses_the_state_does_not_take_the_answer(serve, agent, whasp):
    # The write is tried for as long as an attempt may last.
    serve.configure(HANDLER_TIMEOUT="2s")
    agent.usual = lambda _: (200, {"reply": "sekrit-answer", "state": "sekrit-state"})
    with closing(sqlite3.connect(serve.folder / "inbox.db", isolation_level=None)) as db:
        db.execute(
            "CREATE TRIGGER refuse BEFORE INSERT ON documents WHEN new.detail LIKE '%sekrit-state%'"
            " BEGIN SELECT RAISE(ABORT, 'no room for it'); END"
        )
        event_id = serve.say("sekrit")
        until(lambda: "no room for it" in serve.logs())
        assert (serve.show(event_id)["reply"], whasp.calls) == ([], [])
        db.execute("DROP TRIGGER refuse")
    serve.crash()
    serve.converse("sekrit again")
    assert (whasp.got[CHAT], states(agent)[-1]) == (["sekrit-answer"] * 2, "sekrit-state")


def test_one_transaction_stores_the_state_and_the_answer(stack, proxy, agent, whasp):
    def refuse_once(call):
        if b"sekrit-state" in call.raw:
            proxy.faults.clear()
            return 400, {
                "__type": "TransactionCanceledException",
                "CancellationReasons": [{"Code": "TransactionConflict"}],
            }

    proxy.faults["TransactWriteItems"] = refuse_once
    agent.script = [(200, {"reply": "sekrit-answer", "state": "sekrit-state"})]
    stack.converse("sekrit")
    writes = [call for call in proxy.calls if re.search(b"sekrit-(answer|state)", call.raw)]
    assert [
        (proxy.operation(call), b"sekrit-answer" in call.raw, b"sekrit-state" in call.raw)
        for call in writes[:2]
    ] == [("TransactWriteItems", True, True)] * 2
    stack.converse("sekrit again")
    assert (whasp.got[CHAT][0], states(agent)) == ("sekrit-answer", [None, "sekrit-state"])


def test_state_outlives_retention_and_goes_after_state_retention(inbox, agent):
    agent.script = [(200, {"reply": "sekrit", "state": "sekrit name"})]
    inbox.converse("sekrit a")
    inbox.expire(days=89)
    assert inbox.json("list") == []
    inbox.converse("sekrit b")
    assert (agent.turns[-1]["state"], agent.turns[-1]["history"]) == ("sekrit name", [])
    inbox.expire(days=92)
    inbox.converse("sekrit c")
    assert agent.turns[-1]["state"] is None


def test_each_turn_puts_off_the_end_of_the_state(inbox, agent):
    inbox.configure(STATE_RETENTION="10d")
    agent.script = [(200, {"state": "sekrit name"})]
    inbox.converse("sekrit a")
    inbox.configure(STATE_RETENTION="20d")
    inbox.converse("sekrit b")
    inbox.expire(days=15)
    inbox.configure(STATE_RETENTION="1s")
    inbox.converse("sekrit c")
    # Nothing has removed it yet, and it is gone all the same.
    until(lambda: "sekrit name" not in inbox.run("chat", CHAT).stdout)
    inbox.converse("sekrit d")
    assert states(agent) == [None, "sekrit name", "sekrit name", None]


def test_erase_removes_the_state_and_the_pause(inbox, agent, whasp):
    agent.script = [(200, {"state": "other"}), (200, {"state": "sekrit name", "handoff": True})]
    inbox.converse("unrelated", chat=chat(0))
    inbox.converse("sekrit")
    assert b"sekrit name" in inbox.stored_bytes()
    inbox.run("erase", "--chat", CHAT, "--yes")
    assert not re.search(rb"sekrit|15555550111", inbox.stored_bytes())
    assert inbox.status()["waiting_for_person"] == 0
    inbox.converse("hello again")
    inbox.converse("unrelated", chat=chat(0))
    assert (states(agent)[2:], whasp.got[CHAT]) == ([None, "other"], ["re: hello again"])


def test_erase_finds_a_state_whose_messages_have_expired(inbox, agent):
    agent.script = [(200, {"state": "sekrit name"})]
    inbox.converse("sekrit")
    inbox.expire(days=30)
    assert b"sekrit name" in inbox.stored_bytes()
    inbox.run("erase", "--chat", CHAT, "--yes")
    assert not re.search(rb"sekrit|15555550111", inbox.stored_bytes())
