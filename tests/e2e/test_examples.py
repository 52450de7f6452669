"""Each example, run as its documentation says."""

import importlib
import sqlite3
import sys
from contextlib import closing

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
    printed = [
        line.split(": ", 1)[1] for line in unstarted.logs().splitlines() if line.startswith("  reply to")
    ]
    assert printed == ["You said: one", "two", "three\\u001b[2J"]


def test_the_python_agent_books_once_per_turn(serve, whasp):
    port = free_port()
    url, env = f"http://127.0.0.1:{port}", {"PORT": str(port), "AGENT_TOKEN": AGENT_TOKEN}
    with server([sys.executable, ROOT / "examples/agent.py"], port, env=env, cwd=serve.folder):
        assert request(url, "{}") == 401
        serve.configure(AGENT_URL=url)
        whasp.script = [(400, {})]
        first = serve.say("book a table")
        serve.settle()
        serve.run("retry", first, "--rerun")
        until(lambda: whasp.got[CHAT])
        serve.say("book another")
        serve.settle()
    assert whasp.got[CHAT] == [f"Your table is booked, as number {number}." for number in (1, 2)]
    with closing(sqlite3.connect(serve.folder / "bookings.db")) as bookings:
        assert bookings.execute("SELECT count(*) FROM bookings").fetchone() == (2,)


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
    _, refused, _ = inbox.say("sekrit"), inbox.say("refused"), inbox.say(None, media={"type": "image"})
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
