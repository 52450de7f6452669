"""P14: a person takes a chat over, writes in it, and hands it back."""

import time
import uuid
from datetime import datetime

import pytest

from mocks import HANG_UP
from receivers import CHAT, chat, said, until


@pytest.fixture
def key():
    """The queue remembers a ticket for five minutes, though the table is emptied between tests."""
    return uuid.uuid4().hex


def outcomes(inbox, ids):
    return [outcome for _, outcome in inbox.fates(ids)]


def pause(inbox, *options):
    """Pauses the chat, and returns when that ends."""
    (paused,) = inbox.json("pause", "--chat", CHAT, *options)
    return datetime.fromisoformat(paused["paused_until"]).timestamp()


def is_paused(inbox):
    return "Paused until" in inbox.run("chat", CHAT).stdout


def person_says(inbox, text, *options, to=CHAT):
    return inbox.json("say", "--chat", to, "--text", text, *options)[0]


def test_a_pause_holds_back_a_running_turns_reply_and_the_bot_learns_what_was_said(inbox, agent, whasp):
    agent.script = [lambda _: pause(inbox) and (200, {"reply": "sekrit held back"})]
    ids = inbox.converse("sekrit help")
    assert inbox.show(ids[0])["reply"] == [{"text": "sekrit held back", "sent_at": None}]
    ids += inbox.converse("sekrit anyone?")
    assert (inbox.unanswered(), inbox.status()["waiting_for_person"], whasp.calls) == (set(ids), 1, [])

    person_says(inbox, "sekrit, Ann here")
    inbox.settle()
    assert (inbox.unanswered(), inbox.status()["waiting_for_person"]) == (set(), 0)
    ids += inbox.converse("sekrit thanks Ann")
    inbox.converse("sekrit elsewhere", chat=chat(0))
    assert [inbox.json("resume", "--chat", CHAT) for _ in range(2)] == [
        [{"resumed": True}],
        [{"resumed": False}],
    ]
    ids += inbox.converse("sekrit one more thing")

    assert outcomes(inbox, ids) == ["paused"] * 3 + ["replied"]
    assert agent.texts == ["sekrit help", "sekrit elsewhere", "sekrit one more thing"]
    assert whasp.got[CHAT] == ["sekrit, Ann here", "re: sekrit one more thing"]
    assert said(agent.turns[-1]["history"]) == [
        ("customer", "sekrit help"),
        ("customer", "sekrit anyone?"),
        ("person", "sekrit, Ann here"),
        ("customer", "sekrit thanks Ann"),
    ]


def test_a_pause_does_not_wait_for_a_turn_that_is_backing_off(inbox, agent, whasp):
    agent.script = [(429, b"", {"retry-after": 600})]
    event_id = inbox.say("sekrit")
    until(lambda: inbox.show(event_id)["retry_at"])
    pause(inbox)
    inbox.settle()
    assert (outcomes(inbox, [event_id]), len(agent.calls), whasp.calls) == (["paused"], 1, [])


def test_a_handoff_sends_its_reply_and_waits_until_a_person_speaks(inbox, agent, whasp):
    agent.script = [(200, {"reply": "sekrit, I will fetch Ann", "handoff": True}), (200, {"handoff": True})]
    (asked,) = inbox.converse("sekrit, a person please")
    (wordless,) = inbox.converse("sekrit, me too", chat=chat(0))
    rows = inbox.json("list", "--unanswered")
    assert {row["id"]: (row["outcome"], row["handoff"]) for row in rows} == {
        asked: ("replied", True),
        wordless: ("silent", True),
    }
    assert inbox.status()["waiting_for_person"] == 2 and "Need a person" in inbox.run("status").stdout

    inbox.crash()
    assert outcomes(inbox, inbox.converse("sekrit hello?")) == ["paused"]
    inbox.say("sekrit, Ann here", kind="message.sent")
    inbox.run("resume", "--chat", chat(0))
    inbox.converse("sekrit, the bot will do", chat=chat(0))
    # A reply of the bot's is not the person who was asked for.
    assert (inbox.unanswered(), inbox.status()["waiting_for_person"]) == ({wordless}, 1)
    assert whasp.got == {CHAT: ["sekrit, I will fetch Ann"], chat(0): ["re: sekrit, the bot will do"]}


def test_a_pause_ends_by_itself_and_what_came_in_it_is_not_answered_later(inbox, agent, whasp):
    inbox.configure(PAUSE_FOR="1s")
    agent.script = [(200, {"handoff": True})]
    inbox.converse("sekrit, a person please")
    until(lambda: not is_paused(inbox))
    inbox.converse("sekrit after PAUSE_FOR")

    pause(inbox, "--for", "1h")
    ids = inbox.converse("sekrit meanwhile")
    pause(inbox, "--for", "1s")
    until(lambda: not is_paused(inbox))
    ids += inbox.converse("sekrit after --for")
    assert outcomes(inbox, ids) == ["paused", "replied"]
    assert whasp.got == {CHAT: ["re: sekrit after PAUSE_FOR", "re: sekrit after --for"]}


def test_a_pause_lasts_twelve_hours_unless_told_and_can_come_before_the_first_message(inbox, agent):
    for options, seconds in [((), 12 * 3600), (("--for", "30m"), 1800)]:
        before = time.time()
        assert before - 1 <= pause(inbox, *options) - seconds <= time.time()
    assert (outcomes(inbox, inbox.converse("sekrit")), agent.calls) == (["paused"], [])


def test_pause_takes_its_length_from_serves_setting(serve):
    serve.configure(PAUSE_FOR="2h")
    before = time.time()
    assert before - 1 <= pause(serve) - 7200 <= time.time()


def test_a_command_that_cannot_be_meant_says_why_and_changes_nothing(inbox, whasp):
    inbox.converse("sekrit")
    for command, cause in [
        (["pause", "--chat", CHAT, "--for", "30"], "a unit"),
        (["pause", "--chat", CHAT, "--for", "0s"], "from 1s"),
        (["pause", "--chat", " "], "blank"),
        (["pause", "--chat", "1 555 555 0111"], f"there is {CHAT}"),
        (["say", "--chat", "1 555 555 0111", "--text", "sekrit"], f"there is {CHAT}"),
        (["say", "--chat", CHAT, "--text", " \n"], "no text"),
        (["say", "--chat", "status@broadcast", "--text", "sekrit"], "feed"),
    ]:
        assert cause in inbox.run(*command, check=False).stderr
    inbox.converse("sekrit again")
    assert whasp.got == {CHAT: ["re: sekrit", "re: sekrit again"]}


@pytest.mark.parametrize("fault", ["crash before send", "crash after send", "lost response"])
def test_say_with_one_key_sends_once(inbox, agent, whasp, key, fault):
    def strike(call):
        if fault != "crash before send":
            whasp.usual(call)
        if fault != "lost response":
            inbox.crash()
        return HANG_UP

    whasp.script = [strike]
    first = person_says(inbox, "sekrit, Ann here", "--key", key)
    again = {"id": first["id"], "repeat": True}
    until(lambda: len(whasp.calls) == 2)
    assert (first["repeat"], person_says(inbox, "sekrit, Ann here", "--key", key)) == (False, again)
    inbox.settle()
    assert (whasp.got, len(whasp.calls), agent.calls) == ({CHAT: ["sekrit, Ann here"]}, 2, [])
    assert said(inbox.json("chat", CHAT)) == [("person", "sekrit, Ann here")]


def test_a_key_belongs_to_one_text_in_one_chat_and_say_does_not_pause(inbox, whasp, key):
    for options in (["--key", key], [], []):
        person_says(inbox, "sekrit **hi**", *options)
    person_says(inbox, "sekrit other", "--key", key, to=chat(0))
    refused = inbox.run("say", "--chat", CHAT, "--text", "sekrit other", "--key", key, check=False)
    assert "key has been used" in refused.stderr
    inbox.settle()
    inbox.converse("sekrit")
    assert whasp.got == {CHAT: ["sekrit **hi**"] * 3 + ["re: sekrit"], chat(0): ["sekrit other"]}


def test_what_is_said_while_serve_is_down_is_sent_when_it_starts(serve, whasp, key):
    serve.stop()
    assert [person_says(serve, "sekrit", "--key", key)["repeat"] for _ in range(2)] == [False, True]
    serve.start()
    serve.settle()
    assert (whasp.got, len(whasp.calls)) == ({CHAT: ["sekrit"]}, 1)


def test_a_colleagues_message_pauses_only_with_pause_on_sent(inbox, whasp):
    inbox.say("sekrit reminder", kind="message.sent")
    inbox.converse("sekrit answered")
    inbox.configure(PAUSE_ON_SENT="true")
    inbox.say("sekrit, Ann here", kind="message.sent")
    ids = inbox.converse("sekrit for Ann")
    inbox.run("resume", "--chat", CHAT)
    ids += inbox.converse("sekrit for the bot")
    assert outcomes(inbox, ids) == ["paused", "replied"]
    assert whasp.got == {CHAT: ["re: sekrit answered", "re: sekrit for the bot"]}


def test_a_colleague_who_writes_while_the_agent_thinks_is_not_talked_over(inbox, agent, whasp):
    inbox.configure(PAUSE_ON_SENT="true")
    agent.script = [lambda _: inbox.say("sekrit, Ann here", kind="message.sent") and None]
    (event_id,) = inbox.converse("sekrit help")
    shown = inbox.show(event_id)
    assert (shown["outcome"], shown["reply"]) == ("paused", [{"text": "re: sekrit help", "sent_at": None}])
    assert (is_paused(inbox), whasp.calls) == (True, [])


@pytest.mark.parametrize("echo", ["before whasp answers", "by text", "during the next turn"])
def test_no_echo_of_a_reply_or_of_say_pauses(inbox, agent, whasp, echo):
    inbox.configure(PAUSE_ON_SENT="true")
    due = []

    def post_echoes(_=None):
        while due:
            text, message_id = due.pop(0)
            inbox.say(text, kind="message.sent", id=message_id)

    def send(call):
        status, answer = whasp.usual(call)
        due.append((call.json["text"], answer["id"]))
        if echo != "during the next turn":
            post_echoes()
        return status, {} if echo == "by text" else answer

    agent.script, whasp.script = [post_echoes] * 3, [send] * 4
    inbox.converse("sekrit a", "sekrit b")
    person_says(inbox, "sekrit, Ann here")
    inbox.settle()
    inbox.converse("sekrit c")
    assert whasp.got == {CHAT: ["re: sekrit a", "re: sekrit b", "sekrit, Ann here", "re: sekrit c"]}
    assert not is_paused(inbox)
