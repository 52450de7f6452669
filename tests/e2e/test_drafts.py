"""P14: a draft that the customer has overtaken is not sent, and no other reply is dropped."""

import pytest

from receivers import CHAT, said, until


def interrupted(inbox, text, answer, ids):
    """An answer of the agent's, before which the customer has written again."""
    return lambda _: ids.append(inbox.say(text)) or (200, answer)


@pytest.mark.parametrize("window", ["0s", "1s"])
def test_a_correction_gets_one_answer_from_a_drafting_agent(inbox, agent, whasp, window):
    inbox.configure(BURST_WINDOW=window)
    later = []
    draft = {"reply": "sekrit Tuesday is free", "draft": True, "state": {"day": "sekrit Tuesday"}}
    agent.script = [interrupted(inbox, "sekrit no wait, Wednesday", draft, later)]
    agent.usual = lambda _: (200, {"reply": "sekrit Wednesday is free", "draft": True})
    (tuesday,) = inbox.converse("sekrit Tuesday")

    assert whasp.got == {CHAT: ["sekrit Wednesday is free"]}
    first, second = agent.turns
    assert second["text"] == "sekrit Tuesday\nsekrit no wait, Wednesday"
    assert [event["id"] for event in second["events"]] == [tuesday, *later]
    assert second["id"] != first["id"]
    assert (second["attempt"], second["state"], second["history"], second["newer"]) == (1, None, [], [])
    assert inbox.fates([tuesday, *later]) == [("done", "folded"), ("done", "replied")]
    assert (inbox.show(*later)["folded_in"], inbox.unanswered()) == ([tuesday], set())
    assert said(inbox.json("chat", CHAT)) == [
        ("customer", "sekrit Tuesday"),
        ("customer", "sekrit no wait, Wednesday"),
        ("bot", "sekrit Wednesday is free"),
    ]


def test_a_customer_who_never_stops_writing_is_answered_after_three_folds(inbox, agent, whasp):
    def draft(call):
        if len(agent.calls) < 9:
            inbox.say(str(len(agent.calls)))
        return 200, {"reply": " ".join(call.json["text"].split()), "draft": True}

    agent.usual = draft
    inbox.converse("0")
    assert whasp.got == {CHAT: ["0 1 2 3", "4 5 6 7", "8"]}
    assert len({turn["id"] for turn in agent.turns}) == 9


def test_a_reply_that_is_no_draft_is_never_dropped(inbox, agent, whasp):
    agent.script = [
        interrupted(inbox, "sekrit no wait", {"reply": "sekrit booked"}, []),
        interrupted(inbox, "sekrit thanks", {"reply": "sekrit moved", "draft": False}, []),
    ]
    inbox.converse("sekrit book it")
    assert whasp.got == {CHAT: ["sekrit booked", "sekrit moved", "re: sekrit thanks"]}
    assert agent.texts == ["sekrit book it", "sekrit no wait", "sekrit thanks"]


def test_a_draft_with_no_reply_folds_if_a_message_waits_and_is_silent_if_none_does(inbox, agent, whasp):
    later = []
    agent.script = [interrupted(inbox, "sekrit b", {"draft": True}, later), (200, {"draft": True})]
    ids = inbox.converse("sekrit a") + later + inbox.converse("sekrit c")
    assert agent.texts == ["sekrit a", "sekrit a\nsekrit b", "sekrit c"]
    assert [outcome for _, outcome in inbox.fates(ids)] == ["folded", "silent", "replied"]
    assert whasp.got == {CHAT: ["re: sekrit c"]}


def test_a_draft_is_overtaken_only_by_its_customer_and_only_before_its_first_part(inbox, agent, whasp):
    def draft(_):
        inbox.say("sekrit reminder", kind="message.sent")
        inbox.say("sekrit elsewhere", "+15555550199")
        return 200, {"reply": ["sekrit one", "sekrit two"], "draft": True}

    def send(call):
        if call.json["text"] == "sekrit one":
            inbox.say("sekrit too late")

    agent.script, whasp.script = [draft], [send] * 2
    inbox.converse("sekrit hello")
    assert whasp.got[CHAT] == ["sekrit one", "sekrit two", "re: sekrit too late"]


def test_a_stored_draft_that_whasp_refused_is_dropped_with_its_state_if_overtaken_meanwhile(
    inbox, agent, whasp
):
    agent.script = [
        (200, {"state": "sekrit before"}),
        (200, {"reply": "sekrit Tuesday is free", "draft": True, "state": "sekrit Tuesday"}),
    ]
    whasp.script = [lambda _: inbox.say("sekrit Wednesday") and (401, {})]
    inbox.converse("sekrit hello", "sekrit Tuesday")
    assert whasp.got == {CHAT: ["re: sekrit Tuesday\nsekrit Wednesday"]}
    assert agent.turns[-1]["state"] == "sekrit before"


def test_folded_messages_outlive_a_crash(inbox, agent, whasp):
    draft = {"reply": "sekrit dropped", "draft": True}
    agent.script = [interrupted(inbox, "sekrit b", draft, []), lambda _: inbox.crash() or (200, draft)]
    inbox.say("sekrit a")
    until(lambda: whasp.got[CHAT])
    assert whasp.got == {CHAT: ["re: sekrit a\nsekrit b"]}
    assert [turn["attempt"] for turn in agent.turns] == [1, 1, 2]
