"""A turn that is erased, or a row that is damaged, takes nothing else with it."""

import re
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest

from receivers import CHAT, until
from stacks import Stack

OTHER, THIRD = "+15555550122", "+15555550133"
# Too many parts, which makes a turn dead at once.
FATAL = (200, {"reply": ["x"] * 33})
CUT_OFF = '{"sekrit rubble": '


def damage(inbox, kind, name):
    """Spoils the `detail` of one event, turn or chat."""
    key = f"{kind}#{name}"
    if isinstance(inbox, Stack):
        inbox.dynamodb.update_item(
            TableName=inbox.table,
            Key={"pk": {"S": key}},
            UpdateExpression="SET #detail = :detail",
            ConditionExpression="attribute_exists(pk)",
            ExpressionAttributeNames={"#detail": "detail"},
            ExpressionAttributeValues={":detail": {"S": CUT_OFF}},
        )
        return
    with closing(sqlite3.connect(inbox.folder / "inbox.db", isolation_level=None)) as db:
        if kind == "event":
            changed = db.execute("UPDATE records SET detail = ? WHERE id = ?", (CUT_OFF, name))
        else:
            changed = db.execute("UPDATE documents SET detail = ? WHERE key = ?", (CUT_OFF, key))
        assert changed.rowcount == 1


def recover(inbox):
    """What goes through all pending work: a sweep on AWS, and a restart of `serve`."""
    inbox.sweep() if isinstance(inbox, Stack) else inbox.crash()


@contextmanager
def running_turn(inbox, agent):
    """Gives the id of a turn that the agent answers when the block ends."""
    release, earlier = threading.Event(), len(agent.calls)
    agent.script = [lambda _: release.wait(30) and None]
    event_id = inbox.say("sekrit running")
    until(lambda: len(agent.calls) > earlier)
    try:
        yield event_id
    finally:
        release.set()


def in_turn(inbox, *texts):
    ids = []
    for text in texts:
        ids.append(inbox.say(text))
        inbox.settle()
    return ids


def texts(entries):
    return [entry["text"] for entry in entries]


def test_erasing_a_turn_keeps_the_history_on_both_sides_of_it(inbox, agent):
    _, middle, _, latest = in_turn(inbox, "sekrit a", "sekrit gone 1", "sekrit b", "sekrit gone 2")
    assert inbox.json("erase", middle, latest, "--yes") == [{"events": 2}]
    assert b"sekrit gone" not in inbox.stored_bytes()
    in_turn(inbox, "sekrit c")
    kept = ["sekrit a", "re: sekrit a", "sekrit b", "re: sekrit b"]
    assert texts(agent.turns[-1]["history"]) == kept
    assert texts(inbox.json("chat", CHAT)) == [*kept, "sekrit c", "re: sekrit c"]


def test_an_erased_number_and_reply_stay_gone_when_whasp_reports_on_the_reply(inbox, agent, whasp):
    def traces():
        return re.findall(rb"sekrit|155555501\d\d", inbox.stored_bytes())

    (only_turn,) = in_turn(inbox, "sekrit")
    inbox.say("sekrit", OTHER)
    inbox.settle()
    inbox.run("erase", "--chat", OTHER, "--yes")
    inbox.run("erase", only_turn, "--yes")
    assert traces() == []

    for chat, sent in zip((CHAT, OTHER), whasp.keys.values(), strict=True):
        inbox.say("re: sekrit", chat, kind="message.sent", id=sent["id"])
        inbox.say("re: sekrit", chat, kind="message.failed", id=sent["id"], error="undeliverable")
    inbox.settle()
    assert {(row["chat"], row["erased"]) for row in inbox.json("list")} == {(None, True)}
    until(lambda: not traces(), seconds=30)
    in_turn(inbox, "sekrit hello again")
    assert agent.turns[-1]["history"] == []


def test_erasing_a_turn_that_is_backing_off_wakes_its_chat(inbox, agent, whasp):
    # Longer than this test waits, yet short enough for the stack's queue to drain if it fails.
    inbox.configure(RETRY_BASE="60s")
    agent.script = [(500, b"")]
    failing = inbox.say("sekrit failing")
    until(lambda: inbox.show(failing)["retry_at"])
    inbox.say("sekrit waiting")
    inbox.run("erase", failing, "--yes")
    assert until(lambda: whasp.got[CHAT], seconds=30) == ["re: sekrit waiting"]
    assert (agent.texts, agent.turns[-1]["history"]) == (["sekrit failing", "sekrit waiting"], [])


def test_a_damaged_waiting_event_alone_is_dead_named_and_erasable(inbox, agent, whasp):
    with running_turn(inbox, agent):
        damaged = inbox.say("sekrit rubble")
        inbox.say("sekrit behind")
        damage(inbox, "event", damaged)
        recover(inbox)
    inbox.settle()
    assert whasp.got == {CHAT: ["re: sekrit running", "re: sekrit behind"]}
    (row,) = inbox.json("list", "--status", "dead")
    assert row["id"] == damaged and "damaged" in row["error"]
    assert any(damaged in line and "damaged" in line for line in inbox.logs().split("\n"))
    assert (inbox.show(damaged)["status"], inbox.status()["dead"]) == ("dead", 1)

    assert inbox.json("erase", damaged, "--yes") == [{"events": 1}]
    assert (inbox.status()["dead"], b"rubble" in inbox.stored_bytes()) == (0, False)


def test_damaged_finished_rows_stop_no_command_and_cut_off_no_history(inbox, agent, whasp):
    _, done, _ = in_turn(inbox, "sekrit a", "sekrit rubble", "sekrit b")
    agent.script = [FATAL] * 3
    dead, dead_turn, sound = (inbox.say("sekrit", chat) for chat in (OTHER, THIRD, "+15555550144"))
    inbox.settle()
    for kind, name in [("event", done), ("event", dead), ("turn", dead_turn)]:
        damage(inbox, kind, name)
    recover(inbox)

    rows = {row["id"]: row for row in inbox.json("list")}
    assert len(rows) == 6 and all(rows[it]["status"] == "dead" for it in (done, dead))
    assert {it for it, row in rows.items() if "damaged" in (row["error"] or "")} - {dead_turn} == {done, dead}
    assert sound in {row["id"] for row in inbox.json("list", "--unanswered")}
    inbox.run("retry", "--all")
    inbox.settle()
    assert inbox.show(sound)["outcome"] == "replied"

    in_turn(inbox, "sekrit c")
    for entries in (agent.turns[-1]["history"], inbox.json("chat", CHAT)):
        assert {"sekrit a", "re: sekrit a", "sekrit b", "re: sekrit b"} <= set(texts(entries))
    inbox.run("erase", done, dead, dead_turn, "--yes")
    assert (inbox.status()["dead"], b"rubble" in inbox.stored_bytes()) == (0, False)


@pytest.mark.parametrize("kind", ["turn", "chat"])
def test_a_damaged_turn_or_chat_blocks_nothing_and_is_erasable(inbox, agent, whasp, kind):
    with running_turn(inbox, agent) as running:
        inbox.say("sekrit behind")
        # The chat holds its running turn.
        damage(inbox, "chat", CHAT)
        recover(inbox)
    inbox.settle()
    # The turn that was running is answered once, or is seen to be dead.
    replies = ["re: sekrit running"] if inbox.show(running)["status"] == "done" else []
    assert whasp.got[CHAT] == [*replies, "re: sekrit behind"]

    # And again while the chat is at rest.
    damage(inbox, kind, inbox.json("list")[0]["turn"] if kind == "turn" else CHAT)
    recover(inbox)
    in_turn(inbox, "sekrit later")
    assert whasp.got[CHAT] == [*replies, "re: sekrit behind", "re: sekrit later"]
    inbox.run("erase", "--chat", CHAT, "--yes")
    assert not re.search(rb"sekrit|15555550111", inbox.stored_bytes())


def test_a_damaged_message_from_the_middle_of_a_burst_is_erased_with_its_turn(inbox):
    inbox.configure(BURST_WINDOW="2s")
    _, second = inbox.say("sekrit first"), inbox.say("sekrit second")
    inbox.settle()
    damage(inbox, "event", second)
    assert inbox.json("erase", second, "--yes") == [{"events": 2}]
    assert not re.search(rb"sekrit|15555550111", inbox.stored_bytes())


def test_a_long_turn_is_stored_deflated_and_is_left_out_of_history_if_that_is_cut_off(stack, agent):
    long = "sekrit " * 200 + "end"
    _, cut = in_turn(stack, long, "sekrit lost " * 200)
    key = {"pk": {"S": f"turn#{cut}"}}
    item = stack.dynamodb.get_item(TableName=stack.table, Key=key)["Item"]
    assert "detail" not in item and len(item["body"]["B"]) < 900
    stack.dynamodb.put_item(TableName=stack.table, Item=item | {"body": {"B": item["body"]["B"][:100]}})
    # Until the chat changes, the worker recalls the turn as it wrote it.
    for command in ("pause", "resume"):
        stack.run(command, "--chat", CHAT)
    in_turn(stack, "sekrit next")
    assert texts(agent.turns[-1]["history"]) == [long, f"re: {long}"]
