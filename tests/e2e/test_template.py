"""What the template must say, where ministack would accept something else."""

import json
import re

import pytest

from local_aws import ROOT, read_template
from mocks import new_secret, request, signed
from receivers import chat, message

TEMPLATE = read_template()

# From AWS's lists of Lambda and SQS metrics, with the one dimension that each is published under.
PUBLISHED = {
    *(("AWS/Lambda", name, ("FunctionName",)) for name in ("Throttles", "Url5xxCount", "UrlRequestLatency")),
    ("AWS/SQS", "ApproximateNumberOfMessagesVisible", ("QueueName",)),
}


def properties(name):
    return TEMPLATE["Resources"][name]["Properties"]


def of_type(kind):
    return [resource["Properties"] for resource in TEMPLATE["Resources"].values() if resource["Type"] == kind]


def test_the_queues_and_table_keep_the_promises():
    for queue in (properties("Queue"), properties("DeadLetterQueue")):
        assert (queue["FifoQueue"], queue["SqsManagedSseEnabled"], queue["MessageRetentionPeriod"]) == (
            True,
            True,
            14 * 86400,
        )
    assert properties("Queue")["RedrivePolicy"]["maxReceiveCount"] == 6
    assert properties("Worker")["Events"]["Tickets"]["Properties"]["BatchSize"] == 1
    table = TEMPLATE["Resources"]["Table"]
    assert (table["DeletionPolicy"], table["UpdateReplacePolicy"]) == ("RetainExceptOnCreate", "Retain")
    assert all(set(secret) == {"Description"} for secret in of_type("AWS::SecretsManager::Secret"))


def test_every_handler_timeout_fits_the_function_and_the_function_fits_the_visibility():
    parameters = TEMPLATE["Parameters"]
    for seconds in parameters["HandlerTimeoutSeconds"]["AllowedValues"]:
        timeouts = TEMPLATE["Mappings"]["Timeouts"][str(seconds)]
        assert parameters["BurstMaxWaitSeconds"]["MaxValue"] + seconds + 20 < timeouts["Worker"] <= 900
        assert timeouts["Worker"] < timeouts["Visibility"] <= timeouts["Worker"] + 10


def test_no_role_has_a_wildcard_and_ingress_cannot_read_the_credentials():
    assert all("*" not in json.dumps(role) for role in of_type("AWS::IAM::Role"))
    assert "CredentialsSecret" not in json.dumps([properties("IngressRole"), properties("Ingress")])
    assert "DeadLetterQueue" not in json.dumps([properties("IngressRole"), properties("WorkerRole")])


@pytest.mark.parametrize(
    ("setting", "parameter", "default", "good", "bad"),
    [
        ("RETRY_FOR", "RetryFor", "24h", ["0s", "9999m", "720h", "30d"], ["721h", "31d", "24", "-1s"]),
        ("PAUSE_FOR", "PauseFor", "12h", ["1s", "9999h", "999d"], ["0s", "3651d", "12"]),
        ("PAUSE_ON_SENT", "PauseOnSent", "false", ["true"], ["yes", "1"]),
        (
            "REPLY_LIMIT",
            "ReplyLimit",
            "30/5m 200/24h",
            ["off", "1/1s", "999999/1d", "1/1s,2/999m,3/1h 4/24h"],
            ["30", "0/5m", "30/0s", "30/25h", "30/5m off", "1/1s 2/2s 3/3s 4/4s 5/5s"],
        ),
        ("STATE_RETENTION", "StateRetention", "90d", ["1s", "999d"], ["0s", "3651d", "for ever"]),
    ],
)
def test_a_parameter_and_its_setting_take_and_refuse_the_same(
    unstarted, setting, parameter, default, good, bad
):
    declared = TEMPLATE["Parameters"][parameter]
    pattern = declared.get("AllowedPattern") or "|".join(declared["AllowedValues"])
    assert declared["Default"] == default
    assert properties("Worker")["Environment"]["Variables"][setting] == {"Ref": parameter}
    for value in (default, *good):
        assert re.fullmatch(pattern, value), value
        unstarted.configure(**{setting: value})
    unstarted.stop()
    for value in bad:
        assert not re.fullmatch(pattern, value), value
        refused = unstarted.run(
            "serve", "--listen", "127.0.0.1:0", check=False, env={setting: value}, timeout=60
        )
        assert setting in refused.stderr, value


def test_the_monitor_runs_every_five_minutes_and_waits_out_an_outage_as_the_worker_does():
    assert properties("Monitor")["Events"]["Timer"]["Properties"]["Schedule"] == "rate(5 minutes)"
    monitor, worker = (properties(name)["Environment"]["Variables"] for name in ("Monitor", "Worker"))
    assert all(monitor[name] == worker[name] for name in ("RETRY_FOR", "RETRY_BASE"))


def test_one_chat_that_waits_for_a_person_raises_an_alarm():
    alarm = properties("WaitingForPersonAlarm")
    assert [alarm[key] for key in ("MetricName", "ComparisonOperator", "Threshold", "EvaluationPeriods")] == [
        "WaitingForPerson",
        "GreaterThanThreshold",
        0,
        1,
    ]


def test_every_metric_that_is_watched_is_one_that_is_emitted(stack, agent, whasp):
    stack.configure(REPLY_LIMIT="1/1h")
    agent.script = [(200, {"handoff": True}), None, (500, b"")]
    stack.converse("sekrit, a person please", chat=chat(0))
    stack.converse("sekrit once", "sekrit too often", chat=chat(1))
    whasp.deliveries = [{"status": status} for status in ("failed", "no_endpoint", "pending", "delivered")]
    event = message("sekrit")
    critical = json.loads((ROOT / "events/number.status_changed.json").read_text())
    assert [stack.post(event), stack.post(event), stack.post(critical), stack.post("", "evt_dead")] == [
        204
    ] * 4
    good = signed(whasp.secret, "evt", "")
    for headers in ({}, good | {"webhook-timestamp": "1"}, signed(new_secret(), "evt", "")):
        assert request(stack.url, "", headers) == 401
    stack.settle()
    stack.sweep()

    emitted, values = set(), {}
    for line in stack.log_lines():
        assert "event_id" in line or re.match("refused|checked|whasp lists", line["message"]), line
        for directive in line.get("_aws", {}).get("CloudWatchMetrics", []):
            assert (line["Stack"], directive["Dimensions"]) == ("inbox", [["Stack"]]) and line["_aws"][
                "Timestamp"
            ] >= stack.since
            for metric in directive["Metrics"]:
                emitted.add((directive["Namespace"], metric["Name"], ("Stack",)))
                values[metric["Name"]] = line[metric["Name"]]
    assert (values["DeadRecords"], values["FailedDeliveries"]) == (1, 2)
    assert [values[name] for name in ("Handoffs", "Loops", "WaitingForPerson")] == [1, 1, 2]

    alarms = of_type("AWS::CloudWatch::Alarm")
    watched = {
        (alarm["Namespace"], alarm["MetricName"], tuple(it["Name"] for it in alarm["Dimensions"]))
        for alarm in alarms
    }
    dashboard = stack.aws.client("cloudwatch").get_dashboard(DashboardName=stack.outputs["DashboardName"])[
        "DashboardBody"
    ]
    for widget in json.loads(dashboard)["widgets"]:
        for row in widget["properties"].get("metrics", []):
            namespace, name, *pairs = (cell for cell in row if isinstance(cell, str))
            assert namespace != "WhaspInbox" or pairs == ["Stack", "inbox"]
            watched.add((namespace, name, tuple(pairs[::2])))
    # Equal, since a series that nothing watches is only a cost.
    assert watched == emitted | PUBLISHED
    assert all(
        alarm["AlarmActions"] == [{"Ref": "AlarmTopic"}] and alarm["AlarmDescription"] for alarm in alarms
    )
