"""The way to AWS: proxies, certificates, signatures, and batches that are answered in part."""

import json
import re
import ssl
import subprocess
from hashlib import sha256

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from local_aws import REGION, TARGET, environment
from mocks import HANG_UP
from network import Quiet, Tunnel, certificate, serving
from receivers import CLI, message, until

NO_STACK = b"<ErrorResponse><Error><Code>ValidationError</Code></Error></ErrorResponse>"


class CloudFormation(Quiet):
    """Has no stack. `seen` holds each finished TLS handshake."""

    def setup(self):
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.server.seen.append(self.request.version())
        super().setup()

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(400)
        self.send_header("content-length", str(len(NO_STACK)))
        self.end_headers()
        self.wfile.write(NO_STACK)


@pytest.fixture
def endpoint(tmp_path):
    with serving(CloudFormation) as server:
        server.pem, server.tls = certificate(tmp_path, "aws"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(server.pem, tmp_path / "aws.key")
        env = environment(f"https://{server.address}")
        server.env = {name: value for name, value in env.items() if not name.upper().endswith("_PROXY")}
        server.folder = tmp_path
        yield server


def complaint(endpoint, **settings):
    command, env = [CLI, "list", "--stack", "inbox"], endpoint.env | settings
    done = subprocess.run(command, cwd=endpoint.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    return done.stderr


def test_commands_go_through_a_proxy_unless_the_host_is_exempt(endpoint):
    with serving(Tunnel) as tunnel:
        settings = {"AWS_CA_BUNDLE": endpoint.pem, "HTTPS_PROXY": f"http://{tunnel.address}"}
        assert "there is no stack" in complaint(endpoint, **settings, NO_PROXY="127.0.0.1")
        assert tunnel.seen == []
        assert "there is no stack" in complaint(endpoint, **settings)
        assert tunnel.seen == [endpoint.address]


def test_commands_trust_the_machine_or_else_only_the_bundle(endpoint, tmp_path):
    other = certificate(tmp_path, "other")
    assert "no connection" in complaint(endpoint)
    assert "no connection" in complaint(endpoint, SSL_CERT_FILE=endpoint.pem, AWS_CA_BUNDLE=other)
    assert endpoint.seen == []
    assert "there is no stack" in complaint(endpoint, SSL_CERT_FILE=endpoint.pem)


def test_a_bad_bundle_is_named_and_one_bad_certificate_is_passed_over(endpoint, tmp_path):
    bundle = tmp_path / "bundle.pem"
    assert "AWS_CA_BUNDLE cannot be read" in complaint(endpoint, AWS_CA_BUNDLE=str(bundle))
    bundle.write_text("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
    assert "AWS_CA_BUNDLE holds no usable" in complaint(endpoint, AWS_CA_BUNDLE=str(bundle))
    bundle.write_text(bundle.read_text() + (tmp_path / "aws.pem").read_text())
    assert "there is no stack" in complaint(endpoint, AWS_CA_BUNDLE=str(bundle))


def test_a_function_trusts_the_bundle_for_the_connection_that_it_opens_ahead(endpoint):
    env = endpoint.env | {
        "AWS_CA_BUNDLE": endpoint.pem,
        "AWS_LAMBDA_RUNTIME_API": "127.0.0.1:1",
        **dict.fromkeys(("TABLE_NAME", "QUEUE_URL", "WHASP_SECRET_ARN"), "unused"),
    }
    # With no runtime to ask for work, it ends once it is ready.
    subprocess.run(TARGET / "debug/ingress", env=env, capture_output=True, timeout=60)
    until(lambda: endpoint.seen)


def ingress_credentials(stack):
    """ministack derives a function's from its ARN and its role's."""
    function = stack.functions.get_function_configuration(FunctionName=stack.outputs["IngressFunction"])
    digest = sha256(f"{function['FunctionArn']}:{function['Role']}".encode()).hexdigest()
    return Credentials("unused", sha256(f"secret:{digest}".encode()).hexdigest())


def signature(call, service, credentials):
    """The signature of the headers that a call says it has signed, as botocore makes it."""
    names = re.search(r"SignedHeaders=([^,]+)", call.headers["authorization"])[1].split(";")
    assert {"host", "content-type", "x-amz-date", "x-amz-security-token", "x-amz-target"} <= set(names)
    url = f"http://{call.headers['host']}{call.path}"
    request = AWSRequest("POST", url, {name: call.headers[name] for name in names}, call.raw)
    request.context["timestamp"] = call.headers["x-amz-date"]
    signer = SigV4Auth(credentials, service, REGION)
    return signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)


@pytest.mark.parametrize(("operation", "service"), [("PutItem", "dynamodb"), ("SendMessage", "sqs")])
@pytest.mark.parametrize("fault", [HANG_UP, (500, {"__type": "InternalError"})], ids=["hang-up", "500"])
def test_ingress_makes_its_first_attempt_as_the_sdk_makes_the_second(stack, proxy, operation, service, fault):
    faults = [fault]
    proxy.faults[operation] = lambda _: faults and faults.pop()
    assert stack.post(message("sekrit")) == 204
    first, second = [call for call in proxy.calls if proxy.operation(call) == operation][:2]
    assert (first.path, first.json) == (second.path, second.json)
    assert "attempt=2" in second.headers["amz-sdk-request"]
    for call in (first, second):
        expected = signature(call, service, ingress_credentials(stack))
        assert call.headers["authorization"].endswith(f"Signature={expected}")
    of_the_sdk = {
        "user-agent",
        "x-amz-user-agent",
        "amz-sdk-request",
        "amz-sdk-invocation-id",
        "x-amzn-trace-id",
    }
    varying = of_the_sdk | {"authorization", "x-amz-date"}
    ours, theirs = ({k: v for k, v in it.headers.items() if k not in varying} for it in (first, second))
    assert ours == theirs


def test_ingress_still_retries_after_more_failures_than_the_sdks_quota_allows(stack, proxy):
    event, failure = message("sekrit"), (500, {"__type": "InternalError"})
    proxy.faults["SendMessage"] = lambda _: failure
    assert {stack.post(event) for _ in range(40)} == {503}
    faults = [failure]
    proxy.faults["SendMessage"] = lambda _: faults and faults.pop()
    assert stack.post(event) == 204


def test_a_repeat_costs_one_put(stack, proxy):
    event = message("sekrit")
    assert stack.post(event) == 204
    stack.settle()
    proxy.calls.clear()
    assert stack.post(event) == 204
    assert [proxy.operation(call) for call in proxy.calls] == ["PutItem"]


def test_a_batch_is_read_for_as_long_as_it_makes_progress(stack, proxy):
    stack.configure(AGENT_URL="")
    ids = {stack.say("sekrit", f"+155555501{number:02}") for number in range(8)}
    stack.settle()

    def rounds():
        return sum(proxy.operation(call) == "BatchGetItem" for call in proxy.calls)

    def answering(count):
        def fault(call):
            ((table, wanted),) = call.json["RequestItems"].items()
            done, left = wanted["Keys"][: count()], wanted["Keys"][count() :]
            status, raw, headers = proxy.forward(call)
            items = [item for item in json.loads(raw)["Responses"][table] if {"pk": item["pk"]} in done]
            unprocessed = {table: wanted | {"Keys": left}} if left else {}
            return status, {"Responses": {table: items}, "UnprocessedKeys": unprocessed}, headers

        proxy.calls.clear()
        proxy.faults["BatchGetItem"] = fault

    env = {"AWS_ENDPOINT_URL_DYNAMODB": proxy.url}
    # One key in every second round, for the events and then their turns: over six rounds of each kind.
    answering(lambda: 1 - rounds() % 2)
    assert ({listed["id"] for listed in stack.json("list", env=env)}, rounds()) == (ids, 32)
    answering(lambda: 0)
    assert "keys stayed unprocessed" in stack.run("list", env=env, check=False).stderr
    assert rounds() == 6
