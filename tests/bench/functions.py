"""The functions, run the way Lambda runs them: CPU, memory, and the bill."""

import json
import os
import shlex
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from functools import partial

from common import KEY, SECRET, cpu_ms, delivery, peak_mb, side_by_side
from stand_ins import Outside, Services, make_tls, runtime_api, serve

# List prices in dollars: of a unit, a request, a GB-second, a GB, and a GB-month with its backup.
WRITE, READ, SQS, INVOKE, GB_SECOND, LOG_GB, STORED_GB = (
    0.625e-6,
    0.125e-6,
    0.5e-6,
    0.2e-6,
    16.67e-6,
    0.5,
    0.45,
)
# Lambda gives a whole core at 1,769 MB. The waits are assumed, since stand-ins answer at once.
MEMORY_MB, CORE_MB, AWS_CALL_MS, WHASP_CALL_MS = 128, 1769, 8, 200
# In seconds. A turn reads again what came in the five before the turn before it.
CUSTOMERS_PAUSE = 5.1


class Function:
    def __init__(self, api, process, log):
        self.api, self.pid, self.log = api, process.pid, log

    def invoke(self, event):
        self.api.events.put(event)
        return json.loads(self.api.results.get(timeout=60))

    def deliver(self, event, status=204):
        assert (result := self.invoke(event)).get("statusCode") == status, result

    def work(self, ticket):
        record = {"messageId": str(uuid.uuid4()), "receiptHandle": "x" * 400, "body": ticket["MessageBody"]}
        result = self.invoke(
            {"Records": [record | {"attributes": {"MessageGroupId": ticket["MessageGroupId"]}}]}
        )
        assert result == {"batchItemFailures": []}, result

    def logged(self):
        """Bytes as CloudWatch bills them, with 26 more for each line."""
        self.log.seek(0)
        return sum(len(line) + 26 for line in self.log)


def url_event(headers, body):
    host, path = "bench.lambda-url.us-east-1.on.aws", "/whasp/webhook"
    http = {
        "method": "POST",
        "path": path,
        "protocol": "HTTP/1.1",
        "sourceIp": "127.0.0.1",
        "userAgent": "bench",
    }
    context = {
        "accountId": "anonymous",
        "apiId": "bench",
        "domainName": host,
        "domainPrefix": "bench",
        "http": http,
    }
    context |= {"requestId": str(uuid.uuid4()), "routeKey": "$default", "stage": "$default", "timeEpoch": 0}
    event = {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": "",
        "requestContext": context,
    }
    return event | {
        "headers": headers | {"host": host, "x-forwarded-proto": "https"},
        "body": body,
        "isBase64Encoded": False,
    }


class Bench:
    def __init__(self, folder, built):
        self.outside, self.folder = serve(Outside, make_tls(folder)), folder
        self.ingress, self.worker = (
            shlex.quote(str(built / name / "bootstrap")) for name in ("ingress", "worker")
        )

    def fresh(self):
        self.outside.services = Services()
        return self.outside.services

    @contextmanager
    def start(self, command, **settings):
        api, url, ca = (
            runtime_api(),
            f"https://127.0.0.1:{self.outside.server_port}",
            str(self.folder / "ca.pem"),
        )
        env = {
            "PATH": os.environ["PATH"],
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{api.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": "bench",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(MEMORY_MB),
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": url,
            "QUEUE_URL": f"{url}/123456789012/inbox.fifo",
            "TABLE_NAME": "inbox",
            "STACK_NAME": "whasp-inbox",
            "WHASP_WEBHOOK_SECRET": SECRET,
            "WHASP_SECRET_ARN": "webhook",
            "CREDENTIALS_SECRET_ARN": "credentials",
            "AGENT_URL": f"{url}/agent",
            "WHASP_API_URL": url,
        }
        env |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), "bench")
        env |= dict.fromkeys(("AWS_CA_BUNDLE", "SSL_CERT_FILE"), ca)
        env = {name: value for name, value in (env | settings).items() if value is not None}
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen(shlex.split(command), env=env, stdout=log) as process,
        ):
            try:
                yield Function(api, process, log)
            finally:
                process.kill()
                api.events.put(None)
                api.shutdown()

    def ingress_life(self, command, events, status=204, text_bytes=120, event_id=None, key=KEY, **settings):
        """A cold start to the first answer, and then `events` warm ones."""
        services = self.fresh()
        requests = [
            url_event(*delivery(f"+1555555{n % 100:04}", text_bytes, event_id, key))
            for n in range(events + 1)
        ]
        with self.start(command, **settings) as function:
            function.deliver(requests.pop(), status)
            cold, calls = cpu_ms(function.pid), services.calls.total()
            for request in requests:
                function.deliver(request, status)
            warm = (cpu_ms(function.pid) - cold) / events
            return {
                "cold_cpu_ms": cold,
                "warm_cpu_ms": warm,
                "peak_mb": peak_mb(function.pid),
                "aws_calls": (services.calls.total() - calls) / events,
            }

    def conversations(self, reply_bytes=200, echoes=False, instances=1):
        """What one exchange costs, in 50 chats whose history is full. The worker's instances take turns."""
        services = self.fresh()
        services.reply_bytes = reply_bytes
        with self.start(self.ingress, WHASP_WEBHOOK_SECRET="") as ingress, ExitStack() as running:
            workers = [
                running.enter_context(self.start(self.worker, BURST_WINDOW="20ms")) for _ in range(instances)
            ]

            def reading():
                calls = {
                    "aws": sum(n for name, n in services.calls.items() if name[0] != "/"),
                    "sends": services.calls["/v1/messages"],
                    "tickets": services.calls["SendMessage"],
                }
                cpu = {"ingress ms": cpu_ms(ingress.pid), "worker ms": sum(cpu_ms(it.pid) for it in workers)}
                units = {name: services.units[name] for name in ("write", "read", "stored bytes")}
                return calls | cpu | units | {"log bytes": sum(it.logged() for it in [ingress, *workers])}

            for number in range(15):
                if number == 12:
                    before = reading()
                if number >= 11:
                    time.sleep(CUSTOMERS_PAUSE)
                for chat in range(50):
                    ingress.deliver(url_event(*delivery(f"+1555555{chat:04}")))
                time.sleep(0.03)
                while services.tickets:
                    workers[number % instances].work(services.tickets.pop(0))
                    if echoes and services.sent:
                        ingress.deliver(url_event(*delivery(kind="message.sent", **services.sent.pop())))
            return {"events": 1 + echoes} | {
                name: (total - before[name]) / 150 for name, total in reading().items()
            }

    def ready(self, command):
        """The CPU until a function asks for its first event, with the machine's own trust store."""
        with self.start(command, SSL_CERT_FILE=None) as function:
            function.api.asked.wait(60)
            return {"cpu_ms": cpu_ms(function.pid)}

    def worker_peak(self, events, text_bytes):
        services = self.fresh()
        with self.start(self.ingress) as ingress, self.start(self.worker, BURST_WINDOW="1s") as worker:
            for _ in range(3):
                for _ in range(events):
                    ingress.deliver(url_event(*delivery("+15555550111", text_bytes)))
                while services.tickets:
                    worker.work(services.tickets.pop(0))
            return {
                "ingress_mb": peak_mb(ingress.pid),
                "worker_mb": peak_mb(worker.pid),
                "turns": services.calls["/agent"],
            }


def bill(used):
    """Dollars per million exchanges."""
    milliseconds = (
        (used["ingress ms"] + used["worker ms"]) * CORE_MB / MEMORY_MB
        + used["aws"] * AWS_CALL_MS
        + used["sends"] * WHASP_CALL_MS
    )
    dollars = {
        "table writes": used["write"] * WRITE,
        "table reads": used["read"] * READ,
        "7 days stored": used["stored bytes"] / 2**30 * STORED_GB * 7 / 30,
        # Ours is the send. The receive and the delete are Lambda's.
        "queue": 3 * SQS * used["tickets"],
        "invocations": INVOKE * (used["events"] + used["tickets"]),
        "duration": milliseconds / 1000 * MEMORY_MB / 1024 * GB_SECOND,
        "logs": used["log bytes"] / 2**30 * LOG_GB,
    }
    return {name: price * 1e6 for name, price in (dollars | {"total": sum(dollars.values())}).items()}


def run(folder, built, node):
    bench = Bench(folder, built)
    ours, theirs = partial(bench.ingress_life, bench.ingress), partial(bench.ingress_life, node)
    contenders = {
        "ours": ours,
        "ours, secret fetched": partial(ours, WHASP_WEBHOOK_SECRET=""),
        "node": theirs,
    }
    # A life has only one cold start, so it takes many to see through the noise.
    for title, events, rounds in [("cold starts", 1, 61), ("300 events", 300, 9)]:
        side_by_side(
            f"Ingress, {title}", {name: partial(life, events) for name, life in contenders.items()}, rounds
        )
    for title, events, options in [
        ("3,000 events", 3000, {}),
        ("60 KB", 100, {"text_bytes": 60_000}),
        ("1 MiB", 20, {"text_bytes": 2**20}),
    ]:
        side_by_side(
            f"Ingress, {title}",
            {"ours": partial(ours, events, **options), "node": partial(theirs, events, **options)},
            3,
        )
    others = {
        "repeats": partial(ours, 300, event_id="evt_same"),
        "bad signatures": partial(ours, 300, 401, key=b"wrong"),
    }
    side_by_side("Ingress, other requests", others, 3)

    ready = {name: partial(bench.ready, getattr(bench, name)) for name in ("ingress", "worker")}
    side_by_side("Until it is ready", ready, 9)

    kinds = {
        "200-byte reply": bench.conversations,
        "1 KB reply": partial(bench.conversations, 1000),
        "200, and message.sent": partial(bench.conversations, echoes=True),
        "the same, another instance": partial(bench.conversations, echoes=True, instances=2),
    }
    used = side_by_side("One exchange, through ingress and worker", kinds, 1)
    side_by_side("Dollars per million", {kind: partial(bill, row) for kind, row in used.items()}, 1)
    large = {
        "4 MiB": partial(bench.worker_peak, 1, 4 * 2**20 - 1000),
        "20 of 52 KB": partial(bench.worker_peak, 20, 52_000),
    }
    side_by_side("Peak memory over three turns", large, 1)
