"""Each example, run as its documentation says."""

import importlib
import json
import sqlite3
import sys
from contextlib import closing, contextmanager

import pytest
from pydantic import TypeAdapter

from local_aws import ROOT, free_port, server
from mocks import AGENT_TOKEN, API_KEY, request
from receivers import CHAT, until


def test_three_quick_messages_print_one_reply_with_no_account(unstarted):
    unstarted.settings, unstarted.arguments = {}, ["--print-replies"]
    unstarted.env = {name: value for name, value in unstarted.env.items() if not name.startswith("WHASP")}
    unstarted.use_example("echo")
    unstarted.run("send", "--text", "one", "--text", "two", "--text", "three\x1b[2J")
    unstarted.settle()
    assert printed(unstarted) == ["You said: one", "two", "three\\u001b[2J"]


@contextmanager
def python_agent(serve, **settings):
    port = free_port()
    url, env = f"http://127.0.0.1:{port}", {"PORT": str(port), "AGENT_TOKEN": AGENT_TOKEN}
    with server([sys.executable, ROOT / "examples/agent.py"], port, env=env, cwd=serve.folder):
        assert request(url, "{}") == 401
        serve.configure(AGENT_URL=url, **settings)
        yield


def converse(serve, *texts):
    """Each text waits for the answer to the one before. Returns the last one's id."""
    for text in texts:
        event_id = serve.say(text)
        serve.settle()
    return event_id


def printed(serve):
    return [line.split(": ", 1)[1] for line in serve.logs().splitlines() if line.startswith("  reply to")]


def bookings(serve):
    with closing(sqlite3.connect(serve.folder / "bookings.db")) as db:
        return [day for (day,) in db.execute("SELECT day FROM bookings")]


def test_the_python_agent_remembers_a_name_and_books_once_after_a_yes(unstarted, whasp):
    with python_agent(unstarted):
        converse(unstarted, "yes", "My name is Ada", "a table on tuesday")
        assert not (unstarted.folder / "bookings.db").exists()
        whasp.script = [(400, {})]
        unstarted.run("retry", converse(unstarted, "Yes!"), "--rerun")
        until(lambda: len(whasp.got[CHAT]) == 4)
        converse(unstarted, "yes", "Friday", "no", "yes")
    hello = "Hello, Ada. Which day would you like a table for?"
    assert whasp.got[CHAT] == [
        "Hello. Which day would you like a table for?",
        hello,
        "Shall I book a table for Tuesday, Ada? Say yes to confirm.",
        "Your table for Tuesday is booked, Ada, as number 1.",
        hello,
        "Shall I book a table for Friday, Ada? Say yes to confirm.",
        hello,
        hello,
    ]
    assert bookings(unstarted) == ["Tuesday"]


def test_the_python_agent_drafts_all_but_the_booking(unstarted, whasp):
    def interrupts(text):
        """The customer writes again before whasp has taken the reply."""

        def throttles(_call):
            unstarted.say(text)
            return 429, {}

        return [throttles]

    with python_agent(unstarted):
        whasp.script = interrupts("no wait, Wednesday")
        first = converse(unstarted, "Tuesday")
        whasp.script = interrupts("thanks")
        converse(unstarted, "yes")
    assert whasp.got[CHAT] == [
        "Shall I book a table for Wednesday? Say yes to confirm.",
        "Your table for Wednesday is booked, as number 1.",
        "Hello. Which day would you like a table for?",
    ]
    assert (unstarted.show(first)["outcome"], bookings(unstarted)) == ("folded", ["Wednesday"])


def test_the_python_agent_books_nothing_in_a_dry_run(unstarted):
    unstarted.arguments = ["--print-replies"]
    with python_agent(unstarted):
        converse(unstarted, "my name is Ada, and I would like a table on Tuesday", "yes")
    assert printed(unstarted) == [
        "Shall I book a table for Tuesday, Ada? Say yes to confirm.",
        "Your table for Tuesday is booked, Ada, as number 0.",
    ]
    assert not (unstarted.folder / "bookings.db").exists()


def test_the_n8n_workflow_ends_in_answers_that_use_each_field():
    """n8n itself is too heavy to run here."""
    workflow = json.loads((ROOT / "examples/n8n.json").read_text())
    webhook, *nodes = workflow["nodes"]
    assert (
        webhook["parameters"].items()
        >= {"httpMethod": "POST", "authentication": "headerAuth", "responseMode": "lastNode"}.items()
    )
    ends = [node["parameters"] for node in nodes if node["name"] not in workflow["connections"]]
    assert [{it["name"]: it["type"] for it in end["assignments"]["assignments"]} for end in ends] == [
        {"reply": "string", "handoff": "boolean"},
        {"reply": "string", "format": "string", "draft": "boolean", "state": "object"},
    ]


APIS = ["anthropic", "openai"]
# The vendors' SDKs take seconds to import, so one worker does that and runs all these tests.
llm = pytest.mark.xdist_group("llm")


def vendor(api):
    return importlib.import_module("vendors").APIS[api]


def use_llm(inbox, agent, api):
    # Now, and not while a turn waits for its answer.
    vendor(api)
    inbox.use_example(
        "llm", LLM_API=api, LLM_MODEL="m", LLM_URL=f"{agent.url}/v1", LLM_API_KEY="sekrit-llm-key"
    )


def system_prompt(body):
    return body.get("system") or body["messages"][0]["content"]


def says(api, *answer):
    return lambda call: (200, vendor(api)(call, *answer)[2].model_dump(mode="json"))


@llm
@pytest.mark.parametrize("api", APIS)
def test_the_llm_bot_speaks_each_api(inbox, agent, whasp, api):
    def model(call):
        parameters, entry, answer = vendor(api)(call, f"answer {len(whasp.calls)}")
        assert set(call.json) <= set(parameters.__annotations__)
        TypeAdapter(parameters).validate_python(call.json)
        TypeAdapter(list[entry]).validate_python(call.json["messages"])
        return 200, answer.model_dump(mode="json")

    use_llm(inbox, agent, api)
    agent.usual = model
    agent.script = [
        (429, {}, {"retry-after-ms": 2500}),
        (400, {}, {"x-should-retry": "true"}),
        None,
        (400, {"error": "sekrit"}),
    ]
    # One at a time, since the bot's answers are drafts.
    refused = converse(inbox, "sekrit", "refused")
    inbox.say(None, media={"type": "image"})
    inbox.say("our own", kind="message.sent")
    inbox.settle()
    assert agent.calls[1].at - agent.calls[0].at >= 2.5
    assert (whasp.got[CHAT], inbox.show(refused)["status"], len(agent.calls)) == (
        ["answer 0", "answer 1"],
        "dead",
        5,
    )
    prompt = [
        (entry["role"], entry["content"])
        for entry in agent.turns[-1]["messages"]
        if entry["role"] != "system"
    ]
    assert prompt == [
        ("user", "sekrit"),
        ("assistant", "answer 0"),
        ("user", "refused\n[a message with no text, such as a photo or a voice note]"),
    ]


@llm
@pytest.mark.parametrize("api", APIS)
def test_the_llm_bot_drafts_in_markdown(unstarted, agent, whasp, api):
    def is_corrected(call):
        unstarted.say("no wait, Wednesday")
        return says(api, "**Tuesday** is free.")(call)

    use_llm(unstarted, agent, api)
    agent.script, agent.usual = [is_corrected], says(api, "**Wednesday** is free.")
    first = converse(unstarted, "Tuesday")
    assert (whasp.got[CHAT], unstarted.show(first)["outcome"]) == (["*Wednesday* is free."], "folded")
    assert agent.turns[-1]["messages"][-1] == {"role": "user", "content": "Tuesday\nno wait, Wednesday"}
    assert "Markdown" in system_prompt(agent.turns[-1])


@llm
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("text", "sent"),
    [("One moment.\n\n[HANDOFF]", "One moment."), ("[HANDOFF]", "A colleague will answer you here.")],
)
def test_the_llm_bot_hands_off_when_asked_for_a_person(unstarted, agent, whasp, api, text, sent):
    use_llm(unstarted, agent, api)
    agent.usual = says(api, text)
    later = converse(unstarted, "a person, please", "hello?")
    assert (whasp.got[CHAT], len(agent.calls), unstarted.show(later)["outcome"]) == ([sent], 1, "paused")
    assert unstarted.status()["waiting_for_person"] == 1
    assert "[HANDOFF]" in system_prompt(agent.turns[0])


@llm
@pytest.mark.parametrize(
    ("api", "text", "stop", "cause", "attempts"),
    [
        ("anthropic", "We open at", "max_tokens", "unfinished", 6),
        ("anthropic", "", "max_tokens", "unfinished", 6),
        ("anthropic", "We open at", "model_context_window_exceeded", "unfinished", 6),
        ("anthropic", "Let me look", "pause_turn", "unfinished", 6),
        ("anthropic", " \n", "end_turn", "blank", 6),
        ("anthropic", "We open at", "refusal", "refused", 1),
        ("openai", "We open at", "length", "unfinished", 6),
        ("openai", None, "tool_calls", "unfinished", 6),
        ("openai", " \n", "stop", "blank", 6),
        ("openai", None, "stop", "blank", 6),
        ("openai", "We open at", "content_filter", "refused", 1),
    ],
)
def test_the_llm_bot_neither_sends_nor_hides_a_cut_or_blank_answer(
    unstarted, agent, whasp, api, text, stop, cause, attempts
):
    use_llm(unstarted, agent, api)
    agent.usual = says(api, text, stop)
    event_id = unstarted.say("sekrit")
    unstarted.settle()
    shown = unstarted.show(event_id)
    assert (shown["status"], shown["attempts"], whasp.calls) == ("dead", attempts, [])
    assert cause in shown["error"] and f"`{stop}`" in shown["error"]


@llm
@pytest.mark.parametrize("api", APIS)
def test_the_llm_bot_leaves_room_for_long_thinking(unstarted, agent, whasp, api):
    def thinks_first(call):
        limit = call.json.get("max_tokens") or call.json.get("max_completion_tokens")
        cut = ("", {"anthropic": "max_tokens", "openai": "length"}[api])
        return says(api, *(cut if limit and limit < 10_000 else ["At nine."]))(call)

    use_llm(unstarted, agent, api)
    agent.usual = thinks_first
    unstarted.say("sekrit")
    unstarted.settle()
    assert whasp.got[CHAT] == ["At nine."]


@llm
@pytest.mark.parametrize(("api", "status"), [("anthropic", 401), ("openai", 403)])
def test_the_llm_bot_fetches_a_refused_key_again(stack, agent, whasp, api, status):
    def model(call):
        if "revoked" not in str(call.headers):
            return says(api, "At nine.")(call)
        stack.store_secrets()
        # Six attempts then outlast the least gap between fetches, and not the cache's usual life.
        return status, {}, {"retry-after": 4, "x-should-retry": "false"}

    stack.store_credentials(WHASP_API_KEY=API_KEY, LLM_API_KEY="sekrit-revoked")
    use_llm(stack, agent, api)
    agent.usual = model
    stack.say("sekrit")
    stack.settle()
    assert "revoked" in str(agent.calls[0].headers) and whasp.got[CHAT] == ["At nine."]
