"""The template on ministack, as a receiver."""

import json
import os
import re
import signal
import subprocess
import time
import uuid
import zlib
from pathlib import Path
from urllib.parse import urlsplit

from builds import CURRENT, zipped
from local_aws import TARGET
from mocks import AGENT_TOKEN, API_KEY
from receivers import CHAT, QUICK, Receiver, until


def deploy(aws, name, folder, build=CURRENT, **parameters):
    (folder / "built.yaml").write_text(build.template())
    command = [
        "sam",
        "deploy",
        "-t",
        "built.yaml",
        "--stack-name",
        name,
        "--resolve-s3",
        "--capabilities",
        "CAPABILITY_IAM",
    ]
    overrides = (
        ["--parameter-overrides", *(f"{key}={value}" for key, value in parameters.items())]
        if parameters
        else []
    )
    env = aws.env | {"SAM_CLI_POLL_DELAY": "0.5"}
    done = subprocess.run(
        [*command, "--no-confirm-changeset", *overrides], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


class Stack(Receiver):
    """A stack that has been deployed on ministack."""

    def __init__(self, aws, name, folder, whasp):
        self.aws, self.folder, self.whasp, self.flags = aws, folder, whasp, ("--stack", name)
        self.name, self.env = name, aws.env
        self.outputs = aws.outputs(name)
        self.table, self.queue, self.dead_letters = (
            self.outputs[key] for key in ("TableName", "QueueUrl", "DeadLetterQueueUrl")
        )
        self.dynamodb, self.sqs, self.functions, self.secrets = map(
            aws.client, ("dynamodb", "sqs", "lambda", "secretsmanager")
        )
        # The Function URL looks like a real one, so only its id is used.
        public = urlsplit(self.outputs["WebhookUrl"])
        self.url = f"http://127.0.0.1:{aws.port}/_aws/lambda-url/{public.hostname.split('.')[0]}{public.path}"
        self.worker = self.outputs["WorkerFunction"]
        self.deployed = self.variables("WorkerFunction")
        self.settings, self.example, self.since, self.monitor = None, None, 0, None

    def store_secrets(self):
        self.secrets.put_secret_value(
            SecretId=self.outputs["WebhookSecretArn"], SecretString=self.whasp.secret
        )
        self.store_credentials(WHASP_API_KEY=API_KEY, AGENT_TOKEN=AGENT_TOKEN, LLM_API_KEY="sekrit-llm-key")

    def store_credentials(self, **credentials):
        self.secrets.put_secret_value(
            SecretId=self.outputs["CredentialsSecretArn"], SecretString=json.dumps(credentials)
        )

    def reset(self):
        for queue in (self.queue, self.dead_letters):
            until(lambda queue=queue: self.delete(queue, self.receive(queue)) or self.depth(queue) == 0)
        for item in self.items():
            self.dynamodb.delete_item(TableName=self.table, Key={"pk": item["pk"]})
        if self.example:
            self.replace_worker(TARGET / "debug/worker")
        if self.monitor:
            self.update(self.outputs["MonitorFunction"], self.monitor)
        self.monitor, self.example, self.since = None, None, int(time.time() * 1000)
        self.store_secrets()
        self.settings = {}
        self.configure(**QUICK)
        self.restart("IngressFunction")

    def restart(self, function):
        """A change of configuration gives a cold start, with nothing cached."""
        self.update(self.outputs[function], self.variables(function))

    def variables(self, function):
        configuration = self.functions.get_function_configuration(FunctionName=self.outputs[function])
        return configuration["Environment"]["Variables"]

    def update(self, name, variables):
        self.functions.update_function_configuration(
            FunctionName=name, Environment={"Variables": variables | {"RUN": uuid.uuid4().hex}}
        )
        until(
            lambda: (
                self.functions.get_function_configuration(FunctionName=name)["LastUpdateStatus"]
                == "Successful"
            )
        )

    def configure(self, **settings):
        self.settings |= settings
        self.update(self.worker, self.deployed | self.settings)
        if "RETRY_FOR" in settings:
            # `reset` puts back what was deployed.
            self.monitor = self.monitor or self.variables("MonitorFunction")
            self.update(self.outputs["MonitorFunction"], self.monitor | {"RETRY_FOR": settings["RETRY_FOR"]})
        delay = self.settings["BURST_WINDOW"].removesuffix("s")
        self.sqs.set_queue_attributes(
            QueueUrl=self.queue, Attributes={"DelaySeconds": delay, "VisibilityTimeout": "2"}
        )

    def replace_code(self, function, binary):
        self.functions.update_function_code(
            FunctionName=self.outputs[function], ZipFile=zipped(binary).read_bytes()
        )

    def replace_worker(self, binary):
        self.replace_code("WorkerFunction", binary)

    def stop_schedule(self):
        """Tests run the monitor themselves."""
        events = self.aws.client("events")
        (rule,) = events.list_rules(NamePrefix=self.name)["Rules"]
        events.disable_rule(Name=rule["Name"])

    def use_example(self, name, **settings):
        self.example = {"llm": "llm-worker"}.get(name, name)
        self.replace_worker(TARGET / "debug/examples" / self.example)
        self.configure(**settings)

    def crash(self):
        """Kills the worker, and lets its lease run out at once."""
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if f"PPid:\t{self.aws.pid}\n" in (process / "status").read_text() and (
                    f"AWS_LAMBDA_FUNCTION_NAME={self.worker}\0".encode() in (process / "environ").read_bytes()
                ):
                    os.kill(int(process.name), signal.SIGKILL)
            except (FileNotFoundError, ProcessLookupError):
                pass
        for item in self.items():
            if '"lease_until"' in item.get("detail", {}).get("S", ""):
                item["detail"]["S"] = re.sub(r'"lease_until":\d+', '"lease_until":1', item["detail"]["S"])
                self.dynamodb.put_item(TableName=self.table, Item=item)

    def age(self, minutes):
        """Moves every record's arrival into the past."""
        for item in self.items():
            if arrival := item.get("arrival"):
                arrival["S"] = f"{int(arrival['S'][:16]) - minutes * 60_000_000}{arrival['S'][16:]}"
                self.dynamodb.put_item(TableName=self.table, Item=item)

    def expire(self, days):
        """Does what DynamoDB's time to live will have done in so many days."""
        for item in self.items():
            if float(item.get("expires_at", {}).get("N", "inf")) <= time.time() + days * 86400:
                self.dynamodb.delete_item(TableName=self.table, Key={"pk": item["pk"]})

    def invoke(self, function, event):
        answer = self.functions.invoke(FunctionName=self.outputs[function], Payload=json.dumps(event))
        result = json.loads(answer["Payload"].read() or "null")
        assert "FunctionError" not in answer, result
        return result

    def sweep(self):
        self.invoke("MonitorFunction", {})

    def items(self):
        """Every item, with a deflated document given as a plain one."""
        pages = self.dynamodb.get_paginator("scan").paginate(TableName=self.table)
        items = [item for page in pages for item in page["Items"]]
        for item in items:
            if "body" in item and not item["pk"]["S"].startswith(("event#", "part#")):
                inflated = zlib.decompressobj(wbits=-15).decompress(item.pop("body")["B"])
                item["detail"] = {"S": inflated.decode()}
        return items

    def receive(self, queue):
        found = self.sqs.receive_message(
            QueueUrl=queue, MaxNumberOfMessages=10, VisibilityTimeout=3, MessageSystemAttributeNames=["All"]
        )
        return found.get("Messages", [])

    def delete(self, queue, messages):
        for found in messages:
            self.sqs.delete_message(QueueUrl=queue, ReceiptHandle=found["ReceiptHandle"])

    def enqueue(self, queue, body, group=CHAT):
        self.sqs.send_message(
            QueueUrl=queue, MessageBody=body, MessageGroupId=group, MessageDeduplicationId=uuid.uuid4().hex
        )

    def depth(self, queue):
        attributes = self.sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["All"])["Attributes"]
        return sum(int(value) for name, value in attributes.items() if name.startswith("ApproximateNumber"))

    def idle(self):
        return self.depth(self.queue) == 0

    def logs(self):
        logs = self.aws.client("logs")
        pages = (
            page
            for group in logs.describe_log_groups()["logGroups"]
            for page in logs.get_paginator("filter_log_events").paginate(
                logGroupName=group["logGroupName"], startTime=self.since
            )
        )
        return "\n".join(event["message"].rstrip("\n") for page in pages for event in page["events"])

    def log_lines(self):
        return [json.loads(line) for line in self.logs().split("\n") if line.startswith("{")]

    def metric(self, name):
        return [line[name] for line in self.log_lines() if name in line]

    def stored_bytes(self):
        return repr(self.items()).encode()
