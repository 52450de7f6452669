"""What the template must say, where ministack would accept something else."""

import json
import re

from local_aws import ROOT, read_template
from mocks import new_secret, request, signed
from receivers import message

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
    assert "sqs:SendMessage" not in json.dumps(properties("WorkerRole"))


def test_every_metric_that_is_watched_is_one_that_is_emitted(stack, agent, whasp):
    agent.script = [(500, b"")]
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
