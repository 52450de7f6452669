"""`status` names whatever is wrong, with its fix, and `--check` exits with 1 until it is mended."""

import json
import threading

import pytest

from local_aws import ROOT
from mocks import API_KEY, Agent, AwsProxy, new_secret
from receivers import CHAT, HUNG_SECONDS, message, until

# With this, `status` cannot ask whasp itself.
NO_KEY = {"WHASP_API_KEY": ""}


def is_healthy(inbox, **options):
    until(lambda: inbox.json("status", **options)[0]["ok"])
    return inbox.json("status", "--check", **options)[0]["problems"] == []


def shows(inbox, problem, fix, **options):
    """Waits for the problem, and says whether it is the only one and is given with that fix."""
    until(lambda: problem in inbox.run("status", **options).stdout)
    checked = inbox.run("status", "--check", check=False, **options)
    assert checked.returncode == 1
    (line,) = (line for line in checked.stdout.splitlines() if line.startswith("! "))
    return problem in line and fix in line


def refuse(inbox, times):
    assert [inbox.post(message("sekrit"), secret=new_secret()) for _ in range(times)] == [401] * times


def rate(inbox, health, at):
    event = json.loads((ROOT / "events/number.status_changed.json").read_text())
    event["data"]["number"]["health"] = health
    assert inbox.post(event | {"id": f"evt_{health}", "created_at": at}) == 204
    inbox.settle()


@pytest.fixture
def working(inbox):
    """An inbox that has just answered. The 401s that earlier tests left in a stack's log no longer count."""
    inbox.converse("sekrit hello")
    assert is_healthy(inbox)
    return inbox


def test_a_rust_handler_needs_no_agent_url_to_be_healthy(serve, whasp):
    serve.use_example("echo", AGENT_URL="")
    serve.converse("sekrit")
    assert serve.json("status", "--check")[0]["ok"] and whasp.got[CHAT]


def test_a_stopped_serve_is_a_problem(serve):
    assert is_healthy(serve)
    serve.stop()
    assert shows(serve, "`serve` is not running", "Start it")
    serve.start()
    assert is_healthy(serve)


def test_a_wrong_secret_is_a_problem_until_a_delivery_gets_in(working):
    refuse(working, 5)
    assert shows(working, "has got 401", "webhook rotate")
    working.converse("sekrit again")
    assert is_healthy(working)


def test_a_strangers_bad_signatures_among_good_deliveries_are_no_problem(working):
    for _ in range(2):
        working.converse("sekrit")
        refuse(working, 4)
    until(lambda: working.logs().count("refused") >= 8)
    assert working.json("status", "--check")[0]["problems"] == []


def test_one_401_is_a_problem_where_no_delivery_has_got_in(serve):
    refuse(serve, 1)
    assert shows(serve, "has got 401", "webhook test")


def test_a_log_that_cannot_be_read_is_named_and_fails_no_check(stack, proxy):
    proxy.faults["FilterLogEvents"] = lambda _: (400, {"__type": "AccessDeniedException"})
    (status,) = stack.json("status", "--check", env={"AWS_ENDPOINT_URL": proxy.url})
    assert ["logs:FilterLogEvents" in problem for problem in status["problems"]] == [True]


def test_a_refused_api_key_is_a_problem_before_any_reply_fails(working, whasp):
    whasp.api_key = "another"
    assert shows(working, "whasp refuses the API key", "Set WHASP_API_KEY")
    whasp.api_key = API_KEY
    assert is_healthy(working)


def test_a_refused_api_key_shows_in_the_replies_that_fail(serve, whasp):
    whasp.api_key = "another"
    serve.say("sekrit")
    assert shows(serve, "whasp refuses the API key", "Set WHASP_API_KEY", env=NO_KEY)
    whasp.api_key = API_KEY
    until(lambda: whasp.got[CHAT])
    assert is_healthy(serve)


def test_an_unreachable_agent_is_a_problem_until_its_chats_have_caught_up(working, whasp):
    agent = Agent(listening=False)
    working.configure(AGENT_URL=agent.url)
    working.say("sekrit again")
    assert shows(working, "The agent is unreachable", "Start it")
    agent.listen()
    until(lambda: working.sweep() or working.status()["ok"])
    assert is_healthy(working) and whasp.got[CHAT][-1] == "re: sekrit again"


def test_a_failing_turn_that_dies_while_status_reads_still_fails_the_check(stack, agent):
    reading = threading.Event()
    agent.script = [(401, b"")] * 5 + [lambda _: reading.wait(HUNG_SECONDS) and (401, b"")]
    event_id = stack.say("sekrit")
    until(lambda: len(agent.calls) == 6)

    def die_before_the_chat_is_read(call):
        if b"chat#" in call.raw:
            reading.set()
            until(lambda: stack.show(event_id)["status"] == "dead")

    slow = AwsProxy(stack.aws.port)
    slow.faults = dict.fromkeys(("GetItem", "BatchGetItem"), die_before_the_chat_is_read)
    (status,) = stack.json("status", "--check", check=False, env={"AWS_ENDPOINT_URL": slow.url})
    assert reading.is_set() and status["dead"] == 1


def test_a_number_is_a_problem_while_its_latest_rating_is_critical(working):
    first, second, third = (message("")["created_at"] for _ in range(3))
    rate(working, "critical", second)
    rate(working, "warning", first)
    assert shows(working, "+15555550100 as critical", "Send less")
    rate(working, "good", third)
    assert is_healthy(working)


def test_a_lost_delivery_is_a_problem_while_whasp_lists_it(working, whasp):
    whasp.deliveries = [{"status": status} for status in ("delivered", "pending", "failed", "no_endpoint")]
    assert shows(working, "whasp has lost 2 events", "webhook deliveries")
    del whasp.deliveries[2:]
    assert is_healthy(working)


def test_a_listing_that_fails_is_named_and_fails_no_check(serve, whasp):
    whasp.listing = (500, b"sekrit")
    assert serve.json("status", "--check")[0]["problems"] == [
        "Could not ask whasp for lost deliveries: whasp error."
    ]


@pytest.mark.long
def test_with_no_key_status_says_what_serve_has_heard(serve, whasp):
    whasp.deliveries = [{"status": "failed"}]
    assert shows(serve, "whasp has lost 1 event", "webhook deliveries", env=NO_KEY)
    whasp.listing = (500, b"")
    assert "whasp has lost 1 event" in serve.run("status", "--check", check=False).stdout


@pytest.mark.long
def test_a_good_key_in_the_shell_does_not_hide_that_serve_has_a_bad_one(unstarted):
    unstarted.configure(WHASP_API_KEY="sekrit-revoked")
    assert shows(unstarted, "whasp refuses the API key", "WHASP_API_KEY", env=NO_KEY)
    assert "whasp refuses the API key" in unstarted.run("status", "--check", check=False).stdout


@pytest.mark.parametrize("answer", [{"reply": ["x"] * 33}, {"handoff": True}], ids=["dead", "handoff"])
def test_a_customer_who_waits_fails_the_check(serve, agent, answer):
    agent.script = [(200, answer)]
    ids = serve.converse("sekrit")
    assert serve.run("status", "--check", check=False).returncode == 1
    serve.run("dismiss", *ids)
    assert is_healthy(serve)
