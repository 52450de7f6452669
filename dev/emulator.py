"""Starts ministack, without the waits that only cost time, and with updates that work as Lambda's do.

This reaches into the version that requirements-dev.txt pins. Each change names what it replaces,
so a version that lacks it fails to start.
"""

import gc
import os
import socketserver
import threading
import time
import uuid
from typing import Any

from ministack import app
from ministack.core import lambda_runtime
from ministack.services import lambda_svc

POLL_SECONDS = 0.05


def replace(owner: Any, name: str, value: Any) -> Any:
    original = getattr(owner, name)
    setattr(owner, name, value)
    return original


def poll_queues_often() -> None:
    """Nothing wakes the poller when a delay or a visibility timeout ends, so it is up to 1 s late."""
    wait = lambda_svc._esm_wake.wait
    replace(lambda_svc._esm_wake, "wait", lambda _: wait(POLL_SECONDS))
    replace(lambda_svc, "_ESM_IDLE_WAKE_GAP_SECONDS", 0)


def shorten_fixed_waits() -> None:
    replace(lambda_svc, "_LAMBDA_STATE_TRANSITION_DELAY", 0.01)
    # The runtime API writes an event's head and body apart, and Nagle's algorithm holds the body 40 ms.
    replace(socketserver.StreamRequestHandler, "disable_nagle_algorithm", True)


def read_logs_to_their_end() -> None:
    """ministack takes a pause in a function's output for its end. That is slow, and wrong on a busy
    machine. A marker that is written to the same pipe comes out behind the last line."""

    def read(worker: Any, **waits: float) -> Any:
        marker = uuid.uuid4().hex
        try:
            pipe = os.open(f"/proc/{worker._proc.pid}/fd/1", os.O_WRONLY)
        except (AttributeError, OSError):
            # The function has ended, or this system has no /proc.
            return by_pause(worker, **waits)
        with open(pipe, "w") as output:
            output.write(f"\n{marker}\n")
        return "\n".join(filter(None, iter(lambda: worker._stderr_queue.get(timeout=30), marker)))

    by_pause = replace(lambda_runtime.ProvidedWorker, "_drain_stderr_bounded", read)


def let_invocations_outlast_an_update() -> None:
    """ministack kills a function that is running when it is updated. Lambda lets it finish."""

    def retire(worker: Any) -> None:
        deadline = time.monotonic() + worker.config["Timeout"]
        while worker.in_use and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        kill([worker])

    def retire_all(workers: list[Any]) -> None:
        for worker in workers:
            threading.Thread(target=retire, args=[worker], daemon=True).start()

    kill = replace(lambda_runtime, "kill_workers", retire_all)


if __name__ == "__main__":
    # Its heap is large, and every request makes garbage.
    gc.set_threshold(50_000)
    poll_queues_often()
    shorten_fixed_waits()
    read_logs_to_their_end()
    let_invocations_outlast_an_update()
    app.main()
