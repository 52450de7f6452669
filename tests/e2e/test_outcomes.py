"""P12: every finished message has an outcome, and one listing gives all who still wait."""

from receivers import CHAT, chat, until

# Too many parts, which makes a turn dead at once.
FATAL = {"reply": ["x"] * 33}
NOTHING = [{"turns": 0, "events": 0}]
ONE = [{"turns": 1, "events": 1}]


def answer_with(inbox, agent, *bodies):
    """Ends a turn in each of `chat(0)`, `chat(1)`… with a 200 and that body, and returns their ids."""
    answers = {chat(number): body for number, body in enumerate(bodies)}
    usual, agent.usual = agent.usual, lambda call: (200, answers[call.json["chat"]])
    ids = [inbox.say(f"sekrit {number}", chat(number)) for number in range(len(bodies))]
    inbox.settle()
    agent.usual = usual
    return ids


def test_each_finished_message_has_an_outcome_and_chosen_silence_is_not_unanswered(inbox, agent, whasp):
    silences = [b"", {}, {"reply": None}, {"reply": " \n"}]
    ids = answer_with(inbox, agent, {"reply": "sekrit"}, *silences, b"OK sekrit", {"message": "sekrit"})
    inbox.configure(AGENT_URL="")
    ids += [inbox.say("sekrit"), inbox.say("sekrit", chat(0), kind="message.sent")]
    inbox.settle()
    outcomes = ["replied", *["silent"] * 4, "unrecognized", "unrecognized", "no_agent", None]
    assert inbox.fates(ids) == [("done", outcome) for outcome in outcomes]
    assert (inbox.unanswered(), inbox.status()["unanswered"]) == (set(ids[5:8]), 3)
    shown = inbox.show(ids[5])
    assert shown["outcome"] == "unrecognized" and "OK sekrit" in shown["error"]
    assert whasp.got == {chat(0): ["sekrit"]}

    inbox.configure(AGENT_URL=agent.url)
    assert inbox.json("retry", "--unanswered") == [{"turns": 3, "events": 3}]
    inbox.settle()
    assert (inbox.fates(ids[5:8]), inbox.unanswered()) == ([("done", "replied")] * 3, set())


def test_an_answer_that_meant_to_reply_and_cannot_be_used_is_dead_at_once(inbox, agent, whasp):
    unusable = [
        [{"output": "sekrit Yes."}],
        {"output": "sekrit Yes."},
        b'{"reply": "sekrit cut o',
        b'[{"reply": "sekrit"}',
        b'{"reply": "sekrit"}{"reply": "sekrit"}',
        b"<!doctype html><title>sekrit: sign in</title>",
        {"reply": ["sekrit hi", None]},
        {"reply": 1},
    ]
    *ids, bare = answer_with(inbox, agent, *unusable, ["sekrit hi", None])
    rows = {row["id"]: row for row in inbox.json("list")}
    for event_id, body in zip(ids, unusable, strict=True):
        row = rows[event_id]
        assert (row["status"], row["attempts"], row["outcome"]) == ("dead", 1, None), body
        assert row["error"], body
    assert "output" in rows[ids[0]]["error"]
    assert (inbox.unanswered(), inbox.status()["unanswered"]) == ({*ids, bare}, len(ids) + 1)
    assert (len(agent.calls), whasp.calls) == (len(ids) + 1, [])


def test_a_customer_waits_until_the_bot_or_a_person_says_something_later(inbox, agent, whasp):
    inbox.say("sekrit, but earlier", chat(2), kind="message.sent")
    ids = answer_with(inbox, agent, FATAL, b"OK", FATAL)
    assert inbox.unanswered() == set(ids)

    agent.script = [(200, {}), (200, b"OK")]
    inbox.say("sekrit, met with silence", chat(2))
    again = inbox.say("sekrit anyone?", chat(2))
    inbox.settle()
    inbox.say("sekrit, for the bot", chat(0))
    inbox.say("sekrit, from a colleague", chat(1), kind="message.sent")
    inbox.settle()
    # `status` counts chats, and what happened to each message stays on its record.
    assert (inbox.unanswered(), inbox.status()["unanswered"]) == ({ids[2], again}, 1)
    assert inbox.fates(ids[:2]) == [("dead", None), ("done", "unrecognized")]


def test_dismiss_closes_only_the_named_turns_and_keeps_their_text(inbox, agent, whasp):
    dead, unrecognized, left = answer_with(inbox, agent, FATAL, b"OK", b"OK")
    assert "evt_none" in inbox.run("dismiss", "evt_none", check=False).stderr
    assert inbox.json("dismiss", dead, unrecognized) == [{"turns": 2, "events": 2}]
    assert inbox.fates([dead, unrecognized]) == [("done", "dismissed")] * 2
    status = inbox.status()
    assert (inbox.unanswered(), status["unanswered"], status["dead"]) == ({left}, 1, 0)
    assert [(entry["text"], entry["outcome"]) for entry in inbox.json("chat", chat(0))] == [
        ("sekrit 0", "dismissed")
    ]
    assert (inbox.json("retry", "--all"), inbox.json("retry", "--unanswered")) == (NOTHING, ONE)
    inbox.settle()
    assert whasp.got == {chat(2): ["re: sekrit 2"]}


def test_retry_unanswered_asks_afresh_only_where_nothing_was_sent_and_a_dry_run_only_tells(
    inbox, agent, whasp
):
    agent.script = [(200, {"reply": ["sekrit one", "sekrit two"]}), (200, {"reply": "sekrit refused"})]
    whasp.script = [None, (422, {}), (422, {})]
    half_sent = inbox.say("sekrit half")
    inbox.settle()
    refused = inbox.say("sekrit whole", chat(9))
    inbox.settle()
    dead, unrecognized, _ = answer_with(inbox, agent, FATAL, b"OK", {})
    before, asked = inbox.json("list"), len(agent.calls)

    for which, turns in [
        (["--unanswered"], [refused, dead, unrecognized]),
        (["--all"], [half_sent, refused, dead]),
        ([dead], [dead]),
    ]:
        assert inbox.json("retry", *which, "--dry-run") == [{"turns": len(turns), "events": len(turns)}]
        told = inbox.run("retry", *which, "--dry-run").stderr
        assert all(turn in told for turn in turns), told
    inbox.settle()
    assert (inbox.json("list"), len(agent.calls)) == (before, asked)

    assert half_sent in inbox.run("retry", "--unanswered").stderr
    inbox.settle()
    assert whasp.got == {
        CHAT: ["sekrit one"],
        chat(9): ["re: sekrit whole"],
        chat(0): ["re: sekrit 0"],
        chat(1): ["re: sekrit 1"],
    }
    assert (len(agent.calls), inbox.show(half_sent)["status"]) == (asked + 3, "dead")


def test_a_retry_in_bulk_leaves_an_overtaken_turn_dead_and_names_it(inbox, agent, whasp):
    by_bot, by_person, waiting = answer_with(inbox, agent, FATAL, FATAL, FATAL)
    inbox.say("sekrit cancel that", chat(0))
    inbox.say("sekrit, I have booked it", chat(1), kind="message.sent")
    inbox.settle()
    agent.calls.clear()

    assert inbox.json("retry", "--all", "--dry-run") == ONE
    for which, overtaken in [(["--chat", chat(0)], [by_bot]), (["--all"], [by_bot, by_person])]:
        told = inbox.run("retry", *which).stderr
        assert "overtaken" in told and all(turn in told for turn in overtaken), told
    inbox.settle()
    assert [(turn["id"], turn["replay"], turn["newer"]) for turn in agent.turns] == [(waiting, True, [])]
    assert inbox.fates([by_bot, by_person, waiting]) == [("dead", None), ("dead", None), ("done", "replied")]
    assert whasp.got == {chat(0): ["re: sekrit cancel that"], chat(2): ["re: sekrit 2"]}


def test_an_undelivered_reply_is_unanswered_until_its_retry_sends_it_under_a_new_key(inbox, agent, whasp):
    event_id = inbox.say("sekrit", id="msg_asked")
    inbox.settle()
    (sent,) = whasp.keys.values()
    inbox.say("re: sekrit", kind="message.failed", id=sent["id"], error="sekrit undeliverable")
    inbox.settle()
    assert (inbox.fates([event_id]), inbox.unanswered()) == ([("done", "undelivered")], {event_id})

    assert inbox.json("retry", event_id) == ONE
    until(lambda: len(whasp.calls) == 2)
    inbox.settle()
    assert (whasp.got[CHAT], len(agent.calls)) == (["re: sekrit"] * 2, 1)
    assert [key.startswith("reply-msg_asked-") for key in whasp.keys] == [True, True]
    assert (inbox.fates([event_id]), inbox.unanswered()) == ([("done", "replied")], set())
    ids = [entry["id"] for entry in inbox.json("chat", CHAT)]
    assert ids == ["msg_asked", list(whasp.keys.values())[1]["id"]]


def test_the_monitor_counts_the_chats_that_wait_down_to_zero(stack, agent):
    def counts():
        return [line["UnansweredChats"] for line in stack.log_lines() if "UnansweredChats" in line]

    def swept():
        earlier = len(counts())
        stack.sweep()
        return until(lambda: counts()[earlier:])

    ids = answer_with(stack, agent, FATAL, b"OK", {}, {"reply": "sekrit"})[:2]
    ids += answer_with(stack, agent, b"OK")
    assert swept() == [2]
    stack.run("dismiss", *ids)
    assert swept() == [0]
