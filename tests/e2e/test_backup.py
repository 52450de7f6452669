"""`backup`, and restoring as the manual says."""

import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from manual import documented, shell
from receivers import CHAT, chat, message, said, until


def test_a_copy_made_under_load_is_private_whole_and_of_one_moment(serve):
    acknowledged, stop, copies = [], threading.Event(), {}

    def deliver():
        while not stop.is_set() and len(acknowledged) < 2000:
            acknowledged.append(serve.say("sekrit", chat(len(acknowledged) % 100)))

    with ThreadPoolExecutor() as pool:
        load = pool.submit(deliver)
        until(lambda: len(acknowledged) > 20)
        for name in ("0.db", "1.db", "2.db"):
            copies[name] = len(acknowledged)
            serve.run("backup", name, umask=0)
        stop.set()
        load.result()

    assert {path.name for path in serve.folder.iterdir() if "inbox.db" not in path.name} == {
        *copies,
        "serve.log",
    }
    for name, before in copies.items():
        assert os.stat(serve.folder / name).st_mode & 0o777 == 0o600
        with closing(sqlite3.connect(serve.folder / name)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = serve.json("list", "--all", "--db", name)
        assert len(rows) >= before and {row["id"] for row in rows} == set(acknowledged[: len(rows)])
        # An event that is done has its outcome from its turn, which is another row.
        assert {(row["status"], row["outcome"]) for row in rows} <= {("pending", None), ("done", "replied")}


def test_a_backup_replaces_nothing(serve):
    (serve.folder / "taken").write_text("mine")
    (serve.folder / "link").symlink_to("nowhere")
    for name in ("taken", "link", "inbox.db", "."):
        assert "replaces nothing" in serve.run("backup", name, check=False).stderr
    assert "cannot write absent/copy.db" in serve.run("backup", "absent/copy.db", check=False).stderr
    assert ((serve.folder / "taken").read_text(), (serve.folder / "nowhere").exists()) == ("mine", False)
    serve.say("sekrit still here")


def test_a_stack_is_told_what_it_has_instead(stack):
    assert "point-in-time recovery" in stack.run("backup", "copy.db", check=False).stderr


def test_a_restored_file_goes_on_from_the_backup_and_repeats_no_reply_that_it_had_stored(serve, agent, whasp):
    def as_documented(start):
        env = serve.env | {"PATH": os.pathsep.join([str(serve.cli.parent), serve.env["PATH"]])}
        shell(documented("docs/backups.md", start), env, cwd=serve.folder)

    done, lost = message("sekrit done"), message("sekrit lost")
    assert serve.post(done) == 204
    serve.settle()
    whasp.script = [lambda _: as_documented("whasp-inbox backup")]
    serve.converse("sekrit sending")
    assert serve.post(lost) == 204
    serve.settle()

    # A kill leaves a WAL behind, which must not be read as the copy's.
    serve.stop()
    as_documented("mkdir replaced")
    as_documented("install -m 600")
    serve.start()
    assert serve.post(done) == 204
    serve.converse("sekrit next")
    texts = ["sekrit done", "sekrit sending", "sekrit lost", "sekrit next"]
    assert (agent.texts, whasp.got) == (texts, {CHAT: [f"re: {text}" for text in texts]})
    texts.remove("sekrit lost")
    assert [text for by, text in said(serve.json("chat", CHAT)) if by == "customer"] == texts
    assert serve.json("status", "--check")[0]["ok"]
    assert serve.json("show", lost["id"], "--db", "replaced/inbox.db")[0]["outcome"] == "replied"
