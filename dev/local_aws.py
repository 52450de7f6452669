"""AWS on loopback, played by ministack.

`local_aws.py COMMAND...` runs a command with the template's table and queues in place.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import boto3
import yaml
from botocore.config import Config

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
REGION = "us-east-1"
RESERVED: list[socket.socket] = []
# Threads can share a client, but not a session.
MAKING_A_CLIENT = threading.Lock()


def free_port() -> int:
    """A port for a server that is yet to start, or that will be restarted.

    Linux gives nobody else a port that is bound, and yet lets a server with SO_REUSEADDR listen on it.
    """
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    port = int(holder.getsockname()[1])
    if sys.platform == "linux":
        RESERVED.append(holder)
    else:
        holder.close()
    return port


def environment(endpoint: str) -> dict[str, str]:
    """This process's environment, with nothing left in it that could reach a real AWS account."""
    tools = [str(ROOT / ".tools" / name / "bin") for name in ("sam", "dev")]
    return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "PATH": os.pathsep.join([*tools, os.environ["PATH"]]),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "SAM_CLI_TELEMETRY": "0",
        # Builds may need the machine's proxy, and calls to loopback must not go to it.
        **{name: f"127.0.0.1,{os.environ.get(name, '')}".rstrip(",") for name in ("NO_PROXY", "no_proxy")},
    }


@contextmanager
def server(command: Sequence[str], port: int, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a server, waits until it listens, and ends it and its children afterwards."""
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise SystemExit(f"{command[0]} needs port {port}, which is in use")
    process = subprocess.Popen(command, start_new_session=True, stdin=subprocess.DEVNULL, **options)
    try:
        deadline = time.monotonic() + 120
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{command[0]} did not start")
            time.sleep(0.05)
        yield process
    finally:
        for how in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, how)
                process.wait(10)


@cache
def session() -> Any:
    """One for the process, since it keeps the services' descriptions, which are slow to load."""
    return boto3.Session("test", "test")


@dataclass
class LocalAws:
    port: int
    pid: int

    @property
    def env(self) -> dict[str, str]:
        return environment(f"http://127.0.0.1:{self.port}")

    def client(self, service: str, region: str = REGION) -> Any:
        endpoint = self.env["AWS_ENDPOINT_URL"]
        with MAKING_A_CLIENT:
            return session().client(service, region, endpoint_url=endpoint, config=Config(proxies={}))

    def outputs(self, stack: str) -> dict[str, str]:
        (found,) = self.client("cloudformation").describe_stacks(StackName=stack)["Stacks"]
        return {output["OutputKey"]: output["OutputValue"] for output in found["Outputs"]}

    def create_storage(self, parameters: Mapping[str, str]) -> dict[str, str]:
        """Deploys the template's table and queues alone, and returns the settings that name them."""
        template = read_template()
        names = {"TABLE_NAME": "Table", "QUEUE_URL": "Queue", "DEAD_LETTER_QUEUE_URL": "DeadLetterQueue"}
        storage = {section: template[section] for section in ("Parameters", "Mappings")} | {
            "Resources": {name: template["Resources"][name] for name in names.values()},
            "Outputs": {name: {"Value": {"Ref": name}} for name in names.values()},
        }
        cloudformation = self.client("cloudformation")
        given = [{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()]
        cloudformation.create_stack(StackName="local", TemplateBody=json.dumps(storage), Parameters=given)
        cloudformation.get_waiter("stack_create_complete").wait(StackName="local", WaiterConfig={"Delay": 1})
        outputs = self.outputs("local")
        return {setting: outputs[name] for setting, name in names.items()}


@contextmanager
def ministack(port: int, functions_endpoint: str | None = None) -> Iterator[LocalAws]:
    """Runs ministack with IAM enforced. Deployed functions call it at `functions_endpoint`."""
    with tempfile.TemporaryDirectory() as scratch:
        env = environment(functions_endpoint or f"http://127.0.0.1:{port}") | {
            "AUTH": "true",
            "BIND_HOST": "127.0.0.1",
            "MINISTACK_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(port),
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            "LOG_LEVEL": "ERROR",
            "TMPDIR": scratch,
            # It would otherwise clear up containers in the machine's Docker.
            "DOCKER_HOST": f"unix://{scratch}/no-docker",
        }
        command = [sys.executable, str(ROOT / "dev/emulator.py")]
        with server(command, port, env=env, cwd=scratch, stdout=subprocess.DEVNULL) as process:
            yield LocalAws(port, process.pid)


def read_template() -> Any:
    """template.yaml, with `!Ref` and the like in their long form."""

    def intrinsic(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> dict[str, Any]:
        value: Any = loader.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value
        return {name if name == "Ref" else f"Fn::{name}": value.split(".") if name == "GetAtt" else value}

    class Loader(yaml.SafeLoader):
        pass

    yaml.add_multi_constructor("!", intrinsic, Loader)
    return yaml.load((ROOT / "template.yaml").read_text(), Loader)


if __name__ == "__main__":
    with ministack(free_port()) as aws:
        settings = aws.create_storage({"BurstWindowSeconds": "0"})
        sys.exit(subprocess.run(sys.argv[1:], env=aws.env | settings).returncode)
