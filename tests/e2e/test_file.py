"""The SQLite file, and the disk that it is on."""

import os
import re
import resource
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from mocks import request
from receivers import CHAT, message, until


def test_expired_records_are_removed(serve):
    old, new = serve.say("old"), serve.say("new")
    serve.settle()
    with closing(sqlite3.connect(serve.folder / "inbox.db", isolation_level=None)) as db:
        db.execute("UPDATE records SET expires_at = 1 WHERE id = ?", (old,))
    serve.crash()
    until(lambda: [row["id"] for row in serve.json("list")] == [new])


def test_a_locked_file_is_a_503_and_a_running_turn_outlasts_it(serve, agent, whasp):
    release = threading.Event()
    agent.script = [lambda _: release.wait(30) and None]
    serve.say("running")
    until(lambda: agent.calls)
    event = message("locked out")
    with closing(sqlite3.connect(serve.folder / "inbox.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        release.set()
        assert serve.post(event) == 503
        assert serve.status()["pending"] == 1
    assert serve.post(event) == 204
    serve.settle()
    assert (agent.texts, whasp.got[CHAT]) == (["running", "locked out"], ["re: running", "re: locked out"])


@pytest.mark.parametrize("name", ["inbox.db", "inbox.db-wal"])
def test_a_file_that_has_been_moved_away_is_a_503(serve, agent, name):
    event = message("hi")
    os.rename(serve.folder / name, serve.folder / "elsewhere")
    assert serve.post(event) == 503 and until(lambda: "moved or deleted" in serve.logs())
    os.rename(serve.folder / "elsewhere", serve.folder / name)
    assert serve.post(event) == 204
    serve.settle()
    assert agent.texts == ["hi"]


def test_a_full_disk_is_a_503_and_nothing_acknowledged_is_lost(unstarted, agent, whasp):
    # A limit on the size of files makes writes fail as a full disk does, and can be lifted.
    unstarted.options = {"preexec_fn": lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN)}
    serve = unstarted
    serve.start()
    resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))
    events, refused = [], []
    while len(refused) < 3:
        assert len(events) < 2000, "the disk never filled"
        events.append(message(str(len(events)), f"+1555{len(events)}"))
        if (status := serve.post(events[-1])) != 204:
            assert status == 503
            refused.append(events[-1])
    resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert [serve.post(event) for event in refused] == [204] * 3
    serve.settle()
    assert whasp.got == {f"+1555{n}": [f"re: {n}"] for n in range(len(events))}
    assert len(agent.calls) == len(events)


def test_an_idle_serve_has_everything_in_the_main_file(serve):
    for number in range(300):
        serve.say("hi", f"+1555{number}")
    serve.settle()

    def done_in_the_main_file_alone():
        copy = shutil.copy(serve.folder / "inbox.db", serve.folder / "copy.db")
        with (
            closing(sqlite3.connect(f"file:{copy}?immutable=1", uri=True)) as db,
            suppress(sqlite3.DatabaseError),
        ):
            return db.execute("SELECT count(*) FROM records WHERE status = 'done'").fetchone()[0]

    until(lambda: done_in_the_main_file_alone() == 300)


@pytest.fixture
def small_disk(tmp_path):
    """A command that runs another where `disk` is a file system of 12 MB, and our way to that folder."""
    (tmp_path / "disk").mkdir()
    script = "mount -t tmpfs -o size=12m tmpfs disk && echo mounted && read line"
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no user namespaces, so a small disk cannot be mounted")
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--wd", "--preserve-credentials"]
        yield enter, Path(f"/proc/{holder.pid}/cwd/disk")


def test_a_small_disk_fills_with_events_and_not_with_wal_and_serve_says_so(small_disk, unstarted, whasp):
    serve, (serve.wrapper, disk), serve.arguments = unstarted, small_disk, ["--db", "disk/inbox.db"]
    healthz = serve.url.replace("whasp/webhook", "healthz")
    (disk / "ballast").write_bytes(b"x" * 4_000_000)
    serve.start()
    for number in range(1000):
        serve.say("hi", f"+1555{number}")
    until(lambda: len(whasp.got) == 1000)
    assert request(healthz, method="GET") == 200

    stored = next(n for n in range(1000) if serve.post(message("x" * 8000, kind="other")) != 204)
    assert stored > 300 and until(lambda: "the disk is nearly full" in serve.logs())
    (disk / "more").write_bytes(b"x" * 100_000)
    serve.crash()
    assert request(healthz, method="GET") == 503
    (disk / "ballast").unlink()
    until(lambda: request(healthz, method="GET") == 200)
    serve.say("again")
    until(lambda: whasp.got[CHAT])


def test_a_restored_file_is_made_private(serve):
    serve.say("hi")
    serve.stop()
    for path in serve.folder.glob("inbox.db*"):
        if not path.name.endswith("-lock"):
            path.chmod(0o644)
    serve.start()
    assert {path.stat().st_mode & 0o777 for path in serve.folder.glob("inbox.db*")} == {0o600}


def test_send_on_a_backup_does_not_reach_the_live_serve(serve):
    with closing(sqlite3.connect(serve.folder / "inbox.db")) as db:
        db.execute("VACUUM INTO ?", (str(serve.folder / "copy.db"),))
    for file in ("copy.db", "absent.db"):
        refused = serve.run("send", "--db", file, env=serve.settings, check=False)
        assert re.search(f"no `serve` is running on .*{file}", refused.stderr)
    assert serve.json("list") == []
    assert serve.run("send", env=serve.settings).stdout.endswith(f"from {serve.url}\n")
