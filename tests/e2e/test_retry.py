"""P7: dead is visible and reversible."""

import re
from collections import defaultdict

import pytest

from mocks import HANG_UP
from receivers import CHAT, until


def kill(inbox, agent, *texts):
    """Makes a dead turn of each text, quickly."""
    agent.script = [(200, {"reply": ["x"] * 33})] * len(texts)
    ids = [inbox.say(text) for text in texts]
    inbox.settle()
    agent.calls.clear()
    return ids


@pytest.mark.long
def test_an_outage_is_visible_and_one_retry_recovers_it_in_order(inbox, agent, whasp):
    inbox.configure(RETRY_FOR="0s")
    working, agent.usual = agent.usual, lambda _: (503, b"sekrit overloaded")
    sent = defaultdict(list)
    for number in range(200):
        chat = f"+1555555{number % 50:04}"
        sent[chat].append(f"re: {number}")
        inbox.say(str(number), chat)
    until(lambda: len(agent.calls) == 1200, seconds=900)
    inbox.settle()
    cause = "agent error: HTTP 503 Service Unavailable sekrit overloaded"
    status = inbox.status()
    assert (status["dead"], status["dead_letters"], status["causes"][0]["error"]) == (200, 200, cause)
    assert [(row["attempts"], row["error"]) for row in inbox.json("list", "--status", "dead")] == [
        (6, cause)
    ] * 200
    assert all(cause in inbox.run(command).stdout for command in ("status", "list"))

    agent.usual = working
    assert inbox.json("retry", "--all") == [{"turns": 200, "events": 200}]
    assert inbox.json("retry", "--all") == [{"turns": 0, "events": 0}]
    inbox.settle()
    assert (whasp.got, len(agent.calls), len(whasp.calls)) == (sent, 1400, 200)
    status = inbox.status()
    assert (status["done"], status["dead"], status["dead_letters"]) == (200, 0, 0)


def test_named_turns_are_retried_in_their_order_and_others_are_left(inbox, agent):
    first, second, third = kill(inbox, agent, "1", "2", "3")
    assert "no event evt_none" in inbox.run("retry", first, "evt_none", check=False).stderr
    assert inbox.json("retry", "--chat", "another") == [{"turns": 0, "events": 0}]
    inbox.run("retry", third, second, third)
    inbox.settle()
    assert "left alone" in inbox.run("retry", second).stderr
    assert (agent.texts, inbox.status()["dead_letters"]) == (["2", "3"], 1)
    assert [entry["text"] for entry in agent.turns[1]["history"]] == ["1", "2", "re: 2"]
    assert f"{first} was left alone: it is overtaken" in inbox.run("retry", "--chat", CHAT).stderr
    inbox.run("retry", first)
    inbox.settle()
    assert re.search(
        r"Earlier attempt .* reply too long.*\nAttempt 1 .* succeeded\nReply 1 .* sent\n +re: 1",
        inbox.run("show", first).stdout,
    )


def test_rerun_asks_afresh_for_a_turn_that_has_sent_nothing(inbox, agent, whasp):
    agent.script, whasp.script = [(200, {}), (200, {"reply": "refused"})], [(400, {})]
    silent, refused = inbox.say("silent"), inbox.say("refused")
    inbox.settle()
    inbox.run("retry", silent, refused, "--rerun")
    inbox.settle()
    assert whasp.got[CHAT] == ["re: silent", "re: refused"]


def test_rerun_is_refused_while_a_send_is_unconfirmed(inbox, agent, whasp):
    whasp.script = [lambda call: whasp.usual(call) and HANG_UP, (403, {}), (422, {})]
    event_id = inbox.say("sekrit")
    inbox.settle()
    assert "perhaps sent" in inbox.run("show", event_id).stdout
    assert "or may have" in inbox.run("retry", event_id, "--rerun", check=False).stderr
    inbox.run("retry", event_id)
    inbox.settle()
    assert (whasp.got[CHAT], len(agent.calls), inbox.show(event_id)["status"]) == (["re: sekrit"], 1, "done")


def test_the_consoles_redrive_gives_six_fresh_attempts(stack, agent):
    (event_id,) = kill(stack, agent, "sekrit")
    agent.script = [(500, b"")] * 5
    # ministack has no StartMessageMoveTask, so the ticket is moved as that would move it.
    (letter,) = stack.receive(stack.dead_letters)
    stack.delete(stack.dead_letters, [letter])
    stack.enqueue(stack.queue, letter["Body"], letter["Attributes"]["MessageGroupId"])
    stack.settle()
    assert ([turn["attempt"] for turn in agent.turns], stack.show(event_id)["status"]) == (
        [1, 2, 3, 4, 5, 6],
        "done",
    )
