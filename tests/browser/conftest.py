"""The end-to-end tests' back ends, with a console and a browser in front of them."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from consoles import Console
from e2e.conftest import *  # noqa: F403

# An upper bound for a busy machine. No test depends on how long anything takes.
PATIENCE_MS = 60_000


@pytest.fixture(scope="session", autouse=True)
def browser():
    name = os.environ.get("CHROMIUM", "chromium")
    if not (path := shutil.which(name)):
        pytest.exit(f"There is no browser at `{name}`. Install Chromium, or set CHROMIUM to its path.", 1)
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def console(request, browser):
    """A console on the test's `inbox`, or else on `serve`. Every page is checked for stray requests."""
    receiver = request.getfixturevalue("inbox" if "inbox" in request.fixturenames else "serve")
    with browser.new_context(viewport={"width": 1200, "height": 760}, locale="en-GB") as context:
        context.set_default_timeout(PATIENCE_MS)
        console = Console(receiver, context.new_page())
        try:
            console.start()
            yield console
            console.check()
        finally:
            console.stop()


def pytest_collection_modifyitems(items):
    """The tests on a file go first, since they need no deploy."""
    items.sort(key=lambda item: "stack" in item.name)
