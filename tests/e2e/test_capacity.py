"""`serve` finds how many turns its agent can take."""

import resource
import threading
import time
from collections import Counter

import pytest

from receivers import CHAT, chat, until

OK = (200, {"reply": "ok"})


@pytest.mark.parametrize("queues", [False, True], ids=["refuses", "queues"])
def test_an_agent_with_ten_slots_gets_every_turn_done(serve, agent, whasp, queues):
    slots = threading.Semaphore(10)

    def answer(_):
        if not slots.acquire(blocking=queues):
            return 429, b""
        time.sleep(0.2)
        slots.release()
        return OK

    agent.usual = answer
    serve.configure(RETRY_BASE="50ms", RETRY_FOR="0s")
    for number in range(300):
        serve.say("hi", chat(number))
    serve.settle()
    assert (len(whasp.got), serve.status()["dead"]) == (300, 0)
    assert len(agent.calls) <= (300 if queues else 450)


def limit_open_files(serve, open_files):
    if open_files:
        serve.options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (open_files,) * 2)}


@pytest.mark.parametrize(("open_files", "at_once"), [(None, range(51, 201)), (256, range(17, 49))])
def test_a_slow_agent_with_room_gets_as_many_more_as_the_open_files_allow(
    unstarted, agent, open_files, at_once
):
    serve, now, most, written = unstarted, Counter(), [], threading.Event()
    limit_open_files(serve, open_files)

    def answer(_):
        now["calls"] += 1
        most.append(now["calls"])
        written.wait(60)
        time.sleep(2)
        now["calls"] -= 1
        return OK

    agent.usual = answer
    serve.configure(HANDLER_TIMEOUT="10m")
    for number in range(200):
        serve.say("hi", chat(number))
    written.set()
    serve.settle()
    assert max(most) in at_once
    assert ("256 open files allows 48 turns" in serve.logs()) == bool(open_files)


@pytest.mark.parametrize("open_files", [256, None])
def test_turns_that_hang_hold_up_no_later_chat(unstarted, agent, whasp, open_files):
    serve, release = unstarted, threading.Event()
    limit_open_files(serve, open_files)
    agent.usual = lambda call: (call.json["text"] == "healthy" or release.wait(600)) and OK
    serve.configure(HANDLER_TIMEOUT="15m")
    for number in range(200):
        serve.say("hang", chat(1000 + number))
    serve.say("healthy")
    until(lambda: whasp.got[CHAT])
    release.set()
    serve.settle()
    assert {row["attempts"] for row in serve.json("list")} == {1}


def test_status_says_when_the_ceiling_holds_a_backlog(serve, agent):
    release = threading.Event()
    agent.usual = lambda _: release.wait(600) and OK
    serve.configure(MAX_CONCURRENCY="2", BURST_MAX_WAIT="0s", HANDLER_TIMEOUT="15m")
    for number in (0, 1, 1):
        serve.say("hi", chat(number))
    until(lambda: len(agent.calls) == 2)
    assert serve.status()["problems"] == []
    serve.say("hi", chat(2))
    (problem,) = serve.json("status", "--check")[0]["problems"]
    assert "only 2 turns can run at once" in problem and "MAX_CONCURRENCY" in problem
    release.set()
    serve.settle()
