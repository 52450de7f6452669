"""`whasp-inbox console` and its page, as a user sees them."""

import json
import subprocess
from urllib.parse import quote

from playwright.sync_api import expect

from receivers import CHAT

MARKUP = '<img src="http://127.0.0.1:1/x" onerror="alert(1)"><script>alert(2)</script><b>&amp;</b>'
LONG_WORD = "Donaudampfschiff" * 40
ARABIC = "مرحبا، أريد حجز موعد!"
ODD_CHAT = f"שלום <i>/#?%41 \u202e{'9' * 90}@g.us"

# The elements that can be scrolled sideways, or that hide a part of a message.
TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll("body *:not(.table)")]
    .filter((it) => it.matches("html, .bubble") || getComputedStyle(it).overflowX === "auto")
    .filter((it) => it.scrollWidth > it.clientWidth + 1)
    .map((it) => `${it.tagName}.${it.className}`)"""


class Console:
    def __init__(self, receiver, page):
        self.receiver, self.page, self.process = receiver, page, None
        self.links, self.requests, self.faults = [], [], []
        page.on("request", lambda request: self.requests.append(request))
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: self.faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda line: "Content Security" in line.text and self.faults.append(line.text))
        self.rows = page.get_by_role("region", name="Chats").get_by_role("listitem")
        self.search = page.get_by_role("searchbox")
        self.transcript = page.get_by_role("region", name="Messages")
        self.turns = self.transcript.get_by_role("article")
        self.texts = self.transcript.locator(".text")
        self.box = page.get_by_role("textbox")
        self.banner = page.locator("#banner")

    def start(self, address="127.0.0.1:0"):
        receiver = self.receiver
        command = [receiver.cli, "console", "--json", "--listen", address, *receiver.flags]
        self.process = subprocess.Popen(
            command, cwd=receiver.folder, env=receiver.env, stdout=subprocess.PIPE
        )
        self.links.append(json.loads(self.process.stdout.readline())["url"])

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()

    def open(self, screen="chats"):
        self.page.goto(f"{self.links[-1]}#/{screen}")

    def open_chat(self, chat=CHAT):
        self.open(f"chats/{quote(chat, safe='')}")
        expect(self.turns.first).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def tab(self, name):
        return self.page.get_by_role("navigation").get_by_role("link", name=name)

    def write(self, text):
        self.box.fill(text)
        self.box.press("Enter")
        expect(self.box).to_have_value("")

    def catch_up(self):
        """Waits for the back end, and spares the wait for the next poll as coming back to the tab does."""
        self.receiver.settle()
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def calls(self, name):
        return [request.post_data_json for request in self.requests if request.url.endswith(f"/api/{name}")]

    def too_wide(self):
        return self.page.evaluate(TOO_WIDE)

    def check(self):
        assert self.faults == []
        assert [
            request.url for request in self.requests if not request.url.startswith(tuple(self.links))
        ] == []
