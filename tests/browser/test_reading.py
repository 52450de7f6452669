"""The list of chats, and a chat as a conversation."""

import json
import re
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from consoles import ARABIC, LONG_WORD, MARKUP, ODD_CHAT
from receivers import CHAT, chat


def test_whatever_a_customer_writes_stays_text_on_a_wide_and_a_narrow_screen(inbox, console, agent):
    page, texts = console.page, [MARKUP, LONG_WORD, ARABIC]
    picture = f"{agent.url}/picture.png"
    agent.script = [(200, {"reply": f"re: {MARKUP}", "state": {MARKUP: LONG_WORD}})]
    inbox.converse(*texts[:2], chat=ODD_CHAT)
    inbox.say(ARABIC, ODD_CHAT, media={"type": "image", "url": picture})
    inbox.settle()

    console.open()
    expect(console.rows.locator(".name")).to_have_text([ODD_CHAT])
    console.rows.click()
    expect(page.get_by_role("heading", level=1).locator("bdi")).to_have_text(ODD_CHAT)
    expect(console.texts).to_have_text([said for text in texts for said in (text, f"re: {text}")])
    expect(console.texts.nth(0)).to_have_css("direction", "ltr")
    expect(console.texts.nth(4)).to_have_css("direction", "rtl")
    expect(console.turns.last).to_contain_text(picture)

    page.get_by_text("The agent's state").click()
    assert json.loads(page.locator(".state pre").inner_text()) == {MARKUP: LONG_WORD}
    console.turns.first.get_by_text("Details").click()
    console.turns.first.get_by_text("Raw event").click()
    expect(console.turns.first.locator("pre")).to_contain_text(json.dumps(MARKUP))
    expect(page.locator("main").locator("img, script, b, i, a[href^=http]")).to_have_count(0)
    assert console.too_wide() == []

    page.set_viewport_size({"width": 320, "height": 640})
    expect(console.rows).to_have_count(0)
    expect(console.button("Send")).to_be_in_viewport(ratio=1)
    assert console.too_wide() == []
    page.get_by_role("link", name="All chats").click()
    expect(console.rows).to_have_count(1)
    assert console.too_wide() == []
    console.tab("Health").click()
    expect(page.get_by_role("figure")).to_have_count(3)
    assert console.too_wide() == []
    assert {call.method for call in agent.calls} == {"POST"}


def test_the_list_updates_by_itself_with_those_who_need_a_person_first(serve, console, agent):
    console.open()
    expect(console.page.get_by_text("No chats yet")).to_be_visible()
    agent.script = [(200, {"reply": "One moment", "handoff": True})]
    for number in range(3):
        serve.converse("hello", chat=chat(number))
    expect(console.rows.locator(".name")).to_have_text([chat(0), chat(2), chat(1)])
    expect(console.rows.first).to_contain_text("Needs a person")

    console.rows.last.get_by_role("link").focus()
    serve.converse("me again", chat=chat(1))
    expect(console.rows.locator(".name")).to_have_text([chat(0), chat(1), chat(2)])
    expect(console.rows.nth(1).get_by_role("link")).to_be_focused()


def test_an_older_chat_is_found_by_its_number_or_by_paging(serve, console):
    for number in range(45):
        serve.say("hello", chat(number))
    serve.settle()
    console.open()
    expect(console.rows).to_have_count(40)
    console.search.fill("004")
    expect(console.rows).to_have_count(5)
    console.search.fill("999")
    expect(console.page.get_by_text("No chat matches")).to_be_visible()
    console.search.fill("1 (555) 555-0000")
    console.search.press("Enter")
    expect(console.page.get_by_role("heading", level=1)).to_have_text(chat(0))

    console.search.clear()
    console.button("Show more chats").click()
    expect(console.rows).to_have_count(45)
    expect(console.button("Show more chats")).to_have_count(0)


def test_a_turn_shows_its_messages_its_attempts_and_what_became_of_its_reply(serve, console, agent, whasp):
    serve.configure(BURST_WINDOW="1s")
    agent.script = [(500, b""), (200, {"reply": ["arrived", "lost"]})]
    serve.converse("one", "two")
    serve.say("lost", kind="message.failed", id="msg_1", error="the phone is off")
    serve.settle()
    serve.configure(BURST_WINDOW="0s")
    console.open_chat()
    burst = console.turns.first
    expect(burst).to_contain_text("2 messages, one turn")
    expect(burst.locator(".bubble.unsent")).to_have_text(re.compile("lost.*Not delivered"))
    expect(burst).to_contain_text("the phone is off")
    burst.get_by_text("Details").click()
    expect(burst.get_by_role("listitem")).to_contain_text(["500", "No error"])
    console.button("Retry").click()
    expect(burst.locator(".bubble.unsent")).to_have_count(0)
    assert whasp.got[CHAT] == ["arrived", "lost", "lost"]

    agent.script = [lambda _: serve.run("pause", "--chat", CHAT) and (200, {"reply": "too late"})]
    serve.converse("three")
    serve.say("from a phone", kind="message.sent")
    expect(console.turns.nth(1).locator(".bubble.unsent")).to_have_text(re.compile("too late.*Held back"))
    expect(console.turns.nth(2).locator(".bubble")).to_have_text(re.compile("Person.*from a phone"))


def test_a_long_chat_follows_its_end_and_keeps_the_readers_place(serve, console):
    serve.configure(REPLY_LIMIT="off")
    serve.converse(*(f"number {number}." for number in range(105)))
    console.open_chat()
    expect(console.texts.last).to_be_in_viewport()
    serve.converse("the latest")
    expect(console.transcript.get_by_text("re: the latest")).to_be_in_viewport()

    earlier = console.button("Show earlier messages")
    earlier.scroll_into_view_if_needed()
    reading = console.transcript.get_by_text("re: number 7.")
    place = reading.bounding_box()["y"]
    earlier.click()
    serve.converse("later still")
    expect(console.turns).to_have_count(107)
    assert abs(reading.bounding_box()["y"] - place) < 2


def test_a_damaged_event_does_not_hide_the_rest_of_its_chat(serve, console):
    damaged, _ = serve.converse("first", "second")
    with closing(sqlite3.connect(serve.folder / "inbox.db", isolation_level=None)) as db:
        db.execute("UPDATE records SET detail = '{' WHERE id = ?", (damaged,))
    console.open_chat()
    expect(console.turns).to_contain_text(["Damaged", "re: second"])
