"""P9: one answer per burst, with history, sent once."""

import threading
import time
from email.utils import formatdate

import pytest

from mocks import AGENT_TOKEN, HANG_UP
from receivers import CHAT, message, until
from stacks import Stack


def history(turn):
    return [(entry["role"], entry["text"]) for entry in turn["history"]]


def test_a_burst_out_of_order_is_one_sorted_turn_with_one_reply(inbox, agent, whasp):
    inbox.configure(BURST_WINDOW="2s")
    first, second, photo, third = (
        message("sekrit 1"),
        message("sekrit 2"),
        message(None, media={"url": "x"}),
        message("sekrit 3"),
    )
    between = message("between", kind="message.sent")
    for event in (second, between, third, photo, first):
        assert inbox.post(event) == 204
    inbox.settle()
    text = "sekrit 1\nsekrit 2\nsekrit 3"
    events = [first, second, photo, third]
    assert [entry["text"] for entry in agent.turns[0]["newer"]] == ["between"]
    assert [turn | {"newer": []} for turn in agent.turns] == [
        {
            "id": second["id"],
            "type": "message.received",
            "chat": CHAT,
            "attempt": 1,
            "text": text,
            "events": events,
            "history": [],
            "newer": [],
            "replay": False,
            "state": None,
            "dry_run": False,
        }
    ]
    assert agent.calls[0].headers["authorization"] == f"Bearer {AGENT_TOKEN}"
    (key,) = whasp.keys
    assert whasp.got == {CHAT: [f"re: {text}"]} and key.startswith(
        f"reply-{second['data']['message']['id']}-"
    )
    assert inbox.show(third["id"])["reply"][0]["text"] == f"re: {text}"


def test_a_chat_that_never_goes_quiet_is_answered_at_the_max_wait(inbox, agent):
    inbox.configure(BURST_WINDOW="2s", BURST_MAX_WAIT="4s")
    started, sent = time.monotonic(), 0
    while not agent.calls:
        assert sent < 19, "only a full burst would end this"
        inbox.say(str(sent))
        sent += 1
        time.sleep(0.5)
    assert agent.calls[0].at - started >= 4
    inbox.settle()
    assert "\n".join(agent.texts).split() == [str(number) for number in range(sent)]


def test_forty_five_waiting_messages_are_three_turns(inbox, agent):
    inbox.configure(BURST_WINDOW="1s", HANDLER_TIMEOUT="30s")
    release = threading.Event()
    agent.script = [lambda _: release.wait(30) and None]
    inbox.say("first")
    until(lambda: agent.calls)
    for number in range(45):
        inbox.say(str(number))
    release.set()
    inbox.settle()
    assert [text.split() for text in agent.texts[1:]] == [
        [str(n) for n in range(start, min(start + 20, 45))] for start in (0, 20, 40)
    ]


@pytest.mark.parametrize("first_answer", [None, (500, b"")], ids=["running", "retrying"])
def test_a_message_during_a_turn_gets_its_own_with_the_earlier_reply(
    inbox, proxy, agent, whasp, first_answer
):
    inbox.configure(BURST_WINDOW="1s", RETRY_BASE="1s")
    agent.script = [lambda _: inbox.say("second") and first_answer]
    inbox.say("first")
    until(lambda: "second" in agent.texts)
    # From here on the index shows nothing at all.
    proxy.faults["Query"] = lambda _: (200, {"Items": []})
    inbox.say("third")
    inbox.settle()
    assert agent.texts == ["first"] * (2 if first_answer else 1) + ["second", "third"]
    said = [pair for text in ("first", "second") for pair in (("user", text), ("assistant", f"re: {text}"))]
    assert [history(turn) for turn in agent.turns[-3:]] == [[], said[:2], said]


def test_a_message_that_arrives_just_as_a_turn_ends_needs_no_other(inbox, agent, whasp):
    inbox.configure(REPLY_LIMIT="off")
    rounds = 10 if isinstance(inbox, Stack) else 200
    whasp.script = [
        lambda _, n=n: threading.Timer(n % 10 / 2000, inbox.say, [str(n)]).start() for n in range(1, rounds)
    ]
    inbox.say("0")
    until(lambda: len(whasp.got[CHAT]) == rounds)
    assert agent.texts == [str(n) for n in range(rounds)]


@pytest.mark.parametrize("part", [0, 1, 2])
@pytest.mark.parametrize("fault", ["crash before send", "crash after send", "lost response"])
def test_each_part_arrives_once_and_a_stored_answer_is_not_asked_for_again(inbox, agent, whasp, part, fault):
    def strike(call):
        if fault != "crash before send":
            whasp.usual(call)
        if fault != "lost response":
            inbox.crash()
        return HANG_UP

    agent.usual = lambda call: (200, {"reply": [f"{word} {call.json['attempt']}" for word in "abc"]})
    whasp.script = [None] * part + [strike]
    inbox.say("sekrit", id="msg_1")
    until(lambda: len(whasp.calls) == 4)
    inbox.settle()
    assert (whasp.got[CHAT], len(agent.calls), len(whasp.calls)) == (["a 1", "b 1", "c 1"], 1, 4)
    assert [key[:12] for key in whasp.keys] == ["reply-msg_1-"] * 3


def test_a_crash_before_the_answer_is_stored_asks_again_under_the_same_id(inbox, agent, whasp):
    agent.script = [lambda _: inbox.crash() or (200, {"reply": "never stored"})]
    event_id = inbox.say("sekrit")
    until(lambda: whasp.got[CHAT])
    assert [(turn["id"], turn["attempt"]) for turn in agent.turns] == [(event_id, 1), (event_id, 2)]
    assert whasp.got[CHAT] == ["re: sekrit"]


def test_a_replay_sends_only_the_parts_that_are_left(inbox, agent, whasp):
    long = " ".join(["word 😀"] * 600)
    agent.script = [(200, {"reply": ["a", long]})]
    whasp.script = [None, None, (422, {"error": "sekrit"})]
    event_id = inbox.say("sekrit")
    inbox.settle()
    assert (inbox.show(event_id)["status"], inbox.show(event_id)["attempts"]) == ("dead", 1)
    assert "already sent" in inbox.run("retry", event_id, "--rerun", check=False).stderr
    inbox.run("retry", event_id)
    inbox.settle()
    assert (" ".join(whasp.got[CHAT]), len(whasp.got[CHAT]), len(whasp.calls), len(agent.calls)) == (
        f"a {long}",
        3,
        4,
        1,
    )


@pytest.mark.parametrize(
    ("answers", "attempts"),
    [
        ([(409, {})] * 2, 1),
        ([(409, {})] * 3, 2),
        ([(401, {}), (403, {}), (408, {}), (500, {}), (200, b"<html>sekrit")], 6),
    ],
    ids=["two conflicts", "three conflicts", "not final"],
)
def test_a_failed_send_is_retried_without_the_agent(inbox, agent, whasp, answers, attempts):
    whasp.script = list(answers)
    event_id = inbox.say("sekrit")
    inbox.settle()
    assert (inbox.show(event_id)["attempts"], len(agent.calls), whasp.got[CHAT]) == (
        attempts,
        1,
        ["re: sekrit"],
    )


def test_retry_after_is_obeyed_from_the_agent_and_from_whasp(inbox, agent, whasp):
    agent.script = [lambda _: (429, b"", {"retry-after": formatdate(time.time() + 4, usegmt=True)})]
    whasp.script = [(429, {}, {"retry-after": 3})]
    inbox.say("sekrit")
    inbox.settle()
    assert all(mock.calls[1].at - mock.calls[0].at >= 2.9 for mock in (agent, whasp))


def test_a_short_throttle_is_waited_out_inside_the_attempt(inbox, agent, whasp):
    parts = [f"part {number}" for number in range(8)]
    agent.script = [(200, {"reply": parts})]
    whasp.script = [None, (429, {})] + [None, (429, {}, {"retry-after-ms": 50})] * 6
    event_id = inbox.say("sekrit")
    inbox.settle()
    assert (whasp.got[CHAT], inbox.show(event_id)["attempts"]) == (parts, 1)


def test_feeds_are_never_answered(inbox, agent, whasp):
    inbox.configure(AGENT_EVENTS="*")
    for chat in ("status@broadcast", "1700000000@broadcast", "120363000000000000@newsletter"):
        inbox.say("sekrit", chat)
    inbox.settle()
    assert (inbox.status()["done"], len(agent.calls), whasp.calls) == (3, 3, [])


def test_only_a_reply_to_a_message_is_ever_sent(inbox, agent, whasp):
    inbox.configure(AGENT_EVENTS="message.sent, reaction.received")
    silent = [
        b"Workflow was started",
        b"",
        b'"text"',
        {"message": "x"},
        {"reply": None},
        {"reply": 1},
        {"reply": " \n"},
    ]
    silent += [{"reply": ["a", 1]}, [{"reply": "a"}, {"reply": "b"}], [["a"]], {"reply": True}]
    agent.script = [(200, body) for body in [*silent, [{"reply": "n8n"}], b'{"reply": "half \\ud83d"}']]
    for _ in list(agent.script):
        inbox.say("sekrit", id=None)
    for kind in ("message.sent", "reaction.received", "message.failed"):
        inbox.say("sekrit", kind=kind)
    inbox.settle()
    assert [turn["type"] for turn in agent.turns[-2:]] == ["message.sent", "reaction.received"]
    # Neither message had an id, and their keys still differ.
    assert whasp.got == {CHAT: ["n8n", "half \ufffd"]}
    # Those with a `reply` of the wrong shape are dead, and the others with no `reply` draw a warning.
    assert (inbox.status()["done"], inbox.status()["dead"]) == (len(silent) + 1, 4)
    assert inbox.logs().count("has no `reply`") == 4


def test_an_endless_agent_response_is_refused(inbox, agent, whasp):
    agent.script = [(200, {"reply": "x" * 2_000_000})]
    event_id = inbox.say("sekrit")
    inbox.settle()
    assert (inbox.show(event_id)["error"], whasp.calls) == (
        "agent response too large: the limit is 1 MiB",
        [],
    )


def test_a_missing_api_key_never_counts_a_reply_as_sent(inbox, agent, whasp):
    if isinstance(inbox, Stack):
        inbox.store_credentials()
    inbox.configure(WHASP_API_KEY="")
    event_id = inbox.say("sekrit")
    inbox.settle()
    shown = inbox.show(event_id)
    assert (shown["status"], shown["reply"]) == ("dead", [{"text": "re: sekrit", "sent_at": None}])
    assert "WHASP_API_KEY" in shown["error"] and "No API key" in inbox.run("status").stdout
    assert (whasp.calls, len(agent.calls)) == ([], 1)
