"""`make bench-recovery`: how soon 50 stranded chats are answered, at default settings and in real time.

The agent comes back just after a probe has failed, which is the worst moment. The stack is on ministack,
whose schedule runs the monitor. It takes about twenty minutes, nearly all of them waiting.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from local_aws import free_port, ministack
from mocks import Agent, Whasp
from receivers import QUICK, Serve, chat, until
from stacks import Stack, deploy

CHATS = [chat(number) for number in range(50)]
PATIENCE = 1200


@contextmanager
def serve(folder, agent, whasp):
    inbox = Serve(folder, agent, whasp)
    inbox.settings = {name: value for name, value in inbox.settings.items() if name not in QUICK}
    inbox.start()
    try:
        yield inbox
    finally:
        inbox.stop()


@contextmanager
def stack(folder, agent, whasp):
    with ministack(free_port()) as aws:
        deploy(aws, "inbox", folder, AgentUrl=agent.url, WhaspApiUrl=whasp.url)
        inbox = Stack(aws, "inbox", folder, whasp)
        inbox.store_secrets()
        yield inbox


def recover(start):
    agent, whasp = Agent(), Whasp()
    usual, agent.usual = agent.usual, lambda _: (503, b"")
    with tempfile.TemporaryDirectory() as folder, start(Path(folder), agent, whasp) as inbox:
        for name in CHATS:
            inbox.say("first", name)
        until(lambda: sum(not turn["replay"] for turn in agent.turns) == 6 * len(CHATS), PATIENCE)
        for name in CHATS:
            inbox.say("second", name)
        calls = len(agent.calls)
        until(lambda: len(agent.calls) > calls, PATIENCE)
        time.sleep(0.5)
        agent.usual, back = usual, time.monotonic()
        until(lambda: whasp.got == {name: ["re: first", "re: second"] for name in CHATS}, PATIENCE)
        first, last = (whasp.calls[index].at - back for index in (0, -1))
        until(lambda: inbox.status()["dead_letters"] == 0, PATIENCE)
        print(
            f"{start.__name__}: the first reply after {first:.1f} s, the last after {last:.1f} s", flush=True
        )


with ThreadPoolExecutor() as pool:
    list(pool.map(recover, (serve, stack)))
