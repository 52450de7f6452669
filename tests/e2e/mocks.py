"""Servers on loopback that play an agent, whasp, and an unreliable way to AWS."""

import base64
import hmac
import http.client
import json
import os
import sys
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from standardwebhooks import Webhook

API_KEY = "sekrit-api-key"
AGENT_TOKEN = "sekrit-agent-token"
HANG_UP = object()


def new_secret():
    return "whsec_" + base64.b64encode(os.urandom(24)).decode()


def signed(secret, event_id, body):
    now = datetime.now(UTC)
    if isinstance(body, str):
        signature = Webhook(secret).sign(event_id, now, body)
    else:
        # The library signs only text.
        key = base64.b64decode(secret.removeprefix("whsec_"))
        mac = hmac.digest(key, f"{event_id}.{int(now.timestamp())}.".encode() + body, "sha256")
        signature = "v1," + base64.b64encode(mac).decode()
    return {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signature,
    }


def request(url, body=None, headers=None, method="POST"):
    """The status of one request to a server on loopback."""
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1"
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    try:
        connection.request(
            method, parts.path, body.encode() if isinstance(body, str) else body, headers or {}
        )
        return connection.getresponse().status
    finally:
        connection.close()


@dataclass
class Call:
    method: str
    path: str
    headers: object
    raw: bytes
    at: float

    @property
    def json(self):
        return json.loads(self.raw)


class Mock:
    """`answer(call)` gives HANG_UP, or a status, a body and perhaps headers."""

    def __init__(self, listening=True):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True
            wbufsize = -1

            def do_POST(self):
                raw = self.rfile.read(int(self.headers.get("content-length", 0)))
                call = Call(self.command, self.path, self.headers, raw, time.monotonic())
                answer = mock.answer(call)
                if answer is HANG_UP:
                    self.close_connection = True
                    return
                status, body, *headers = answer
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {**dict(*headers), "content-length": len(body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_PUT = do_POST

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, request, address):
                if not isinstance(sys.exception(), OSError):
                    super().handle_error(request, address)

        self.reset()
        self.server = Server(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server.server_bind()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        if listening:
            self.listen()

    def listen(self):
        """Until then the port is ours, and refuses connections."""
        self.server.server_activate()
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def reset(self):
        self.calls = []
        # Answers, or functions of the call, that come before the usual behaviour.
        self.script = []

    def answer(self, call):
        self.calls.append(call)
        step = self.script.pop(0) if self.script else None
        return (step(call) if callable(step) else step) or self.usual(call)


class Agent(Mock):
    def reset(self):
        super().reset()
        self.usual = lambda call: (200, {"reply": f"re: {call.json['text']}"})

    @property
    def turns(self):
        return [call.json for call in self.calls]

    @property
    def texts(self):
        return [turn["text"] for turn in self.turns]


class Whasp(Mock):
    """Keeps idempotency keys as whasp's guide describes: a key that has sent never sends again."""

    def __init__(self):
        self.secret = new_secret()
        self.webhook_url = None
        self.lock = threading.Lock()
        super().__init__()

    def reset(self):
        super().reset()
        self.keys = {}
        self.got = defaultdict(list)
        self.api_key = API_KEY
        self.deliveries = []
        # The answer to a request for those, in place of the usual one.
        self.listing = None

    def answer(self, call):
        """`status` and the monitor list deliveries at any moment, so that is in no `calls` or `script`."""
        if (call.method, call.path) == ("GET", "/v1/webhook/deliveries"):
            return self.listing or self.usual(call)
        return super().answer(call)

    def usual(self, call):
        if call.headers["authorization"] != f"Bearer {self.api_key}":
            return 401, {"error": "invalid key"}
        match call.method, call.path:
            case "POST", "/v1/messages":
                return self.send(call.headers["idempotency-key"], call.json)
            case "PUT", "/v1/webhook":
                self.secret, self.webhook_url = new_secret(), call.json["url"]
                return 200, {"url": self.webhook_url, "secret": self.secret}
            case "POST", "/v1/webhook/rotate-secret":
                self.secret = new_secret()
                return 200, {"secret": self.secret}
            case "POST", "/v1/webhook/test":
                body = json.dumps({"type": "webhook.test", "data": {}})
                status = request(self.webhook_url, body, signed(self.secret, f"evt_{uuid.uuid4().hex}", body))
                return 200, {"delivered": status == 204, "status_code": status, "error": None}
            case "GET", "/v1/webhook/deliveries":
                return 200, {"data": self.deliveries}
        return 404, {}

    def send(self, key, message):
        """`got` has a plain message as its text, and any other as its whole body."""
        text = message["text"] if set(message) == {"to", "text"} else None
        if text is not None and (not text.strip() or len(text.encode("utf-16-le")) > 2 * 4096):
            return 400, {"error": "invalid text"}
        with self.lock:
            if key not in self.keys:
                self.keys[key] = {"id": f"msg_{len(self.keys)}"}
                self.got[message["to"]].append(text or message)
        return 201, self.keys[key]


class AwsProxy(Mock):
    """Stands between the deployed functions and ministack. `faults` maps an operation to a function."""

    def __init__(self, port):
        self.port, self.local = port, threading.local()
        super().__init__()

    def reset(self):
        super().reset()
        self.faults = {}

    @staticmethod
    def operation(call):
        return call.headers.get("x-amz-target", "").rpartition(".")[2]

    def usual(self, call):
        fault = self.faults.get(self.operation(call))
        return (fault and fault(call)) or self.forward(call)

    def forward(self, call):
        # Each client's thread keeps a connection. ministack closes one that has been idle for 75 s.
        local = self.local
        if time.monotonic() > getattr(local, "good_until", 0):
            local.connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        local.good_until = 0
        local.connection.request(call.method, call.path, call.raw, dict(call.headers))
        response = local.connection.getresponse()
        answer = response.status, response.read(), {"content-type": response.headers["content-type"]}
        local.good_until = time.monotonic() + 30
        return answer
