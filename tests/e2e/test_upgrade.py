"""The released build is upgraded with work of every kind in place, while deliveries keep coming."""

import json
import signal
import time
from collections import defaultdict

import pytest

from builds import CURRENT, RELEASED, Build
from local_aws import ROOT
from mocks import HANG_UP
from receivers import message, until
from stacks import Stack, deploy
from traffic import Traffic

pytestmark = pytest.mark.long

HISTORY_ENTRIES = 20
# A failing turn has a minute before it dies. An old worker that cannot read a chat hands the ticket
# back for six times this, so an overlap costs a ticket few of its six receives.
RETRY_BASE_SECONDS = 2


@pytest.fixture(autouse=True)
def released_build():
    assert (RELEASED.binaries / "whasp-inbox").exists(), "run `make released` first"


def chat(name):
    return f"+1555-{name}"


def reply_to(text):
    return [f"{text}: {part}" for part in ("one", "two", "three")] if "half-sent" in text else [f"re: {text}"]


def history(turn):
    return [(entry["role"], entry["text"]) for entry in turn["history"]]


def exchange(turn):
    """What a turn adds to its chat's history."""
    said = [("user", event["data"]["message"]["text"]) for event in turn["events"]]
    return said + [("assistant", text) for text in reply_to(turn["text"])]


class Desk:
    """A chat for each state that an event can be in. A message's text names its state."""

    def __init__(self, inbox, agent, whasp):
        self.inbox, self.agent, self.whasp = inbox, agent, whasp
        # Events by their text, in the order of delivery.
        self.events = {}
        # The texts whose turns fail for now.
        self.failing = set()
        self.dead, self.begun = [], ["retrying", "half-sent"]
        self.send = whasp.send
        agent.usual = self.answer

    def answer(self, call):
        text = call.json["text"]
        if text == "done":
            # These wait together behind this turn, and so make one burst.
            self.say("done", "leader")
            self.say("done", "large member", padding="x" * 500_000)
        if text in self.failing and "half-sent" not in text:
            return (500, b"") if text == "retrying" else (200, {"reply": ["too many parts"] * 33})
        return 200, {"reply": reply_to(text)}

    def send_or_fail(self, key, sent):
        text, _, part = sent["text"].rpartition(": ")
        if text not in self.failing or part != "two":
            return self.send(key, sent)
        # Unless it is refused, the part arrives and its answer is lost. Only its key stops a repeat.
        return (422, {}) if "dead" in text else self.send(key, sent) and HANG_UP

    def say(self, name, text=None, **fields):
        event = self.events[text or name] = message(text or name, chat(name), **fields)
        assert self.inbox.post(event) == 204

    def id(self, text):
        return self.events[text]["id"]

    def answered(self, name, text=None):
        until(lambda: reply_to(text or name)[-1] in self.whasp.got[chat(name)])

    def kill(self, name):
        self.failing.add(name)
        self.dead.append(name)
        self.say(name)
        until(lambda: self.inbox.show(self.id(name))["status"] == "dead")

    def stall(self, name):
        self.failing.add(name)
        self.say(name)
        until(lambda: self.inbox.show(self.id(name))["retry_at"])

    def fill_with_finished(self):
        self.say("done")
        self.say("erased", "to be erased")
        for name in ("dead", "dead and half-sent", "overtaken"):
            self.kill(name)
        self.say("overtaken", "later")
        self.answered("done", "leader\nlarge member")
        self.answered("overtaken", "later")
        until(lambda: self.inbox.show(self.id("to be erased"))["status"] == "done")
        self.inbox.run("erase", "--chat", chat("erased"), "--yes")
        until(lambda: self.inbox.status()["dead_letters"] == len(self.dead))

    def fill_with_unfinished(self):
        for name in self.begun:
            self.stall(name)
        self.say("retrying", "waiting")
        self.say("retrying", "large and waiting", padding="y" * 500_000)

    def check_that_both_tools_read_the_same(self):
        """Leaves the new tool in use."""
        fields = ("id", "type", "chat", "status", "received_at", "turn", "erased")

        def seen(build):
            self.inbox.cli = build.binaries / "whasp-inbox"
            rows = {row["id"]: row for row in self.inbox.json("list")}
            reply = self.inbox.show(self.id("dead and half-sent"))["reply"]
            status = self.inbox.status()
            return (
                {text: [rows[self.id(text)][name] for name in fields] for text in self.events},
                [(part["text"], part["sent_at"]) for part in reply],
                (status["dead"], status["dead_letters"]),
            )

        old = seen(RELEASED)
        assert seen(CURRENT) == old
        pending = {text for text, row in old[0].items() if "pending" in row}
        assert pending >= {*self.begun, "waiting", "large and waiting"}
        assert self.whasp.got[chat("half-sent")] == reply_to("half-sent")[:2]

    def finish(self, traffic, crashed=False):
        """Revives the dead, has every chat say one more thing, and checks all that has happened."""
        inbox = self.inbox
        for event in self.events.values():
            assert inbox.post(event) == 204
        inbox.settle()
        dead = sorted(row["id"] for row in inbox.json("list", "--status", "dead"))
        assert (dead, inbox.status()["dead_letters"]) == (sorted(map(self.id, self.dead)), len(self.dead))
        self.failing.clear()
        waiting = {row["id"] for row in inbox.json("list", "--unanswered")}
        assert waiting == {self.id(name) for name in self.dead if name != "overtaken"}
        assert f"{self.id('overtaken')} was left alone" in inbox.run("retry", "--all").stderr
        inbox.run("retry", self.id("overtaken"))
        inbox.settle()

        erased = self.events.pop("to be erased")
        delivered = traffic.by_chat()
        for event in self.events.values():
            delivered[event["data"]["message"]["chat"]].append(event)
        assert inbox.show(erased["id"])["erased"] and b"to be erased" not in inbox.stored_bytes()
        assert self.whasp.got.pop(chat("erased")) == ["re: to be erased"]
        for name in [*delivered, chat("erased")]:
            delivered[name].append(message("last", name))
            assert inbox.post(delivered[name][-1]) == 204
        inbox.settle()

        asked = defaultdict(list)
        for turn in self.agent.turns:
            asked[turn["chat"]].append(turn)
        assert asked[chat("erased")].pop(0)["id"] == erased["id"]
        assert set(asked) == set(delivered)
        for name, events in delivered.items():
            self.check_chat(name, events, asked[name], crashed)
        self.check_old_keys()

        ids = [erased["id"], *(event["id"] for events in delivered.values() for event in events)]
        rows = {row["id"]: row["status"] for row in inbox.json("list", "--all")}
        assert (rows, inbox.status()["dead_letters"]) == (dict.fromkeys(ids, "done"), 0)
        for text in ("large member", "large and waiting"):
            assert inbox.run("show", self.id(text), "--raw").stdout == json.dumps(self.events[text])

    def check_chat(self, name, events, asked, crashed):
        turns = list({turn["id"]: turn for turn in asked}.values())
        assert [event for turn in turns for event in turn["events"]] == events
        failed = name in map(chat, ("dead", "overtaken", "retrying", "dead by the new worker"))
        assert failed or crashed or len(asked) == len(turns), f"{name} was asked again"

        replies = [text for turn in turns for text in reply_to(turn["text"])]
        if name == chat("overtaken"):
            # The replay was answered after the later message.
            assert self.whasp.got[name] == ["re: later", "re: overtaken", "re: last"]
            assert sorted(history(turns[-1])) == sorted(exchange(turns[0]) + exchange(turns[1]))
            return
        assert self.whasp.got[name] == replies
        said = []
        for turn in turns:
            assert history(turn) == said[-HISTORY_ENTRIES:], turn["text"]
            said += exchange(turn)

    def check_old_keys(self):
        keys = defaultdict(set)
        for call in self.whasp.calls:
            if call.path == "/v1/messages":
                keys[call.json["text"]].add(call.headers["idempotency-key"])
        for name in (*self.begun, "dead and half-sent"):
            first = f"reply-{self.events[name]['data']['message']['id']}"
            for text, key in zip(reply_to(name), (first, f"{first}-2", f"{first}-3"), strict=False):
                assert keys[text] == {key}


@pytest.fixture
def open_desk(agent, whasp, monkeypatch):
    def open_on(inbox):
        inbox.cli = RELEASED.binaries / "whasp-inbox"
        desk = Desk(inbox, agent, whasp)
        monkeypatch.setattr(whasp, "send", desk.send_or_fail)
        return desk

    return open_on


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_a_file_is_upgraded_by_a_restart(unstarted, open_desk, how):
    serve, desk = unstarted, open_desk(unstarted)
    serve.program = RELEASED.binaries / "whasp-inbox"
    serve.configure(
        BURST_WINDOW="1s", BURST_MAX_WAIT="1s", RETRY_BASE=f"{RETRY_BASE_SECONDS}s", HANDLER_TIMEOUT="30s"
    )
    desk.fill_with_finished()

    with Traffic(serve) as traffic:
        traffic.wait_for(10)
        desk.fill_with_unfinished()
        desk.check_that_both_tools_read_the_same()
        assert "earlier release of `serve`" in serve.run("retry", "--all", check=False).stderr
        serve.process.send_signal(how)
        serve.process.wait(60)
        desk.failing -= set(desk.begun)
        serve.program = CURRENT.binaries / "whasp-inbox"
        serve.start()
        traffic.wait_for(20)
    desk.finish(traffic, crashed=how == signal.SIGKILL)


@pytest.fixture
def parameters(agent, whasp):
    return {
        "AgentUrl": agent.url,
        "WhaspApiUrl": whasp.url,
        "BurstWindowSeconds": 1,
        "BurstMaxWaitSeconds": 1,
        "RetryBaseSeconds": RETRY_BASE_SECONDS,
        "HandlerTimeoutSeconds": 30,
    }


@pytest.fixture
def released_stack(aws, whasp, tmp_path, parameters):
    deploy(aws, "upgraded", tmp_path, RELEASED, **parameters)
    stack = Stack(aws, "upgraded", tmp_path, whasp)
    stack.since = int(time.time() * 1000)
    stack.stop_schedule()
    stack.store_secrets()
    yield stack
    aws.client("cloudformation").delete_stack(StackName=stack.name)
    until(lambda: stack.worker not in str(stack.functions.list_functions()["Functions"]))


def test_a_stack_is_upgraded_with_old_and_new_functions_side_by_side(released_stack, open_desk, proxy):
    stack, desk = released_stack, open_desk(released_stack)

    def run(**builds):
        for function, build in builds.items():
            stack.replace_code(f"{function.title()}Function", build.binaries / function)

    # This one is left for a monitor to find.
    proxy.faults["SendMessage"] = lambda _: (200, {"MessageId": "never sent"})
    desk.say("no ticket")
    proxy.faults.clear()
    stack.age(minutes=16)
    desk.fill_with_finished()

    with Traffic(stack) as traffic:
        traffic.wait_for(5)
        # CloudFormation updates a function's role before its code. The parameters keep their values.
        deploy(stack.aws, stack.name, stack.folder, Build(ROOT, RELEASED.binaries))
        stack.stop_schedule()
        run(ingress=CURRENT, monitor=CURRENT)
        desk.say("new ingress and old worker", padding="z" * 500_000)
        desk.answered("new ingress and old worker")

        # The unfinished work is all the release's own. It comes last, since its attempts run out.
        run(ingress=RELEASED)
        desk.fill_with_unfinished()
        desk.check_that_both_tools_read_the_same()
        assert stack.depth(stack.queue) >= 4 and stack.depth(stack.dead_letters) == 3
        stack.sweep()

        run(worker=CURRENT)
        desk.failing -= set(desk.begun)
        run(monitor=RELEASED)
        desk.say("old ingress and new worker", padding="z" * 500_000)
        for name in ("old ingress and new worker", "no ticket", *desk.begun):
            desk.answered(name)
        # An old ingress cannot read what a new worker wrote. `finish` has the new one take this repeat.
        repeat = desk.events["old ingress and new worker"]
        until(lambda: stack.show(repeat["id"])["status"] == "done")
        assert stack.post(repeat) == 503
        desk.kill("dead by the new worker")
        desk.stall("half-sent by the new worker")

        run(worker=RELEASED)
        desk.failing.remove("half-sent by the new worker")
        traffic.wait_for(10)
        # The queue is served in order, so by then the old worker has met the chats of the new one.
        desk.say("old worker again")
        desk.answered("old worker again")
        run(worker=CURRENT)
        # The old monitor may give up on what it cannot read, as long as it leaves that whole.
        stack.functions.invoke(FunctionName=stack.outputs["MonitorFunction"], Payload="{}")

        deploy(stack.aws, stack.name, stack.folder, CURRENT)
        stack.sweep()
        traffic.wait_for(5)
    desk.finish(traffic)
    stack.check_logs()
