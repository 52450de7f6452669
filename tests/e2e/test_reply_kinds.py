"""Objects and Markdown in a reply, wrong values in an answer, and a dry run."""

import json

from mocks import HANG_UP
from receivers import CHAT, chat, said, until

IMAGE = {"image": {"url": "sekrit.jpg"}, "caption": "sekrit **map**"}
BUTTONS = {"text": "sekrit which?", "buttons": [{"id": "a", "title": "Tuesday"}]}


def test_objects_are_sent_once_in_order_and_only_to_their_chat(inbox, agent, whasp):
    def crash_after_send(call):
        whasp.usual(call)
        return inbox.crash() or HANG_UP

    reply = ["sekrit first", IMAGE | {"to": chat(0)}, BUTTONS | {"chat": chat(0)}, "sekrit last"]
    agent.script = [(200, {"reply": reply}), (200, {"reply": IMAGE})]
    whasp.script = [None, crash_after_send]
    event_id = inbox.say("sekrit where?")
    until(lambda: len(whasp.got[CHAT]) == 4)
    inbox.converse("sekrit again")

    image, buttons = IMAGE | {"to": CHAT}, BUTTONS | {"to": CHAT, "chat": CHAT}
    assert whasp.got == {CHAT: ["sekrit first", image, buttons, "sekrit last", image]}
    assert (len(agent.calls), len(whasp.calls)) == (2, 6)
    parts = inbox.show(event_id)["reply"]
    assert [part.get("object", part["text"]) for part in parts] == reply
    assert all(part["sent_at"] for part in parts)
    assert said(agent.turns[1]["history"])[1:] == [
        ("bot", text) for text in ("sekrit first", IMAGE["caption"], BUTTONS["text"], "sekrit last")
    ]


def test_markdown_is_converted_only_when_asked_for_and_never_in_an_object(inbox, agent, whasp):
    text = "# Hours\n\n**Open** *daily*, ~~not~~ `2*3`\n\n- [map](https://example.com/a_b)"
    agent.script = [
        (200, {"reply": [text, IMAGE], "format": "markdown"}),
        (200, {"reply": text}),
        (200, {"reply": text, "format": "text"}),
    ]
    inbox.converse("sekrit a", "sekrit b", "sekrit c")
    converted = "*Hours*\n\n*Open* _daily_, ~not~ `2*3`\n\n- map (https://example.com/a_b)"
    assert whasp.got == {CHAT: [converted, IMAGE | {"to": CHAT}, text, text]}


def test_a_wrong_value_makes_the_turn_dead_names_its_field_and_has_no_effect(inbox, agent, whasp):
    wrong = [
        ("draft", "true"),
        ("handoff", 1),
        ("format", "html"),
        ("format", True),
        ("state", "x" * (16 * 1024 - 1)),
        ("state", "é" * (8 * 1024)),
        ("reply", 1),
        ("reply", ["sekrit", ["sekrit"]]),
        ("reply", ["sekrit", {}]),
    ]
    good = {"reply": "sekrit", "state": "sekrit", "handoff": True}
    agent.script = [(200, good | {field: value}) for field, value in wrong]
    *ids, _ = inbox.converse(*(f"sekrit {number}" for number in range(len(wrong))), "sekrit last")
    rows = {row["id"]: row for row in inbox.json("list")}
    for event_id, (field, _) in zip(ids, wrong, strict=True):
        row = rows[event_id]
        assert (row["status"], row["attempts"]) == ("dead", 1) and f"`{field}`" in row["error"], row
    assert (agent.turns[-1]["state"], whasp.got) == (None, {CHAT: ["re: sekrit last"]})


def test_a_rust_handler_has_drafts_markdown_state_objects_and_handoffs_too(inbox, whasp):
    inbox.use_example("unruly")
    ids = []
    # While this reply is being sent, the rest queue up.
    whasp.script = [lambda _: ids.extend(inbox.say(text) for text in ("draft sekrit", "no wait"))]
    inbox.converse("sekrit")
    ids += inbox.converse("recall", "sekrit, for a person")
    assert whasp.got == {CHAT: ["attempt 1", "*2*", {"to": CHAT, "caption": "draft sekrit\nno wait"}]}
    assert [outcome for _, outcome in inbox.fates(ids)] == ["folded", "replied", "replied", "paused"]


def test_with_print_replies_the_agent_is_told_of_a_dry_run_and_an_object_is_printed(unstarted, agent, whasp):
    unstarted.arguments = ["--print-replies", "--json"]
    unstarted.start()
    agent.script = [(200, {"reply": ["sekrit", IMAGE]})]
    unstarted.converse("sekrit")
    lines = [json.loads(line) for line in unstarted.logs().splitlines() if line.startswith("{")]
    assert [line["reply"] for line in lines if "reply" in line] == ["sekrit", IMAGE]
    assert ([turn["dry_run"] for turn in agent.turns], whasp.calls) == ([True], [])
