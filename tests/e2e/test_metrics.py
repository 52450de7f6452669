"""`serve --metrics`, and the alert rules that go with it."""

import http.client
import json
import os
import re
import signal
from contextlib import closing

import pytest
import yaml

from local_aws import ROOT, free_port, read_template
from mocks import new_secret, request
from receivers import chat, message, until

(GROUP,) = yaml.safe_load((ROOT / "deploy/prometheus-alerts.yml").read_text())["groups"]
RULES = {rule["alert"].removeprefix("WhaspInbox"): rule for rule in GROUP["rules"]}


@pytest.fixture
def measured(unstarted):
    unstarted.metrics_port = free_port()
    unstarted.arguments = ["--metrics", f"127.0.0.1:{unstarted.metrics_port}"]
    unstarted.start()
    return unstarted


def scrape(serve):
    """Each sample, by its name without the prefix."""
    with closing(http.client.HTTPConnection("127.0.0.1", serve.metrics_port, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        assert (response.status, response.headers.get_content_type()) == (200, "application/openmetrics-text")
        text = response.read().decode()
    assert text.endswith("# EOF\n") and not re.search(r"sekrit|\+1555", text)
    samples = (line.split(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("whasp_inbox_"): float(value) for name, value in samples}


def comes_to(serve, **expected):
    """The gauges may be a second old."""
    until(lambda: expected.items() <= scrape(serve).items())


def test_every_metric_that_a_rule_or_the_manual_names_is_there_from_the_start(measured):
    scraped = scrape(measured)
    ruled = {name for rule in RULES.values() for name in re.findall(r"whasp_inbox_(\w+)", rule["expr"])}
    assert ruled and ruled <= set(scraped) and not any(scraped.values())
    manual = (ROOT / "docs/health.md").read_text()
    assert [name for name in scraped if f"`{re.sub('_(sum|count|bucket.*)$', '', name)}`" not in manual] == []


def test_each_alarm_that_means_something_in_serve_has_a_rule_with_its_threshold():
    alarms = {
        name.removesuffix("Alarm"): resource["Properties"]
        for name, resource in read_template()["Resources"].items()
        if resource["Type"] == "AWS::CloudWatch::Alarm"
    }
    assert set(alarms) ^ set(RULES) == {"DeadLetters", "IngressThrottles", "WorkerThrottles"}
    for name, rule in RULES.items():
        alarm = alarms[name]
        minutes = alarm["Period"] * alarm["EvaluationPeriods"] // 60
        if name == "MonitorSilent":
            assert rule["for"] == f"{minutes}m"
        elif "DatapointsToAlarm" in alarm:
            assert rule["expr"].endswith(f"[{minutes}m:5m]) >= {alarm['DatapointsToAlarm']}")
        else:
            assert rule["expr"].endswith(f" > {alarm['Threshold']}")


def test_the_figures_follow_what_happens_and_the_gauges_outlive_a_restart(measured, agent):
    serve = measured
    serve.configure(REPLY_LIMIT="1/1h")
    agent.script = [(200, {"handoff": True}), (200, {"reply": ["x"] * 33}), (500, b"")]
    serve.converse("sekrit, a person please", chat=chat(0))
    serve.converse("sekrit dead", chat=chat(1))
    serve.converse("sekrit once", "sekrit too often", chat=chat(2))
    comes_to(serve, accepted_total=4, turns_done_total=3, retries_total=1, dead_turns_total=1)
    comes_to(serve, handoffs_total=1, loops_total=1, turn_seconds_count=3)

    critical = json.loads((ROOT / "events/number.status_changed.json").read_text())
    critical["created_at"] = message("")["created_at"]
    assert [serve.post(critical, secret=secret) for secret in (None, None, new_secret())] == [204, 204, 401]
    serve.settle()
    os.rename(serve.folder / "inbox.db", serve.folder / "elsewhere")
    assert serve.post(message("sekrit")) == 503
    os.rename(serve.folder / "elsewhere", serve.folder / "inbox.db")
    comes_to(serve, accepted_total=5, repeated_total=1, unauthorized_total=1, unavailable_total=1)

    serve.crash()
    comes_to(serve, accepted_total=0, dead_records=1, unanswered_chats=3, waiting_for_person=2)
    comes_to(serve, numbers_critical=1, pending_records=0, stranded_chats=0, oldest_pending_seconds=0)


def test_an_outage_shows_in_the_gauges(measured, agent):
    agent.usual = lambda _: (503, b"")
    measured.say("sekrit stranded")
    measured.say("sekrit behind it")
    comes_to(measured, stranded_chats=1, dead_records=1, pending_records=1)
    until(lambda: scrape(measured)["oldest_pending_seconds"])


@pytest.mark.long
def test_lost_deliveries_are_counted(measured, whasp):
    whasp.deliveries = [{"status": status} for status in ("failed", "no_endpoint", "delivered")]
    comes_to(measured, failed_deliveries=2)


def test_each_port_serves_only_its_own_and_both_close_at_sigterm(measured):
    metrics = f"http://127.0.0.1:{measured.metrics_port}"
    assert request(f"http://127.0.0.1:{measured.port}/metrics", method="GET") == 404
    assert request(f"{metrics}/whasp/webhook", "{}") == 404
    refused = measured.run(
        "serve", "--db", "other.db", "--listen", "127.0.0.1:0", *measured.arguments, check=False
    )
    assert "give --metrics a free" in refused.stderr
    measured.process.send_signal(signal.SIGTERM)
    assert measured.process.wait(30) == 0
