"""`serve` as a process: its first minute, its end, and its settings."""

import http.client
import json
import os
import re
import shlex
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress

import pytest

from local_aws import ROOT
from receivers import CHAT, message, until


def test_with_no_setting_it_prints_a_command_that_works(unstarted):
    unstarted.settings = {}
    unstarted.start()
    (command,) = until(lambda: re.findall(r"^    (.* send .*)\n", unstarted.logs(), re.MULTILINE))
    sent = subprocess.run(
        shlex.split(command),
        cwd=unstarted.folder,
        env=unstarted.env,
        capture_output=True,
        text=True,
        check=True,
    )
    until(lambda: re.search(f"done +{sent.stdout.split()[0]}", unstarted.logs()))
    assert {os.stat(path).st_mode & 0o777 for path in unstarted.folder.glob("inbox.db*")} == {0o600}
    secret = unstarted.run("webhook", "secret").stdout.strip()
    unstarted.crash()
    assert unstarted.post(message("hi"), secret=secret) == 204


@pytest.mark.parametrize("secret", ["whsec_", "whsec_not*base64", "whsec_MfKQ"])
def test_a_useless_secret_is_refused_at_the_start(unstarted, secret):
    failed = unstarted.run(
        "serve", "--listen", "127.0.0.1:0", check=False, env={"WHASP_WEBHOOK_SECRET": secret}
    )
    assert "WHASP_WEBHOOK_SECRET" in failed.stderr and "not*" not in failed.stderr


def test_a_second_serve_is_refused_and_so_is_another_programs_file(serve):
    os.symlink("inbox.db", serve.folder / "link.db")
    with closing(sqlite3.connect(serve.folder / "other.db")) as other:
        other.execute("CREATE TABLE theirs (x)")
    for file, cause in [
        ("inbox.db", "another `whasp"),
        ("link.db", "another `whasp"),
        ("other.db", "not a whasp-inbox file"),
    ]:
        assert cause in serve.run("serve", "--listen", "127.0.0.1:0", "--db", file, check=False).stderr
    serve.say("still here")


def test_sigterm_lets_the_running_turn_finish_and_keeps_the_rest_in_order(serve, agent, whasp):
    release = threading.Event()
    agent.script = [lambda _: release.wait(30) and None]
    for number in range(5):
        serve.say(str(number))
    until(lambda: agent.calls)
    serve.process.send_signal(signal.SIGTERM)
    until(lambda: "stopping" in serve.logs())
    # Deliveries get in for as long as that turn runs.
    serve.say("5")
    release.set()
    assert (serve.process.wait(30), whasp.got[CHAT]) == (0, ["re: 0"])
    serve.start()
    serve.settle()
    assert [(turn["text"], turn["attempt"]) for turn in agent.turns] == [
        (str(number), 1) for number in range(6)
    ]


@pytest.mark.parametrize("signals", [1, 2])
def test_a_log_that_nobody_reads_stops_neither_deliveries_nor_a_signal(unstarted, agent, signals):
    serve, release = unstarted, threading.Event()
    agent.script = [lambda _: release.wait(60) and None] * (signals - 1)
    command = [serve.program, "serve", "--listen", f"127.0.0.1:{serve.port}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "pipesize": 4096}
    serve.process = subprocess.Popen(command, cwd=serve.folder, env=serve.env | serve.settings, **pipes)
    assert b"Listening" in serve.process.stdout.readline()
    for number in range(200):
        serve.say("hi", f"+1555{number}")
    for _ in range(signals):
        serve.process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            serve.process.wait(0.5)
    assert (serve.process.wait(30), len(serve.json("list"))) == (signals - 1, 200)
    release.set()


def test_log_lines_that_are_dropped_are_counted(unstarted):
    serve, lines = unstarted, 20_000
    # With a key, it would also log what whasp says of lost deliveries.
    serve.settings["WHASP_API_KEY"] = ""
    command = [serve.program, "serve", "--json", "--listen", f"127.0.0.1:{serve.port}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    serve.process = subprocess.Popen(command, cwd=serve.folder, env=serve.env | serve.settings, **pipes)
    assert b"Listening" in serve.process.stderr.readline()
    with closing(http.client.HTTPConnection("127.0.0.1", serve.port, timeout=30)) as client:
        for _ in range(lines):
            client.request("POST", "/whasp/webhook")
            assert client.getresponse().read()
    written = 0
    while "dropped" not in (line := json.loads(serve.process.stdout.readline()))["message"]:
        written += 1
    assert written + line["lines"] == lines


def test_a_misleading_setting_is_named_by_serve_and_by_status(serve):
    serve.configure(AGENT_EVENTS="message.send", BURST_WINDOW="15s")

    def names_both(said):
        return "AGENT_EVENTS names message.send" in said and "BURST_WINDOW is 15s" in said

    until(lambda: names_both(serve.logs()))
    assert names_both(serve.run("status").stdout)


def test_a_restart_keeps_a_retrys_wait_and_place_and_takes_up_a_retry_made_meanwhile(serve, agent):
    serve.configure(RETRY_BASE="2s")
    agent.script = [(200, {"reply": ["x"] * 33}), (500, b"")]
    _, waiting, _ = (serve.say(text) for text in ("dead", "waiting", "behind"))
    until(lambda: serve.show(waiting)["retry_at"])
    serve.stop()
    serve.run("retry", "--all")
    serve.start()
    serve.settle()
    assert agent.texts == ["dead", "waiting", "waiting", "behind", "dead"]
    assert agent.calls[2].at - agent.calls[1].at >= 2


def test_print_replies_does_not_use_up_a_real_backlog(serve):
    serve.configure(BURST_WINDOW="5m", BURST_MAX_WAIT="5m")
    serve.say("waiting")
    serve.stop()
    refused = serve.run("serve", "--listen", "127.0.0.1:0", "--print-replies", check=False, timeout=60)
    assert "customers waiting" in refused.stderr


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("\ufeffAGENT_TOKEN=a1\r\n# comment\r\n", None),
        ("\n  export AGENT_TOKEN = 'a1' # comment", None),
        (b"A=My App\nB=O'Brien\nC=\xe9$x\nD=0\nD=1\nE=1\nAGENT_TOKEN=a${E}\n", None),
        ("AGENT_TOKEN=a1${NOT_SET}sekrit\n", "AGENT_TOKEN holds a $"),
        ("A=1\nAGENT_TOKEN=a1 sekrit\n", "line 2"),
        ("AGENT_TOKEN=a1$sekrit\n", "AGENT_TOKEN holds a $"),
        ("AGENT_TOKEN=a1\nAGENT_TOKEN=sekrit\n", "AGENT_TOKEN is set twice"),
        ("AGENT_TOKEN=a1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_dotenv_is_read_or_refused_by_cause(unstarted, agent, saved, cause):
    (unstarted.folder / ".env").write_bytes(saved if isinstance(saved, bytes) else saved.encode())
    del unstarted.settings["AGENT_TOKEN"]
    if cause:
        error = unstarted.run("status", check=False).stderr
        assert cause in error and "sekrit" not in error
    else:
        unstarted.start()
        unstarted.say("hi")
        assert until(lambda: agent.calls)[0].headers["authorization"] == "Bearer a1"


def test_send_reads_a_file_as_windows_saves_it_or_says_why_not(serve, agent):
    sample, file = (ROOT / "events/message.received.json").read_text(), serve.folder / "event.json"
    file.write_bytes(sample.replace("\n", "\r\n").encode("utf-8-sig"))
    serve.run("send", file, "--chat", "+15550", env=serve.settings)
    assert [(turn["chat"], turn["text"]) for turn in until(lambda: agent.turns)] == [
        ("+15550", "Are you open on Sunday?")
    ]
    for saved, cause in [
        (sample.encode("utf-16"), "UTF-8"),
        (b'{"type": "a",}', "line 1 column 14"),
        (b"[]", 'no "type"'),
    ]:
        file.write_bytes(saved)
        assert cause in serve.run("send", file, check=False).stderr
