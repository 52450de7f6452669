"""The way to AWS: proxies, certificates, and batches that are answered in part."""

import json
import select
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from local_aws import TARGET, environment
from receivers import CLI, until

NO_STACK = b"<ErrorResponse><Error><Code>ValidationError</Code></Error></ErrorResponse>"


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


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


class Tunnel(Quiet):
    """A proxy to loopback. `seen` holds what it was asked for."""

    def do_CONNECT(self):
        self.server.seen.append(self.path)
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            with suppress(OSError):
                while (ready := select.select(list(other), [], [], 30)[0]) and (data := ready[0].recv(65536)):
                    other[ready[0]].sendall(data)


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.seen, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def certificate(folder, name):
    command = (
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE "
        f"-keyout {name}.key -out {name}.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return str(folder / f"{name}.pem")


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
    until(lambda: endpoint.seen, seconds=10)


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
