"""The console's server: who gets in, and what its calls touch. tests/browser has the page."""

import http.client
import json
import subprocess
import uuid
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from receivers import CHAT, chat, said


class Console:
    def __init__(self, url):
        self.url = urlsplit(url)
        assert self.url.hostname == "127.0.0.1"

    def request(self, method, path, body=None, **headers):
        with closing(http.client.HTTPConnection(self.url.netloc, timeout=30)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def call(self, name, expect=200, **fields):
        status, body = self.request("POST", f"{self.url.path}api/{name}", json.dumps(fields))
        assert status == expect, body
        return json.loads(body)

    def try_bot(self, text, **fields):
        return self.call("try", text=text, **{"key": uuid.uuid4().hex} | fields)["chat"]


@contextmanager
def opened(inbox, **env):
    command = [inbox.cli, "console", "--json", *inbox.flags]
    with subprocess.Popen(command, cwd=inbox.folder, env=inbox.env | env, stdout=subprocess.PIPE) as process:
        try:
            yield Console(json.loads(process.stdout.readline())["url"])
        finally:
            process.kill()


@pytest.fixture
def console(inbox):
    with opened(inbox) as console:
        yield console


def test_it_opens_only_by_its_own_link_from_its_own_page(serve, whasp):
    serve.converse("sekrit")
    with opened(serve) as console, opened(serve) as other:
        link, port = console.url.path, console.url.port
        say = json.dumps({"chat": CHAT, "text": "sekrit forged", "key": "k"})
        for path, headers in [
            *((wrong, {}) for wrong in ("/", "//", other.url.path, link[:-2] + "/", link[:-1] + "0/")),
            *((link, {"host": host}) for host in (f"foreign.invalid:{port}", "127.0.0.1.foreign.invalid")),
            *(
                (link, {"origin": it})
                for it in ("http://foreign.invalid", "null", f"http://{other.url.netloc}")
            ),
        ]:
            assert console.request("GET", path, **headers)[0] == 403, (path, headers)
            assert console.request("POST", f"{path}api/say", say, **headers)[0] == 403, (path, headers)
        assert console.request("GET", f"{link}api/chats")[0] == 404
        for host in (console.url.netloc, "localhost:8080"):
            assert console.request("GET", link, host=host, origin=f"http://{host}")[0] == 200
    serve.settle()
    assert whasp.got == {CHAT: ["re: sekrit"]}


def test_it_listens_only_on_loopback_and_never_on_the_webhooks_port(serve):
    def refusal(address):
        return serve.run("console", "--listen", address, check=False, timeout=30).stderr

    # `serve` has this port, so nothing would listen even if the check were gone.
    assert "only on loopback" in refusal(f"0.0.0.0:{serve.port}")
    serve.stop()
    assert "the webhook's port" in refusal(f"127.0.0.1:{serve.port}")


def test_a_call_that_is_wrong_says_why(serve):
    with opened(serve) as console:
        for name, why in [("absent", "no such call"), ("erase", "no chat"), ("retry", "no event")]:
            assert why in console.call(name, expect=400)["error"]
        assert console.request("POST", f"{console.url.path}api/chats", "{")[0] == 400
        assert console.call("chats")["chats"] == []


def test_a_trial_meets_the_real_agent_and_never_whasp(inbox, console, agent, whasp):
    agent.script = [(200, {"reply": ["sekrit hello", {"image": "sekrit"}], "state": "sekrit met"})]
    trial = console.try_bot("sekrit hi", key="once")
    assert trial.endswith("@trial.invalid") and console.try_bot("sekrit hi", key="once") == trial
    inbox.settle()
    console.try_bot("sekrit again", chat=trial)
    inbox.run("say", "--chat", trial, "--text", "sekrit, Ann here")
    inbox.settle()

    first, second = agent.turns
    assert (first["dry_run"], second["dry_run"], second["state"]) == (True, True, "sekrit met")
    assert said(second["history"])[:2] == [("customer", "sekrit hi"), ("bot", "sekrit hello")]
    assert "re: sekrit again" in json.dumps(console.call("chat", chat=trial))
    assert (whasp.calls, console.call("chats")["chats"]) == ([], [])


def test_a_trial_that_goes_wrong_ends_at_once_and_needs_nobody(inbox, console, agent, whasp):
    answers = {"down": (503, b"sekrit"), "odd": (200, b"OK"), "person": (200, {"handoff": True})}
    agent.usual = lambda call: answers[call.json["text"]]
    trials = [console.try_bot(text) for text in answers]
    inbox.settle()
    (failed,) = console.call("chat", chat=trials[0])["turns"]
    assert "HTTP 503" in failed["error"] and sorted(agent.texts) == sorted(answers)
    status = inbox.status()
    counts = ("unanswered", "waiting_for_person", "dead", "dead_letters", "stranded")
    assert ([status[name] for name in counts], inbox.unanswered(), whasp.calls) == ([0] * 5, set(), [])


def test_a_trial_cannot_write_in_a_customers_chat(inbox, console):
    assert "no trial chat" in console.call("try", expect=400, chat=CHAT, text="sekrit", key="k")["error"]
    assert inbox.json("list") == []


def test_no_call_scans_a_stacks_table(stack, proxy, agent, whasp):
    agent.script = [(200, {"reply": ["x"] * 33})] * 2
    retried, dismissed = (stack.converse("sekrit", chat=chat(number))[0] for number in range(2))
    proxy.calls.clear()
    with opened(stack, AWS_ENDPOINT_URL=proxy.url) as console:
        assert len(console.call("chats")["chats"]) == 2
        assert "Query" in map(proxy.operation, proxy.calls), "the console's calls pass the proxy"
        assert [row["chat"] for row in console.call("chats", find="1 555 555 0001")["chats"]] == [chat(1)]
        for name in ("about", "charts", "health", "chat", "pause", "say", "resume", "try"):
            console.call(name, chat=None if name == "try" else chat(1), text="sekrit", key="k")
        for name, event_id in [("event", retried), ("retry", retried), ("dismiss", dismissed)]:
            console.call(name, id=event_id)
        stack.settle()
        console.call("erase", id=retried)
        console.call("erase", chat=chat(1))
    assert "Scan" not in map(proxy.operation, proxy.calls)
    assert whasp.got == {chat(0): ["re: sekrit"], chat(1): ["sekrit"]}
