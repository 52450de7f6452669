"""Customers who keep writing, and whasp delivering for them, whatever happens to the receiver."""

import http.client
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from receivers import message, until

CHATS = [f"+1555000{number}" for number in range(4)]
MAX_MESSAGES = 3000


class Traffic:
    """Runs for the length of a `with` block. Each message waits for the 204 of the one before it."""

    def __init__(self, inbox):
        self.inbox, self.events = inbox, []
        self.stop, self.pool = threading.Event(), ThreadPoolExecutor(1)

    def __enter__(self):
        self.running = self.pool.submit(self.write)
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.pool.shutdown()
        self.running.result()

    def write(self):
        for number in range(MAX_MESSAGES):
            event = message(f"sekrit {number}", CHATS[number % len(CHATS)])
            self.deliver(event)
            self.events.append(event)
            # Some come again, late enough to reach another build than the first time.
            if number % 3 == 0:
                self.deliver(self.events[number // 2])
            if self.stop.wait(0.2):
                return
        raise AssertionError("the test outlasted its traffic")

    def deliver(self, event):
        def accepted():
            try:
                status = self.inbox.post(event)
            except (ConnectionError, http.client.HTTPException):
                return False
            assert status in (204, 503)
            return status == 204

        until(accepted)

    def wait_for(self, count):
        """Returns once this many more messages have been accepted."""
        goal = len(self.events) + count
        until(lambda: len(self.events) >= goal or self.running.done() and self.running.result())

    def by_chat(self):
        events = defaultdict(list)
        for event in self.events:
            events[event["data"]["message"]["chat"]].append(event)
        return events
