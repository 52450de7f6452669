"""The template as a user deploys it, with nothing changed afterwards."""

import json
import time

import pytest

from mocks import API_KEY, request
from receivers import CHAT, chat, message, until
from stacks import Stack, deploy


@pytest.mark.long
def test_a_stack_goes_from_no_secret_to_answering_and_burying(aws, agent, whasp, packages):
    deploy(aws, "fresh", packages)
    stack = Stack(aws, "fresh", packages, whasp)
    event = message("sekrit hello")
    assert stack.post(event) == 503
    assert len(stack.status()["problems"]) == 4
    assert stack.variables("IngressFunction")["WANTED_EVENTS"] == "*", "a Rust handler gets every type"

    # Going live is one command. It takes the URL from the stack, and hands it the API key.
    stack.run("webhook", "register", "--yes", env={"WHASP_API_URL": whasp.url, "WHASP_API_KEY": API_KEY})
    assert whasp.webhook_url == stack.outputs["WebhookUrl"]
    until(lambda: stack.post(event) == 204)
    stack.settle()
    assert stack.show(event["id"])["status"] == "done"

    # A later deploy leaves the secrets alone.
    deploy(aws, "fresh", packages, AgentUrl=agent.url, WhaspApiUrl=whasp.url, RetryBaseSeconds=1)
    assert stack.status()["problems"] == []
    burst = [message(f"sekrit {number}") for number in range(3)]
    for event in burst * 3:
        assert stack.post(event) == 204
    stack.settle()
    assert stack.post(burst[0]) == 204
    stack.settle()
    assert whasp.got == {CHAT: ["re: sekrit 0\nsekrit 1\nsekrit 2"]}

    agent.reset()
    depths = []
    agent.script = [(500, b"sekrit error")] * 6 + [lambda _: depths.append(stack.depth(stack.dead_letters))]
    poison = stack.say("poison")
    until(lambda: agent.calls)
    stack.say("follower")
    stack.settle()
    assert [(turn["text"], turn["attempt"]) for turn in agent.turns] == [
        *(("poison", n) for n in range(1, 7)),
        ("follower", 1),
    ]
    assert all(
        b.at - a.at >= 2**n for n, (a, b) in enumerate(zip(agent.calls[:5], agent.calls[1:], strict=False))
    )
    assert depths == [1]
    (letter,) = stack.receive(stack.dead_letters)
    shown = stack.show(json.loads(letter["Body"])["id"])
    assert (shown["id"], shown["status"], shown["attempts"]) == (poison, "dead", 6)

    # The address itself, sent as Host to loopback.
    host = stack.outputs["WebhookUrl"].split("/")[2]
    assert request(f"http://127.0.0.1:{aws.port}/healthz", headers={"host": host}, method="GET") == 200
    stack.check_logs()
    aws.client("cloudformation").delete_stack(StackName="fresh")
    until(
        lambda: (
            stack.worker
            not in [found["FunctionName"] for found in stack.functions.list_functions()["Functions"]]
        )
    )
    assert len(stack.items()) > 5, "the table outlives the stack"


@pytest.mark.long
def test_the_parameters_of_a_conversation_reach_the_functions(aws, agent, whasp, packages):
    urls = {"AgentUrl": agent.url, "WhaspApiUrl": whasp.url, "BurstWindowSeconds": 0, "RetryBaseSeconds": 1}
    given = {"RetryFor": "0s", "PauseFor": "3d", "PauseOnSent": "true", "StateRetention": "10d"}
    deploy(aws, "tuned", packages, **urls, **given, ReplyLimit="2/1h,9/24h", AgentEvents="number.ready")
    stack = Stack(aws, "tuned", packages, whasp)
    stack.store_secrets()
    agent.usual = lambda call: (503, b"") if call.json["chat"] == CHAT else (200, {"reply": "ok", "state": 1})
    dead = stack.say("sekrit in an outage")
    looping = [stack.say(f"sekrit {number}", chat(0)) for number in range(3)]
    stack.say("sekrit, Ann here", chat(1), kind="message.sent")
    taken_over = stack.converse("sekrit for Ann", chat=chat(1))
    outcomes = [outcome for _, outcome in stack.fates([*looping, *taken_over])]
    assert outcomes == ["replied", "replied", "paused", "paused"]
    assert (stack.show(dead)["status"], stack.status()["stranded"]) == ("dead", 0)

    def days_until(seconds):
        return round((seconds - time.time()) / 86400)

    items = {item["pk"]["S"]: item for item in stack.items()}
    assert days_until(int(items[f"state#{chat(0)}"]["expires_at"]["N"])) == 10
    assert days_until(json.loads(items[f"chat#{chat(1)}"]["detail"]["S"])["pause"]["until"] / 1e6) == 3
    assert stack.variables("MonitorFunction")["RETRY_FOR"] == "0s"
    assert stack.variables("IngressFunction")["WANTED_EVENTS"] == "number.ready"
    aws.client("cloudformation").delete_stack(StackName="tuned")
