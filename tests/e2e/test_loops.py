"""P14: the bot cannot be kept in a loop, and a person is not taken for one."""

import time

import pytest

from receivers import CHAT, chat, until

AWAY = "sekrit: I am out of the office until Monday"


def answer_each_reply(inbox, whasp, texts):
    """The other end says the first text, and the next whenever it gets a reply. Returns their ids."""
    ids = []

    def write(text):
        ids.append(inbox.say(text))

    whasp.script = [lambda _, text=text: write(text) for text in texts[1:]]
    first = inbox.say(texts[0])
    # A listing can miss both a message that finishes while it is read and the one that this brings.
    written = None
    while written != len(ids):
        written = len(ids)
        inbox.settle()
    whasp.script = []
    return [first, *ids]


@pytest.mark.parametrize(
    ("texts", "replies"),
    [([AWAY] * 40, 5), ([f"sekrit, ticket {number} is open" for number in range(40)], 30)],
    ids=["the same text", "ever new texts"],
)
def test_two_bots_stop_and_the_chat_waits_for_a_person_with_nothing_lost(inbox, agent, whasp, texts, replies):
    ids = answer_each_reply(inbox, whasp, texts)
    assert inbox.fates(ids) == [("done", "replied")] * replies + [("done", "paused")]
    assert (len(agent.calls), len(whasp.got[CHAT])) == (replies, replies)
    assert (inbox.unanswered(), inbox.status()["waiting_for_person"]) == ({ids[-1]}, 1)
    assert "in a loop" in inbox.run("chat", CHAT).stdout

    inbox.say("sekrit elsewhere", chat(0))
    inbox.converse("sekrit, a human now")
    assert (len(whasp.got[CHAT]), whasp.got[chat(0)]) == (replies, ["re: sekrit elsewhere"])
    written = [entry["text"] for entry in inbox.json("chat", CHAT) if entry["by"] == "customer"]
    assert written == [*texts[: replies + 1], "sekrit, a human now"]

    inbox.run("resume", "--chat", CHAT)
    inbox.converse("sekrit hello again")
    assert whasp.got[CHAT][replies:] == ["re: sekrit hello again"]


def test_a_person_who_answers_a_long_questionnaire_is_not_cut_off(inbox, agent, whasp):
    # The limit counts turns and not parts, and a short answer may come any number of times.
    texts = ["yes"] * 12 + ["x" * 19] * 6 + ["sekrit, I do not know that"] * 5 + ["no"]
    texts += ["sekrit, I do not know that"] * 2
    agent.usual = lambda _: (200, {"reply": ["sekrit noted", "sekrit next question"]})
    ids = inbox.converse(*texts)
    assert inbox.fates(ids) == [("done", "replied")] * len(texts)
    assert (len(whasp.got[CHAT]), inbox.status()["waiting_for_person"]) == (2 * len(texts), 0)


def test_each_limit_has_its_own_window_and_counts_only_answered_turns(inbox, agent, whasp):
    inbox.configure(REPLY_LIMIT="2/2s 3/1h")
    agent.script = [(200, {})] * 3
    ids = inbox.converse("a", "b", "c", "d", "e")
    sent = whasp.calls[-1].at
    until(lambda: time.monotonic() > sent + 2)
    inbox.crash()
    ids += inbox.converse("f", "g")
    assert [outcome for _, outcome in inbox.fates(ids)] == ["silent"] * 3 + ["replied"] * 3 + ["paused"]


def test_off_turns_off_both_checks(serve, whasp):
    serve.configure(REPLY_LIMIT="off")
    answer_each_reply(serve, whasp, [AWAY] * 35)
    assert (len(whasp.got[CHAT]), serve.status()["waiting_for_person"]) == (35, 0)
