"""P1 to P4: what each kind of request is answered, and what becomes of it."""

import base64
import json
import re
import threading

import pytest

from local_aws import ROOT
from mocks import HANG_UP, new_secret, request, signed
from receivers import CHAT, message, until


def test_an_event_is_handled_once_however_often_it_is_sent(inbox, agent):
    event = message("sekrit")
    for _ in range(2):
        assert [inbox.post(event) for _ in range(3)] == [204] * 3
        inbox.settle()
    assert [turn["events"] for turn in agent.turns] == [[event]]


def test_nothing_is_stored_without_a_good_signature(inbox, whasp):
    body = json.dumps(message("sekrit"))
    good = signed(whasp.secret, "evt_sekrit", body)
    changes = [
        *({"webhook-signature": value} for value in ("v1,", good["webhook-signature"][:8], None)),
        *({"webhook-timestamp": value} for value in ("123abc", "1.5", str(-(2**63)), "1614265330", None)),
        *({"webhook-id": value} for value in ("evt_other", None)),
        signed(new_secret(), "evt_sekrit", body),
    ]
    for change in changes:
        headers = {name: value for name, value in (good | change).items() if value}
        assert request(inbox.url, body, headers) == 401, change
    assert request(inbox.url, body + " ", good) == 401
    assert inbox.json("list") == []
    assert all(
        cause in inbox.logs() for cause in ("header is missing", "timestamp is not", "no signature matches")
    )


def test_folded_signature_headers_verify(inbox, whasp):
    body = json.dumps(message("sekrit"))
    headers = signed(whasp.secret, "evt_1", body)
    wrong = signed(new_secret(), "evt_1", body)["webhook-signature"]
    for folded in (f"{wrong},{headers['webhook-signature']}", f"{headers['webhook-signature']},{wrong}"):
        assert request(inbox.url, body, headers | {"webhook-signature": folded}) == 204


def test_a_signed_post_is_taken_on_any_path(inbox, whasp):
    base, paths = inbox.url.removesuffix("/whasp/webhook"), ["/whasp/webhook/", "/", "/hook", "/healthz"]
    for path in paths:
        body = json.dumps(message("sekrit"))
        assert request(base + path, body, signed(whasp.secret, path, body)) == 204
        assert request(base + path, body, signed(new_secret(), "forged", body)) == 401
    assert sorted(row["id"] for row in inbox.json("list")) == sorted(paths)


def test_other_requests_get_their_status(inbox):
    base = inbox.url.removesuffix("/whasp/webhook")
    assert request(f"{base}/healthz", method="GET") == 200
    assert request(inbox.url, method="GET") == 405
    assert request(f"{base}/other", "{}") == 404
    assert inbox.post("{}", "x" * 513) == 400
    assert inbox.post(" " * (4 * 1024 * 1024 + 1), "evt_large") == 413
    assert inbox.json("list") == []


def test_an_odd_event_is_handled_once(inbox, agent):
    inbox.configure(AGENT_EVENTS="*")
    bodies = {
        "null data": '{"id": "evt_same", "type": "message.received", "data": null}',
        "null id": '{"id": null, "type": "message.sent", "data": {"message": []}}',
        "numeric chat": '{"id": "evt_same", "type": "message.received", "data": {"chat": 15555550111}}',
        "unknown type": '{"type": "sekrit.type", "extra": {"kept": 1e3}}',
        "half an emoji": '{"type": "message.received", "data": '
        '{"message": {"chat": "+1555", "text": "hi \\ud83d"}}}',
    }
    agent.usual = lambda _: (204, b"")
    for name, body in [*bodies.items()] * 2:
        assert inbox.post(body, name) == 204
    inbox.settle()
    turns = {turn["id"]: turn for turn in agent.turns}
    assert len(agent.turns) == len(turns) == len(bodies)
    assert turns["numeric chat"]["chat"] == "15555550111"
    assert turns["unknown type"]["events"] == [json.loads(bodies["unknown type"])]
    assert (turns["half an emoji"]["chat"], turns["half an emoji"]["text"]) == ("+1555", "hi \ufffd")


def test_an_unreadable_body_is_kept_byte_for_byte_and_dies_at_once(inbox, agent):
    bodies = {"evt_text": "sekrit\r\n\0é", "evt_empty": "", "evt_untyped": '{"data": "sekrit"}'}
    for event_id, body in bodies.items():
        assert inbox.post(body, event_id) == 204
    inbox.settle()
    for event_id, body in bodies.items():
        assert inbox.run("show", event_id, "--raw", text=False, input=b"").stdout == body.encode()
        shown = inbox.show(event_id)
        assert (shown["status"], shown["attempts"], shown["error"][:10]) == ("dead", 1, "unreadable")
    assert (agent.calls, inbox.status()["dead_letters"]) == ([], 3)


def test_large_bodies_and_odd_chats_arrive_whole(inbox, agent):
    agent.usual = lambda _: (200, {})
    events = [
        message("é😀" * 60_000),
        *(message("hi", chat) for chat in ("a b", "👪", "x" * 200, "y" * 500_000)),
    ]
    assert len(json.dumps(events[0])) > 1024 * 1024
    for event in events:
        assert inbox.post(event) == 204
    inbox.settle()
    assert {turn["id"]: turn["events"] for turn in agent.turns} == {event["id"]: [event] for event in events}
    assert inbox.run("show", events[0]["id"], "--raw").stdout == json.dumps(events[0])
    assert [row["id"] for row in inbox.json("list", "--chat", "a b")] == [events[1]["id"]]


def test_each_sample_is_handled_and_three_of_them_are_called_out(inbox, whasp):
    samples = sorted((ROOT / "events").glob("*.json"))
    for sample in samples:
        inbox.run("send", sample, "--url", inbox.url, "--secret", whasp.secret)
    inbox.settle()
    assert sorted(row["type"] for row in inbox.json("list", "--status", "done")) == [
        sample.stem for sample in samples
    ]
    assert len(samples) == 8
    for line in ("WARN.*could not send", "WARN.*replaced a number", "ERROR.*health is critical"):
        assert len(re.findall(line, inbox.logs())) == 1


def test_a_lambda_event_verifies_plain_and_in_base64(stack):
    (event,) = stack.json("send", "--text", "sekrit é", "--print-lambda")
    encoded = event | {"body": base64.b64encode(event["body"].encode()).decode(), "isBase64Encoded": True}
    stale = json.loads((ROOT / "events/lambda/ingress.json").read_text())
    assert [stack.invoke("IngressFunction", it)["statusCode"] for it in (encoded, event, stale)] == [
        204,
        204,
        401,
    ]


def test_a_send_that_fails_after_the_put_loses_nothing(stack, proxy, agent):
    event = message("sekrit")
    proxy.faults["SendMessage"] = lambda _: (500, {"__type": "InternalError", "message": CHAT})
    assert stack.post(event) == 503
    assert stack.show(event["id"])["status"] == "pending"
    proxy.faults.clear()
    assert stack.post(event) == 204
    stack.settle()
    assert agent.texts == ["sekrit"]


def test_lost_answers_from_dynamodb_lose_and_repeat_nothing(stack, proxy, agent, whasp):
    seen = set()

    def lose_first_answer(call):
        if call.raw not in seen:
            seen.add(call.raw)
            proxy.forward(call)
            return HANG_UP

    proxy.faults |= {"PutItem": lose_first_answer, "TransactWriteItems": lose_first_answer}
    event_id = stack.say("sekrit")
    stack.settle()
    assert len(seen) >= 5
    assert (agent.texts, whasp.got[CHAT], stack.show(event_id)["attempts"]) == (["sekrit"], ["re: sekrit"], 1)


def test_a_store_that_never_answers_is_a_503(stack, proxy):
    answered = []
    proxy.faults["PutItem"] = lambda _: until(lambda: answered) and HANG_UP
    answered.append(stack.post(message("sekrit")))
    assert answered == [503]


def test_a_reaction_gets_no_ticket_until_a_handler_wants_it(stack, proxy):
    def tickets_and_attempts():
        stack.converse("sekrit")
        before = len(proxy.calls)
        reaction = stack.say("sekrit", kind="reaction.received")
        stack.settle()
        tickets = [proxy.operation(call) for call in proxy.calls[before:]].count("SendMessage")
        shown = stack.show(reaction)
        assert shown["status"] == "done"
        return tickets, shown["attempts"]

    assert tickets_and_attempts() == (0, 0)
    assert [line.get("status") for line in stack.log_lines() if line["message"] == "stored"] == [None, "done"]
    # The stack still has its AgentUrl.
    stack.use_example("unruly")
    assert tickets_and_attempts() == (1, 1)

    (skipped,) = (row["id"] for row in stack.json("list") if not row["attempts"])
    stack.run("retry", skipped, "--rerun")
    stack.settle()
    assert stack.show(skipped)["attempts"] == 1


@pytest.mark.parametrize("kind", ["reaction.received", "message.sent"])
def test_a_read_that_hangs_costs_a_ticket_and_no_refusal(stack, proxy, kind):
    release = threading.Event()
    proxy.faults["GetItem"] = lambda _: release.wait(60) and None
    try:
        event_id = stack.say("sekrit", kind=kind)
        reads = [call for call in proxy.calls if proxy.operation(call) == "GetItem"]
        put = next(call for call in proxy.calls if event_id.encode() in call.raw)
        assert sum(call.at < put.at for call in reads) == 1, "it is not tried again"
    finally:
        release.set()
    stack.settle()
    assert stack.show(event_id)["status"] == "done"
