"""A receiver that is running, and readings of its file."""

import http.client
import os
import shlex
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from common import SECRET, free_port


def serve_command(cli):
    return shlex.quote(str(cli)) + " serve --listen 127.0.0.1:{port}"


@contextmanager
def running(command, file=None, **settings):
    """A receiver in an empty folder, or in one with a copy of `file`."""
    port = free_port()
    env = {"PATH": os.environ["PATH"], "PORT": str(port), "WHASP_WEBHOOK_SECRET": SECRET, **settings}
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        if file:
            shutil.copy(file, Path(folder, "inbox.db"))
            os.sync()
        with subprocess.Popen(
            shlex.split(command.replace("{port}", str(port))), cwd=folder, env=env, stdout=log
        ) as process:
            try:
                wait_until(lambda: listening(port))
                yield port, process.pid, Path(folder)
            finally:
                process.kill()


def listening(port):
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as probe:
            probe.request("GET", "/healthz")
            return probe.getresponse()
    except ConnectionError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def count(folder, table, status):
    with closing(sqlite3.connect(folder / table[0])) as db:
        return db.execute(table[1], (status,)).fetchone()[0]


OURS = ("inbox.db", "SELECT records FROM counts WHERE status = ?")


def age_ms(pid):
    started = int(Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[19])
    return (time.clock_gettime(time.CLOCK_BOOTTIME) - started / os.sysconf("SC_CLK_TCK")) * 1000
