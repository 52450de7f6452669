"""P13: an outage needs no operator, and a poison turn still stops at six attempts."""

import time
from collections import Counter

import pytest

from mocks import Agent
from receivers import CHAT, chat, until
from stacks import Stack

# The least time between two probes in `serve`, at the tests' RETRY_BASE.
PROBE_SECONDS = 0.04


def stranded(inbox, chats):
    """Waits until so many chats are stranded, and no ticket is left to work on."""
    until(lambda: inbox.idle() and inbox.status()["stranded"] == chats)


def is_clear(inbox):
    status = inbox.status()
    return not any(status[name] for name in ("pending", "dead", "dead_letters", "stranded", "unanswered"))


def refuse_poison(agent):
    usual = agent.usual
    agent.usual = lambda call: (500, b"sekrit") if "poison" in call.json["text"] else usual(call)


@pytest.mark.long
@pytest.mark.parametrize("fault", ["agent refuses connections", "agent answers 500", "whasp answers 503"])
def test_every_chat_is_answered_in_order_after_an_outage_with_a_restart_in_it(inbox, agent, whasp, fault):
    on_aws = isinstance(inbox, Stack)
    chats = [chat(number) for number in range(50)]
    if fault == "agent refuses connections":
        agent = Agent(listening=False)
        recover = agent.listen
    else:
        down = whasp if "whasp" in fault else agent
        down.script = [(int(fault[-3:]), b"sekrit")] * 100_000
        recover = down.script.clear

    def all_write(text):
        return [inbox.say(text, name) for name in chats]

    def probes():
        return inbox.logs().count("probed, and still failing")

    inbox.configure(AGENT_URL=agent.url, BURST_WINDOW="1s")
    started = time.monotonic()
    first = all_write("0")
    until(lambda: all(row["attempts"] for row in inbox.json("list", "--limit", 1000)))
    all_write("1")
    stranded(inbox, len(chats))
    all_write("2")
    inbox.crash()
    earlier = probes()
    inbox.sweep()
    until(lambda: probes() > earlier)
    all_write("3")
    stranded(inbox, len(chats))

    rows = inbox.json("list", "--limit", 1000)
    assert all(row["stranded"] for row in rows)
    assert {row["id"] for row in rows if row["status"] == "dead"} == set(first)
    assert (inbox.status()["dead_letters"], whasp.got) == (len(chats), {})
    # Messages that wait spend no attempts.
    assert not any(row["attempts"] for row in rows if row["id"] not in first)
    if fault != "agent refuses connections":
        calls = sum(call.method == "POST" for call in down.calls)
        allowed = 1 if on_aws else 2 + (time.monotonic() - started) / PROBE_SECONDS
        assert 6 * len(chats) < calls <= 6 * len(chats) + allowed
    if fault == "agent answers 500":
        assert Counter(turn["chat"] for turn in agent.turns if not turn["replay"]) == dict.fromkeys(chats, 6)

    recover()
    inbox.sweep()
    inbox.settle()
    assert whasp.got == {name: ["re: 0", "re: 1\n2\n3"] for name in chats}
    assert is_clear(inbox), inbox.status()
    if fault == "whasp answers 503":
        assert len(agent.calls) == 2 * len(chats), "a stored answer is not asked for again"
    if on_aws:
        assert inbox.metric("StrandedChats") == [len(chats), 0]


def test_a_stranded_chat_holds_no_other_and_comes_back_when_another_succeeds(inbox, agent, whasp):
    usual = agent.usual
    # Only the other chat's success can end this.
    agent.usual = lambda call: usual(call) if call.json["chat"] != CHAT or whasp.got else (503, b"")
    ids = [inbox.say(text) for text in ("sekrit a", "sekrit b", "sekrit c")]
    stranded(inbox, 1)
    assert "Stranded" in inbox.run("status").stdout and inbox.show(ids[0])["stranded"]
    inbox.say("sekrit other", chat(0))
    until(lambda: whasp.got)
    inbox.sweep()
    inbox.settle()
    # With no burst window, each has its own turn.
    assert whasp.got[CHAT] == ["re: sekrit a", "re: sekrit b", "re: sekrit c"]
    assert [turn["replay"] for turn in agent.turns[-3:]] == [True, False, False]
    assert is_clear(inbox), inbox.status()


def test_probes_go_round_the_stranded_chats(inbox, agent, whasp):
    usual, agent.usual = agent.usual, lambda _: (503, b"")
    for number in range(3):
        inbox.say("sekrit", chat(number))
    stranded(inbox, 3)
    agent.calls.clear()
    for _ in range(3):
        inbox.sweep()
    until(lambda: len(agent.calls) >= 3)
    assert sorted(turn["chat"] for turn in agent.turns[:3]) == [chat(number) for number in range(3)]
    agent.usual = usual
    inbox.sweep()
    until(lambda: is_clear(inbox))
    assert whasp.got == {chat(number): ["re: sekrit"] for number in range(3)}


@pytest.mark.parametrize("poisoned", [1, 3], ids=["alone", "among healthy ones"])
def test_a_poison_turn_runs_six_times_and_stays_dead(inbox, agent, whasp, poisoned):
    refuse_poison(agent)
    ids = []
    for number in range(poisoned):
        ids += inbox.converse("sekrit poison", chat=chat(number))
        inbox.sweep()
        inbox.converse("sekrit healthy")
    inbox.crash()
    inbox.sweep()
    inbox.converse("sekrit follower", chat=chat(0))
    assert [(turn["id"], turn["attempt"]) for turn in agent.turns if turn["id"] in ids] == [
        (event_id, attempt) for event_id in ids for attempt in range(1, 7)
    ]
    status = inbox.status()
    assert (status["dead"], status["dead_letters"], status["stranded"]) == (poisoned, poisoned, 0)
    assert whasp.got == {CHAT: ["re: sekrit healthy"] * poisoned, chat(0): ["re: sekrit follower"]}


def three_poison_turns(inbox, agent):
    """They pass for an outage. Returns their ids, once a message waits behind each."""
    refuse_poison(agent)
    ids = [inbox.say("sekrit poison", chat(number)) for number in range(3)]
    until(lambda: inbox.idle() and inbox.status()["dead"] == 3)
    inbox.sweep()
    stranded(inbox, 3)
    for number in range(3):
        inbox.say("sekrit follower", chat(number))
    return ids


def test_three_poison_turns_in_a_row_die_again_once_another_succeeds_and_their_chats_move_on(
    inbox, agent, whasp
):
    started = time.monotonic()
    ids = three_poison_turns(inbox, agent)
    inbox.say("sekrit healthy")
    until(lambda: whasp.got.get(CHAT))
    inbox.sweep()
    inbox.settle()
    assert [whasp.got[chat(number)] for number in range(3)] == [["re: sekrit follower"]] * 3
    calls = agent.texts.count("sekrit poison")
    probes = 2 if isinstance(inbox, Stack) else 1 + (time.monotonic() - started) / PROBE_SECONDS
    assert calls <= 3 * 12 + probes

    inbox.converse("sekrit healthy")
    inbox.sweep()
    inbox.settle()
    status = inbox.status()
    assert (inbox.fates(ids), status["dead_letters"], status["stranded"]) == ([("dead", None)] * 3, 3, 0)
    assert agent.texts.count("sekrit poison") == calls


def test_three_poison_turns_and_no_other_traffic_hold_their_chats_only_for_retry_for(inbox, agent, whasp):
    ids = three_poison_turns(inbox, agent)
    inbox.configure(RETRY_FOR="1s")
    until(lambda: inbox.sweep() or inbox.status()["stranded"] == 0)
    inbox.settle()
    assert whasp.got == {chat(number): ["re: sekrit follower"] for number in range(3)}
    assert (inbox.fates(ids), inbox.status()["dead_letters"]) == ([("dead", None)] * 3, 3)


def test_with_catching_up_off_a_turn_that_died_in_an_outage_stays_dead(inbox, agent, whasp):
    inbox.configure(RETRY_FOR="0s")
    agent.script = [(503, b"")] * 6
    ids = inbox.converse("sekrit lost", "sekrit follower")
    inbox.sweep()
    assert (inbox.fates(ids), inbox.status()["stranded"]) == ([("dead", None), ("done", "replied")], 0)
    assert (len(agent.calls), whasp.got) == (7, {CHAT: ["re: sekrit follower"]})


def test_a_stranded_turn_that_a_person_has_answered_does_not_come_back(inbox, agent, whasp):
    usual = agent.usual
    agent.usual = lambda call: (503, b"") if call.json["text"] == "sekrit book it" else usual(call)
    event_id = inbox.say("sekrit book it")
    stranded(inbox, 1)
    inbox.run("say", "--chat", CHAT, "--text", "sekrit, I have booked it")
    inbox.settle()
    inbox.say("sekrit thanks")
    inbox.sweep()
    inbox.settle()
    assert whasp.got == {CHAT: ["sekrit, I have booked it", "re: sekrit thanks"]}
    assert (inbox.fates([event_id]), inbox.status()["stranded"]) == ([("dead", None)], 0)
