"""P11: history and `chat` show what was said, by whoever said it, in order."""

import json
import sqlite3
import threading
from contextlib import closing, contextmanager

from receivers import CHAT, message, said, until
from stacks import Stack

# Too many parts, which makes a turn dead at once.
FATAL = (200, {"reply": ["x"] * 33})


def exchange(text):
    return [("customer", text), ("bot", f"re: {text}")]


def sent_ids(whasp):
    return [answer["id"] for answer in whasp.keys.values()]


@contextmanager
def behind_a_running_turn(inbox, agent, answer=None):
    """The chat's first turn gets `answer`, or the usual one, when the block ends."""
    release = threading.Event()
    agent.script = [lambda _: release.wait(30) and answer]
    inbox.say("sekrit first")
    until(lambda: agent.calls)
    try:
        yield
    finally:
        release.set()


def test_history_and_chat_hold_everyone_who_spoke_with_ids_and_media(inbox, agent, whasp):
    photo = {"url": "sekrit.jpg"}
    inbox.say("sekrit: reply YES to confirm", kind="message.sent", id="msg_reminder")
    inbox.say("sekrit, for someone else", "+15555550199", kind="message.sent")
    inbox.say("sekrit YES", id="msg_yes", media=photo)
    inbox.settle()
    inbox.say("sekrit thanks", id=None)
    inbox.settle()

    first, second = agent.turns
    assert said(first["history"]) == [("person", "sekrit: reply YES to confirm")]
    assert [(turn["newer"], turn["replay"]) for turn in agent.turns] == [([], False)] * 2
    history = second["history"]
    assert all(set(entry) == {"role", "text", "created_at", "id", "by", "media"} for entry in history)
    assert [(entry["role"], entry["by"], entry["id"], entry["media"]) for entry in history] == [
        ("assistant", "person", "msg_reminder", None),
        ("user", "customer", "msg_yes", photo),
        ("assistant", "bot", sent_ids(whasp)[0], None),
    ]

    transcript = inbox.json("chat", CHAT)
    outcomes = [entry.pop("outcome") for entry in transcript]
    assert (transcript[:3], said(transcript[3:])) == (history, exchange("sekrit thanks"))
    assert (outcomes[0], outcomes[1], outcomes[3], transcript[3]["id"]) == (None, "replied", "replied", None)
    printed = inbox.run("chat", CHAT).stdout
    places = [printed.index(entry["text"]) for entry in transcript]
    assert places == sorted(places) and "someone else" not in printed


def test_a_reply_is_said_once_however_its_echo_comes(inbox, agent, whasp):
    def echo_before_answering(call):
        answer = whasp.usual(call)
        inbox.say(call.json["text"], kind="message.sent", id=answer[1]["id"])
        return answer

    whasp.script = [None, echo_before_answering, lambda call: whasp.usual(call) and (201, {})]
    for text in ("sekrit late", "sekrit early", "sekrit no id"):
        inbox.say(text)
    inbox.settle()
    inbox.say("re: sekrit no id", kind="message.sent")
    inbox.say("re: sekrit late", kind="message.sent", id=sent_ids(whasp)[0])
    # The same words under another id are somebody else's.
    inbox.say("re: sekrit late", kind="message.sent")
    inbox.say("sekrit last")
    inbox.settle()
    expected = [*exchange("sekrit late"), *exchange("sekrit early"), *exchange("sekrit no id")]
    expected += [("person", "re: sekrit late")]
    history = said(agent.turns[-1]["history"])
    # A message that waited may have been written before the reply to the one ahead of it.
    assert (sorted(history), history[-1]) == (sorted(expected), expected[-1])
    assert sorted(said(inbox.json("chat", CHAT))) == sorted(expected + exchange("sekrit last"))


def test_a_part_that_whasp_reports_as_failed_is_not_shown_as_said(inbox, agent, whasp):
    agent.script = [(200, {"reply": ["sekrit arrived", "sekrit lost"]})]
    event_id = inbox.say("sekrit question")
    inbox.settle()
    inbox.say("sekrit lost", kind="message.failed", id=sent_ids(whasp)[1], error="sekrit undeliverable")
    # An echo that comes after the failure does not undo it.
    inbox.say("sekrit lost", kind="message.sent", id=sent_ids(whasp)[1])
    inbox.say("sekrit hello?")
    inbox.settle()

    shown = inbox.show(event_id)
    arrived, lost = shown["reply"]
    assert (shown["outcome"], lost["sent_at"], arrived.get("error")) == ("undelivered", None, None)
    assert arrived["sent_at"] and all("sekrit undeliverable" in it["error"] for it in (shown, lost))
    assert "sekrit undeliverable" in inbox.run("show", event_id).stdout
    expected = [("customer", "sekrit question"), ("bot", "sekrit arrived")]
    assert said(agent.turns[-1]["history"]) == expected
    assert said(inbox.json("chat", CHAT)) == expected + exchange("sekrit hello?")


def test_a_replay_says_so_and_has_what_was_said_before_and_since(inbox, agent):
    agent.script = [None, FATAL]
    ids = []
    for text in ("sekrit hello", "sekrit book me Tuesday", "sekrit cancel that"):
        ids.append(inbox.say(text))
        inbox.settle()
    outcomes = [entry["outcome"] for entry in inbox.json("chat", CHAT) if entry["by"] == "customer"]
    assert outcomes == ["replied", None, "replied"]

    assert inbox.json("retry", ids[1]) == [{"turns": 1, "events": 1}]
    inbox.settle()
    assert [turn["replay"] for turn in agent.turns] == [False, False, False, True]
    replay = agent.turns[-1]
    assert (replay["id"], replay["text"]) == (ids[1], "sekrit book me Tuesday")
    assert said(replay["history"]) == exchange("sekrit hello")
    assert said(replay["newer"]) == exchange("sekrit cancel that")


def test_newer_is_as_of_each_attempt_and_a_second_attempt_is_no_replay(inbox, agent):
    with behind_a_running_turn(inbox, agent, answer=(500, b"")):
        inbox.say("sekrit never mind")
    inbox.settle()
    assert [(turn["text"], said(turn["newer"]), turn["replay"]) for turn in agent.turns[:2]] == [
        ("sekrit first", [], False),
        ("sekrit first", [("customer", "sekrit never mind")], False),
    ]
    assert (agent.turns[1]["history"], agent.texts[2:]) == ([], ["sekrit never mind"])


def test_different_replies_never_share_a_key(inbox, agent, whasp):
    agent.script = [(200, {"reply": ["sekrit a1", "sekrit a2"]})]
    for text, message_id in [("sekrit a", "X"), ("sekrit b", "X-2"), ("sekrit c", "X")]:
        inbox.say(text, id=message_id)
    inbox.settle()
    assert whasp.got == {CHAT: ["sekrit a1", "sekrit a2", "re: sekrit b", "re: sekrit c"]}
    prefixes = ["reply-X-", "reply-X-", "reply-X-2-", "reply-X-"]
    assert [key[: len(prefix)] for key, prefix in zip(whasp.keys, prefixes, strict=True)] == prefixes


def test_a_message_that_the_index_hides_is_not_overtaken(stack, proxy, agent):
    stack.configure(BURST_WINDOW="1s")
    events = [message(f"sekrit {letter}") for letter in "ABC"]
    key, hidden = {"S": f"event#{events[1]['id']}"}, []

    def without_b(call):
        if call.json.get("IndexName") != "by_chat":
            return None
        status, raw, headers = proxy.forward(call)
        page = json.loads(raw)
        items = page.get("Items", [])
        hidden.extend(item for item in items if item["pk"] == key)
        return status, page | {"Items": [item for item in items if item["pk"] != key]}, headers

    proxy.faults["Query"] = without_b
    with behind_a_running_turn(stack, agent):
        assert [stack.post(event) for event in events] == [204] * 3
    stack.settle()
    assert [event for turn in agent.turns[1:] for event in turn["events"]] == events
    assert hidden, "the index was never asked for B, so nothing was tested"


def test_an_arrival_time_in_the_future_does_not_stall_a_chat(inbox, agent, whasp):
    inbox.configure(BURST_WINDOW="1s", BURST_MAX_WAIT="2s")
    day = 86_400_000_000
    with behind_a_running_turn(inbox, agent):
        event_id = inbox.say("sekrit from tomorrow")
        if isinstance(inbox, Stack):
            (item,) = (item for item in inbox.items() if item["pk"]["S"] == f"event#{event_id}")
            arrival = item["arrival"]["S"]
            item["arrival"]["S"] = f"{int(arrival[:16]) + day}{arrival[16:]}"
            inbox.dynamodb.put_item(TableName=inbox.table, Item=item)
        else:
            inbox.stop()
            with closing(sqlite3.connect(inbox.folder / "inbox.db", isolation_level=None)) as db:
                move = "UPDATE records SET received_at = received_at + ? WHERE id = ?"
                assert db.execute(move, (day, event_id)).rowcount == 1
            inbox.start()
    until(lambda: len(whasp.got[CHAT]) == 2)
    assert whasp.got[CHAT] == ["re: sekrit first", "re: sekrit from tomorrow"]


def test_an_echo_that_nobody_wants_gets_no_ticket(stack, whasp, proxy):
    def tickets_for_echo():
        stack.converse("sekrit")
        before = len(proxy.calls)
        echo = stack.say("re: sekrit", kind="message.sent", id=list(whasp.keys.values())[-1]["id"])
        stack.settle()
        assert stack.show(echo)["status"] == "done"
        return [proxy.operation(call) for call in proxy.calls[before:]].count("SendMessage")

    assert tickets_for_echo() == 0
    stack.configure(AGENT_EVENTS="message.sent")
    assert tickets_for_echo() == 1
    assert said(stack.json("chat", CHAT)) == [("customer", "sekrit"), ("bot", "re: sekrit")] * 2
