"""Try your bot: the real agent answers, and whasp hears nothing."""

from playwright.sync_api import expect

from consoles import ARABIC, MARKUP


def test_the_agent_answers_a_trial_and_nothing_reaches_whasp(inbox, console, agent, whasp):
    first, second = f"sekrit {MARKUP}", f"sekrit {ARABIC}"
    console.open("try")
    expect(console.page.get_by_text("Write as a customer would")).to_be_visible()
    console.box.fill(first)
    console.button("Send").dblclick()
    expect(console.box).to_have_value("")
    console.write(second)
    console.catch_up()
    expect(console.texts).to_have_text([first, f"re: {first}", second, f"re: {second}"])

    console.tab("Chats").click()
    expect(console.page.get_by_text("No chats yet")).to_be_visible()
    console.tab("Try your bot").click()
    expect(console.turns).to_have_count(2)
    console.button("Start over").click()
    expect(console.turns).to_have_count(0)
    console.write("sekrit afresh")
    console.catch_up()
    expect(console.texts).to_have_text(["sekrit afresh", "re: sekrit afresh"])

    assert [(turn["dry_run"], len(turn["history"])) for turn in agent.turns] == [
        (True, 0),
        (True, 2),
        (True, 0),
    ]
    assert whasp.calls == []


def test_a_trial_shows_a_failure_and_a_handoff(serve, console, agent):
    agent.script = [(500, b""), (200, {"reply": "I will fetch Sam", "handoff": True})]
    console.open("try")
    console.write("hello")
    expect(console.turns.first.locator(".note")).to_contain_text("500")
    console.write("a person, please")
    expect(console.turns.last).to_contain_text("Handed off")
    console.button("Hand back").click()
    expect(console.button("Hand back")).to_have_count(0)
    console.write("hello again")
    console.catch_up()
    expect(console.texts.last).to_have_text("re: hello again")
