"""`list`, `show` and `status`."""

import json
import re


def test_list_pages_and_filters(inbox):
    ids = [
        inbox.say("sekrit", f"+1555{n % 2}", kind=("message.sent", "message.failed", "other")[n % 3])
        for n in range(12)
    ]
    inbox.settle()

    def listed(*args):
        return [ids.index(row["id"]) for row in inbox.json("list", *args)]

    assert listed() == list(range(11, -1, -1))
    assert f"--after {ids[7]}" in inbox.run("list", "--limit", 5).stderr
    assert listed("--limit", 5, "--after", ids[7]) == [6, 5, 4, 3, 2]
    assert listed("--chat", "+15551", "--type", "other", "--status", "done") == [11, 5]
    times = [row["received_at"] for row in inbox.json("list")][::-1]
    assert listed("--since", times[3], "--until", times[9]) == [
        n for n in range(11, -1, -1) if times[3] <= times[n] < times[9]
    ]
    assert (listed("--until", "1h"), len(listed("--since", "2020-01-01"))) == ([], 12)
    for command in ("list", "retry"):
        assert "there is +15551" in inbox.run(command, "--chat", "1 555 1", check=False).stderr
    assert "2027-01-31" in inbox.run("list", "--since", "01/02/2027", check=False).stderr


def test_control_characters_cannot_reach_the_terminal(inbox, agent):
    nasty = "\x1b]0;title\x07\x9b2J\r\u202e\x7f"
    agent.script = [(200, {"reply": [nasty] * 33})]
    event_id = inbox.say(nasty, nasty)
    inbox.say(nasty, kind=nasty)
    inbox.settle()
    for command in (["list"], ["status"], ["show", event_id], ["erase", "--chat", nasty + "x", "--yes"]):
        for flags in ([], ["--json"]):
            done = inbox.run(*command, *flags, text=False, input=b"")
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", (done.stdout + done.stderr).decode())
    assert json.loads(inbox.run("show", event_id, "--json").stdout)["text"] == nasty


def test_a_missing_inbox_is_named_with_the_fix(stack, unstarted):
    assert "whasp-inbox serve" in unstarted.run("list", check=False).stderr
    assert not list(unstarted.folder.glob("inbox.db*"))
    unstarted.env, unstarted.flags = stack.env, ("--stack", "absent")
    assert "no stack absent in us-east-1" in unstarted.run("list", check=False).stderr
