"""What a release has stored opens whole in every later one. The fixtures are never rewritten."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from local_aws import ROOT
from receivers import CHAT, until
from stacks import Stack

FIXTURES = ROOT / "tests/fixtures/format-1"


@pytest.fixture(params=["unstarted", "stack"])
def restored(request):
    """A back end that holds the fixtures' records."""
    inbox = request.getfixturevalue(request.param)
    if isinstance(inbox, Stack):
        for item in json.loads((FIXTURES / "items.json").read_text()):
            body = {"body": {"B": item["body"]["B"].encode()}} if "body" in item else {}
            inbox.dynamodb.put_item(TableName=inbox.table, Item=item | body)
    else:
        shutil.copy(FIXTURES / "inbox.db", inbox.folder)
    return inbox


def test_format_1_opens_whole_and_carries_on(restored, agent, whasp):
    rows = {
        row["id"]: (row["status"], row["attempts"], row["turn"], row["erased"])
        for row in restored.json("list")
    }
    assert rows == {
        "evt_erased": ("done", 0, None, True),
        "evt_leader": ("done", 1, "evt_leader", False),
        "evt_member": ("done", 1, "evt_leader", False),
        "evt_dead": ("dead", 1, "evt_dead", False),
        "evt_retrying": ("pending", 1, "evt_retrying", False),
        "evt_waiting": ("pending", 0, None, False),
    }
    assert json.loads(restored.run("show", "evt_member", "--raw").stdout)["padding"] == "x" * 66_000
    assert [(part["text"], bool(part["sent_at"])) for part in restored.show("evt_dead")["reply"]] == [
        ("one", True),
        ("two", False),
    ]

    if isinstance(restored, Stack):
        restored.configure(RETENTION="3650d")
        for ticket in (FIXTURES / "tickets.jsonl").read_text().splitlines():
            restored.enqueue(restored.queue, ticket)
    else:
        restored.configure(RETENTION="3650d")
    until(lambda: len(whasp.calls) == 3)
    restored.settle()
    assert whasp.got[CHAT] == ["re: retrying", "re: waiting", "two"]
    assert [turn["attempt"] for turn in agent.turns] == [2, 1]
    said = ["leader", "member", "re: leader\nmember", "dead", "one", "retrying", "re: retrying"]
    assert [entry["text"] for entry in agent.turns[1]["history"]] == said


def test_a_newer_file_is_refused_and_left_untouched(unstarted):
    path = shutil.copy(FIXTURES / "inbox.db", unstarted.folder)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 3")
    before = unstarted.stored_bytes()
    for command in (["serve", "--listen", "127.0.0.1:0"], ["list"], ["erase", "--chat", CHAT, "--yes"]):
        assert "format version 3" in unstarted.run(*command, check=False).stderr
    assert unstarted.stored_bytes() == before


def test_a_newer_record_or_ticket_is_refused_and_left_untouched(stack, agent):
    item = {"pk": {"S": "event#evt_newer"}, "format": {"N": "3"}, "anything": {"S": "else"}}
    stack.dynamodb.put_item(TableName=stack.table, Item=item)
    tickets = [
        '{"format":1,"id":"evt_newer","issued_at":1,"by":"ingress"}',
        '{"format":3,"event":"evt_newer"}',
    ]
    for group, ticket in enumerate(tickets):
        stack.enqueue(stack.queue, ticket, str(group))
    assert "format version 3" in stack.run("show", "evt_newer", check=False).stderr
    assert stack.post("{}", "evt_newer") == 503
    stack.settle()
    assert sorted(letter["Body"] for letter in stack.receive(stack.dead_letters)) == tickets
    assert ([it for it in stack.items() if it["pk"]["S"] != "unwanted"], agent.calls) == ([item], [])
    assert "a ticket has format version 3" in stack.logs()
