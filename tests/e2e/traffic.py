"""Customers who keep writing, and whasp delivering for them, whatever happens to the receiver."""

import http.client
import threading
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor

from receivers import message, until

CHATS = [f"+1555000{number}" for number in range(4)]
MAX_MESSAGES = 3000


class Traffic:
    """Runs for the length of a `with` block. Each message waits for the 204 of the one before it.

    Some come again, late enough to reach another build than the first time. Such a repeat holds up no
    message: if it is refused it is tried later, and it must have been accepted when the block ends.
    """

    def __init__(self, inbox):
        self.inbox, self.events, self.repeats = inbox, [], deque()
        self.stop, self.pool = threading.Event(), ThreadPoolExecutor(1)

    def __enter__(self):
        self.running = self.pool.submit(self.write)
        return self

    def __exit__(self, failed, *_):
        self.stop.set()
        self.pool.shutdown()
        self.running.result()
        if not failed:
            for event in self.repeats:
                self.deliver(event)

    def write(self):
        for number in range(MAX_MESSAGES):
            event = message(f"sekrit {number}", CHATS[number % len(CHATS)])
            self.deliver(event)
            self.events.append(event)
            if number % 3 == 0:
                self.repeats.append(self.events[number // 2])
            if self.repeats and not self.accepted(repeat := self.repeats.popleft()):
                self.repeats.append(repeat)
            if self.stop.wait(0.2):
                return
        raise AssertionError("the test outlasted its traffic")

    def accepted(self, event):
        try:
            status = self.inbox.post(event)
        except (ConnectionError, http.client.HTTPException):
            return False
        assert status in (204, 503)
        return status == 204

    def deliver(self, event):
        until(lambda: self.accepted(event))

    def wait_for(self, count):
        """Returns once this many more messages have been accepted."""
        goal = len(self.events) + count
        until(lambda: len(self.events) >= goal or self.running.done() and self.running.result())

    def by_chat(self):
        events = defaultdict(list)
        for event in self.events:
            events[event["data"]["message"]["chat"]].append(event)
        return events
