"""Taking over, answering, handing back, retrying, dismissing and erasing."""

from playwright.sync_api import expect

from consoles import ARABIC, MARKUP, ODD_CHAT
from receivers import CHAT, chat

UNUSABLE = (200, {"reply": 5})


def test_a_person_takes_over_answers_once_and_hands_back(inbox, console, agent, whasp):
    inbox.converse("sekrit hello", chat=ODD_CHAT)
    console.open_chat(ODD_CHAT)
    console.page.get_by_label("How long").select_option(label="for 2 h")
    console.button("Take over").dblclick()
    expect(console.page.get_by_text("A person has taken over")).to_be_visible()
    assert console.calls("pause") == [{"chat": ODD_CHAT, "for": "7200s"}]

    inbox.say("sekrit anyone?", ODD_CHAT)
    console.catch_up()
    expect(console.rows).to_contain_text("Needs a person")
    answer = f"sekrit {ARABIC} {MARKUP}"
    console.box.fill(answer)
    console.button("Send").dblclick()
    expect(console.box).to_have_value("")
    console.catch_up()
    expect(console.turns.last.locator(".person .text")).to_have_text(answer)
    expect(console.rows).not_to_contain_text("Needs a person")

    console.button("Hand back").click()
    expect(console.button("Take over")).to_be_visible()
    inbox.converse("sekrit thanks", chat=ODD_CHAT)
    assert whasp.got[ODD_CHAT] == ["re: sekrit hello", answer, "re: sekrit thanks"]
    assert agent.texts == ["sekrit hello", "sekrit thanks"]


def test_dead_turns_are_retried_dismissed_and_erased(inbox, console, agent, whasp):
    page = console.page
    agent.script = [UNUSABLE] * 2
    ids = inbox.converse("sekrit one", "sekrit two")
    console.open_chat()
    expect(console.turns).to_contain_text(["Dead", "Dead"])
    console.turns.first.get_by_role("button", name="Dismiss").click()
    expect(console.turns.first).to_contain_text("Dismissed")
    console.turns.last.get_by_role("button", name="Retry").click()
    expect(page.get_by_text("It will be tried again.")).to_be_visible()
    console.catch_up()
    expect(console.turns.last).to_contain_text("re: sekrit two")
    assert (inbox.fates(ids), whasp.got[CHAT]) == (
        [("done", "dismissed"), ("done", "replied")],
        ["re: sekrit two"],
    )

    console.turns.first.get_by_text("Details").click()
    console.button("Erase turn").click()
    console.button("Erase").click()
    expect(console.texts).to_have_text(["sekrit two", "re: sekrit two"])

    for cancel in (console.button("Cancel").click, lambda: page.keyboard.press("Escape")):
        console.button("Erase chat").click()
        expect(page.get_by_role("dialog")).to_contain_text(CHAT)
        cancel()
        expect(console.button("Erase chat")).to_be_focused()
    console.button("Erase chat").click()
    console.button("Erase").click()
    expect(page.get_by_text("No chats yet")).to_be_visible()
    assert console.calls("erase") == [{"id": ids[0]}, {"chat": CHAT}]
    assert b"sekrit" not in inbox.stored_bytes()


def test_the_bot_is_asked_again_about_a_message_that_came_in_a_pause(serve, console):
    serve.run("pause", "--chat", CHAT)
    serve.converse("anyone?")
    console.open_chat()
    console.button("Ask the bot again").click()
    expect(console.page.locator("#chat").get_by_role("alert")).to_contain_text("paused")
    console.button("Hand back").click()
    expect(console.page.get_by_text("The bot answers the next message.")).to_be_visible()
    console.button("Ask the bot again").click()
    expect(console.texts).to_have_text(["anyone?", "re: anyone?"])


def test_an_update_leaves_alone_what_the_user_is_doing(serve, console):
    page = console.page
    serve.converse("elsewhere", chat=chat(0))
    serve.converse("first")
    console.open_chat()
    console.turns.first.get_by_text("Details").click()
    console.box.fill("half typed")
    console.box.press("Home")
    serve.converse("second")
    expect(console.turns).to_have_count(2)
    page.keyboard.type("still ")
    expect(console.box).to_have_value("still half typed")
    expect(console.button("Erase turn")).to_be_visible()

    console.texts.first.select_text()
    serve.converse("third")
    expect(page.locator("#spoken")).to_have_text("Bot: re: third")
    assert page.evaluate("getSelection().toString()") == "first"

    console.rows.filter(has_text=chat(0)).click()
    expect(console.box).to_have_value("")
    console.rows.filter(has_text=CHAT).click()
    expect(console.box).to_have_value("still half typed")


def test_an_answer_whose_confirmation_was_lost_is_not_sent_twice(serve, console, whasp):
    serve.converse("hello")
    console.open_chat()
    console.page.route("**/api/say", lambda route: route.fetch() and route.abort(), times=1)
    console.box.fill("once")
    console.box.press("Enter")
    expect(console.page.get_by_text("Your text is kept")).to_be_visible()
    console.box.press("Enter")
    expect(console.box).to_have_value("")
    console.write("twice")
    console.write("twice")
    serve.settle()
    assert whasp.got[CHAT] == ["re: hello", "once", "twice", "twice"]


def test_a_chat_is_found_taken_over_and_answered_by_keyboard(serve, console, whasp):
    page, keys = console.page, console.page.keyboard
    for name in (CHAT, chat(0)):
        serve.converse("hello", chat=name)
    console.open("health")
    expect(page.get_by_text("All is well")).to_be_visible()
    keys.press("/")
    expect(console.search).to_be_focused()
    expect(console.rows).to_have_count(2)
    keys.press("ArrowDown")
    keys.press("ArrowDown")
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    keys.press("Enter")
    expect(page.get_by_role("heading", name=CHAT)).to_be_focused()
    expect(console.turns).to_have_count(1)

    for name in ("Skip to your answer", "Take over"):
        keys.press("Tab")
        expect(console.button(name)).to_be_focused()
    keys.press("Enter")
    expect(console.box).to_be_focused()
    keys.type("yes/no")
    keys.press("Shift+Enter")
    keys.type("Sam")
    keys.press("Enter")
    expect(console.box).to_have_value("")
    keys.press("Escape")
    expect(console.rows.filter(has_text=CHAT).get_by_role("link")).to_be_focused()
    serve.settle()
    assert whasp.got[CHAT] == ["re: hello", "yes/no\nSam"]
