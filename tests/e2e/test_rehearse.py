"""`rehearse` puts past turns to another agent, and sends and stores nothing."""

import re
import sqlite3
import threading
from contextlib import closing

import pytest

from mocks import Agent
from receivers import CHAT, chat
from stacks import Stack


@pytest.fixture
def understudy():
    agent = Agent()
    agent.usual = lambda call: (200, {"reply": f"new: {call.json['text']}"})
    return agent


def rehearse(inbox, agent, *args, **options):
    return inbox.json("rehearse", "--agent-url", agent.url, *args, **options)


def stored(inbox):
    if isinstance(inbox, Stack):
        return sorted(map(repr, inbox.items())), inbox.depth(inbox.queue)
    with closing(sqlite3.connect(inbox.folder / "inbox.db")) as db:
        return list(db.iterdump())


def test_each_turn_is_asked_as_it_was_and_nothing_is_sent_or_stored(inbox, agent, whasp, understudy):
    inbox.converse("sekrit a", "sekrit b")
    inbox.run("say", "--chat", CHAT, "--text", "sekrit, Ann here")
    inbox.settle()
    inbox.configure(BURST_WINDOW="2s")
    inbox.converse("sekrit c", "sekrit d")
    before = stored(inbox), len(whasp.calls), len(agent.calls)

    understudy.script = [(200, {"reply": "re: sekrit a"}), (200, {"handoff": True, "state": None})]
    rows = rehearse(inbox, understudy)
    assert understudy.turns == [turn | {"dry_run": True, "newer": []} for turn in agent.turns]
    assert len(understudy.turns[2]["history"]) == 5
    assert [(row["id"], row["old"]["reply"]) for row in rows] == [
        (turn["id"], [f"re: {turn['text']}"]) for turn in agent.turns
    ]
    assert [(row["new"]["outcome"], row["new"]["handoff"], row["changed"]) for row in rows[:3]] == [
        ("replied", False, False),
        ("silent", True, True),
        ("replied", False, True),
    ]
    assert (stored(inbox), len(whasp.calls), len(agent.calls)) == before


def test_the_agent_must_be_named_on_the_command_line(serve, agent):
    serve.converse("sekrit")
    refused = serve.run("rehearse", check=False, env={"AGENT_URL": agent.url})
    assert (refused.returncode, "--agent-url" in refused.stderr) == (2, True)
    serve.run("rehearse", "--agent-url", "", check=False, env={"AGENT_URL": agent.url})
    assert len(agent.calls) == 1


def test_a_chats_turns_go_in_order_with_the_rehearsals_own_state(inbox, agent, understudy):
    agent.usual = lambda _: (200, {"reply": "sekrit", "state": "sekrit live"})
    for name in (chat(0), chat(1)):
        inbox.converse("0", "1", "2", "3", chat=name)

    def remember(call):
        text = call.json["text"]
        return 200, {} if text == "1" else {"state": [*(call.json["state"] or []), text]}

    understudy.usual = remember
    rehearse(inbox, understudy, "--concurrency", 8)
    for name in (chat(0), chat(1)):
        asked = [(turn["text"], turn["state"]) for turn in understudy.turns if turn["chat"] == name]
        assert asked == [("0", None), ("1", ["0"]), ("2", ["0"]), ("3", ["0", "2"])]


def test_chats_are_asked_about_side_by_side(serve, understudy):
    ids = [serve.converse("sekrit", chat=chat(number))[0] for number in range(3)]
    together = threading.Barrier(3, timeout=30)
    understudy.usual = lambda _: (200, {"reply": str(together.wait())})
    rows = rehearse(serve, understudy)
    assert [(row["id"], row["new"]["error"]) for row in rows] == [(event_id, None) for event_id in ids]


def test_a_folded_turn_is_asked_only_within_the_next(inbox, agent, understudy):
    agent.script = [lambda _: inbox.say("sekrit b") and (200, {"reply": "sekrit dropped", "draft": True})]
    inbox.converse("sekrit a")
    rehearse(inbox, understudy)
    assert understudy.texts == ["sekrit a\nsekrit b"]
    assert understudy.turns == [agent.turns[1] | {"dry_run": True}]


def test_since_and_chat_choose_the_turns_and_an_erased_one_is_left_out(serve, understudy):
    ids = [serve.converse("sekrit", chat=chat(number % 2))[0] for number in range(4)]
    serve.run("erase", ids[3], "--yes")

    def chosen(*args):
        return [ids.index(row["id"]) for row in rehearse(serve, understudy, *args)]

    assert (chosen(), chosen("--chat", chat(0))) == ([0, 1, 2], [0, 2])
    assert chosen("--since", serve.show(ids[1])["received_at"]) == [1, 2]
    assert "earlier --since" in serve.run("rehearse", "--agent-url", understudy.url, "--since", "0s").stderr


def test_a_failure_is_shown_and_not_retried_and_only_all_failing_fails_the_command(serve, agent, understudy):
    agent.script = [(200, {"reply": ["x"] * 33})]
    serve.converse("dead", "b", "c")
    understudy.script = [None, (500, b"broken"), (200, b"OK")]
    rows = rehearse(serve, understudy)
    assert [(row["old"]["outcome"], row["new"]["outcome"]) for row in rows] == [
        ("dead", "replied"),
        ("replied", "failed"),
        ("replied", "failed"),
    ]
    assert "HTTP 500" in rows[1]["new"]["error"] and len(understudy.calls) == 3
    down = Agent(listening=False)
    failed = serve.run("rehearse", "--agent-url", down.url, check=False)
    assert "unreachable" in failed.stdout and "failed every turn" in failed.stderr


def test_old_and_new_stand_side_by_side_with_no_control_character(serve, understudy):
    nasty = "\x1b]0;title\x07\x9b2J\r\u202e\x7f"
    serve.converse("hello")
    serve.converse(nasty, nasty, chat=nasty)
    understudy.script = [None, None, (500, nasty.encode())]
    for flags in (["--json"], []):
        done = serve.run(
            "rehearse", "--agent-url", understudy.url, "--concurrency", 1, *flags, text=False, input=b""
        )
        printed = (done.stdout + done.stderr).decode()
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", printed)
        understudy.script = [None, None, (500, nasty.encode())]
    assert re.search("re: hello .* new: hello", printed)
    assert "Rehearsed 3 turns: 3 changed, of which 1 failed" in printed
