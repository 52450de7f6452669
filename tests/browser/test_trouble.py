"""Health, and what the page says when something is wrong."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from receivers import until


def test_health_says_what_status_says_and_charts_it(inbox, console, agent):
    page = console.page
    console.open("health")
    expect(page.get_by_text("Nothing to chart yet")).to_be_visible()
    expect(page.get_by_role("region")).to_have_count(1)
    agent.script = [None, (200, {"reply": 5})]
    inbox.converse("sekrit fine", "sekrit dead")
    console.button("Check now").click()

    expect(page.locator(".tile", has_text="Dead").locator(".figure")).to_have_text("1")
    expect(console.tab("Health")).to_contain_text("needs attention")
    status = inbox.status()
    expect(page.locator(".verdict li")).to_have_count(len(status["problems"]))
    expect(page.locator(".causes")).to_contain_text(status["causes"][0]["error"])
    expect(page.get_by_role("img", name="Failures. The peak is 1")).to_be_visible()
    expect(page.get_by_text("The charts run from")).to_be_visible()
    page.get_by_text("as a table").click()
    totals = [
        sum(map(int, page.locator(f"tbody td:nth-of-type({column})").all_inner_texts()))
        for column in range(1, 5)
    ]
    assert totals == [2, 1, 1, 1]


def test_a_stranded_chat_says_so_and_catches_up(serve, console, agent):
    agent.script = [(503, b"")] * 100_000
    serve.say("hello")
    until(lambda: serve.status()["stranded"])
    console.open_chat()
    expect(console.page.get_by_text("Stranded by an outage")).to_be_visible()
    expect(console.rows).to_contain_text("Stranded")
    agent.script.clear()
    expect(console.texts).to_have_text(["hello", "re: hello"])
    expect(console.page.get_by_text("Stranded by an outage")).to_have_count(0)


def test_the_page_says_what_to_start_when_serve_or_the_console_stops(serve, console):
    serve.converse("hello")
    console.open_chat()
    console.box.fill("half typed")
    serve.stop()
    expect(console.banner).to_contain_text("Start whasp-inbox serve")
    serve.start()
    expect(console.banner).to_be_empty()

    console.stop()
    expect(console.banner).to_contain_text("Run whasp-inbox console again")
    console.start(urlsplit(console.links[0]).netloc)
    expect(console.banner).to_contain_text("This link has expired")
    expect(console.texts).to_have_text(["hello", "re: hello"])
    expect(console.box).to_have_value("half typed")


def test_a_failed_read_is_shown_until_one_succeeds(serve, console):
    page = console.page
    serve.converse("hello")
    console.open("health")
    expect(page.get_by_text("All is well")).to_be_visible()
    page.route("**/api/*", lambda route: route.fulfill(status=503, json={"error": "the store is down"}))
    console.button("Check now").click()
    expect(page.locator("#health").get_by_role("alert")).to_contain_text("The store is down.")
    expect(page.get_by_text("All is well")).to_have_count(0)
    console.tab("Chats").click()
    expect(page.locator("#list").get_by_role("alert")).to_contain_text("The store is down.")
    page.unroute("**/api/*")
    expect(console.rows).to_have_count(1)
    expect(page.locator("#list").get_by_role("alert")).to_have_count(0)

    console.open("chats/nobody")
    expect(page.get_by_text("No messages in this chat")).to_be_visible()
    console.open("chats/%")
    expect(page.get_by_text("Choose a chat")).to_be_visible()


def test_a_hidden_tab_asks_for_nothing(serve, console):
    page = console.page
    serve.converse("hello")
    page.clock.install()
    console.open_chat()
    asked_while_hidden = """() => {
        Object.defineProperty(document, "hidden", { value: true, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
        const [asked, fetch] = [[], window.fetch];
        window.fetch = (...call) => (asked.push(call[0]), fetch(...call));
        return asked;
    }"""
    asked = page.evaluate_handle(asked_while_hidden)
    serve.converse("while away")
    page.clock.run_for("10:00")
    assert asked.json_value() == []

    page.evaluate("delete document.hidden")
    console.catch_up()
    expect(console.turns).to_have_count(2)
