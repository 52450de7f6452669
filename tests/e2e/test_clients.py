"""`serve` among idle, slow and greedy clients."""

import http.client
import json
import os
import resource
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from mocks import request, signed
from receivers import CHAT, message, until

LARGE_CHATS = int(os.environ.get("LARGE_CHATS", 16))


def connect(serve, data=b""):
    client = socket.create_connection(("127.0.0.1", serve.port), timeout=30)
    client.sendall(data)
    return client


def head(length):
    return f"POST /whasp/webhook HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n".encode()


def test_slow_and_half_open_clients_hold_up_nobody_and_are_dropped(serve):
    stalled = [
        connect(serve, start)
        for start in (b"", b"POST /whasp", head(100) + b"{", head(4_000_000) + b"{" * 20_000) * 50
    ]
    cut_off = connect(serve, head(100) + b"{")
    cut_off.shutdown(socket.SHUT_WR)
    assert b" 204 " not in cut_off.recv(100)
    serve.say("hello")
    for client in stalled:
        with client, suppress(ConnectionResetError):
            while chunk := client.recv(4096):
                assert b" 204 " not in chunk
    serve.say("x" * 3_000_000)
    assert len(serve.json("list")) == 2


def test_a_client_that_hangs_up_at_once_is_still_handled(serve, agent, whasp):
    for number in range(20):
        body = json.dumps(message(str(number)))
        client = http.client.HTTPConnection("127.0.0.1", serve.port)
        client.request("POST", "/whasp/webhook", body, signed(whasp.secret, f"evt_{number}", body))
        client.close()
    until(lambda: len(agent.calls) == 20)


def test_oversized_bodies_are_refused_within_a_memory_cap(serve):
    resource.prlimit(serve.process.pid, resource.RLIMIT_AS, (4 << 30,) * 2)
    assert b" 413 " in connect(serve, head(10**12)).recv(100)

    def flood(number):
        with suppress(ConnectionError):
            if number % 2:
                return request(serve.url, b"x" * 4_000_000)
            return request(serve.url, (b"x" * 100_000 for _ in range(200)))

    with ThreadPoolExecutor(60) as pool:
        statuses = set(pool.map(flood, range(120)))
    assert {401, 413} <= statuses <= {401, 413, 503, None}
    assert serve.peak_mb() < 100, "those bodies come to 1.4 GB"
    serve.say("still here")


@pytest.mark.parametrize("open_files", [1024, None])
def test_idle_connections_keep_neither_a_delivery_nor_a_turn_waiting(unstarted, whasp, open_files):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    serve = unstarted
    if open_files:
        serve.options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (open_files,) * 2)}
    serve.start()
    starts = (b"", b"GET /other HTTP/1.1\r\nhost: x\r\n\r\n", head(100) + b"{")
    idle = [connect(serve, start) for start in starts * 400]
    ids = [serve.say("hi", f"+1555{number}") for number in range(20)]
    # Had the deliveries waited for the idle connections to time out, this one would be closed.
    idle[-3].sendall(starts[1])
    assert b" 404 " in idle[-3].recv(100)
    serve.settle()
    assert (len(whasp.got), {serve.show(event_id)["attempts"] for event_id in ids}) == (20, {1})
    for client in idle:
        client.close()


@pytest.mark.parametrize("sent", [20_000, 3_900_000])
def test_stalled_uploads_make_way_for_a_large_delivery(serve, sent):
    with ThreadPoolExecutor(12) as pool:
        stalled = list(pool.map(lambda _: connect(serve, head(4_000_000) + b"{" * sent), range(12)))
    serve.say("x" * 20_000)
    serve.say("x" * 3_000_000)
    assert "did not arrive in time" not in serve.logs()
    for client in stalled:
        client.close()


@pytest.mark.parametrize("filler", [b"x", b"\xff"], ids=["text", "invalid UTF-8"])
def test_large_turns_share_a_budget_of_memory_and_hold_up_no_small_one(
    serve, agent, whasp, filler, head_start
):
    release = threading.Event()

    def answer(call):
        large, call.raw = len(call.raw) > 10_000, b""
        return (not large or release.wait(600)) and (200, {"reply": "ok"})

    agent.usual = answer
    serve.configure(HANDLER_TIMEOUT="15m")
    for number in range(LARGE_CHATS):
        body = json.dumps(message("@", f"+1555{number}")).encode().replace(b"@", filler * 4_190_000)
        assert request(serve.url, body, signed(whasp.secret, f"evt_{number}", body)) == 204
    # A debug build needs much of a core to store each of those within the time that a delivery has.
    head_start()
    serve.say("small")
    until(lambda: whasp.got[CHAT])
    release.set()
    serve.settle(900)
    assert (len(whasp.got), len(agent.calls)) == (LARGE_CHATS + 1,) * 2
    print(f"peak memory: {serve.peak_mb():.0f} MB")
    assert serve.peak_mb() < 200
