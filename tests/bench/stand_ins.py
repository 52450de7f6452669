"""Lambda's Runtime API, and one TLS server that plays AWS, an agent and whasp and answers at once."""

import hashlib
import json
import math
import os
import queue
import ssl
import subprocess
import threading
import time
import uuid
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from common import SECRET


class Quiet(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def answer(self, status, value, headers=()):
        data = json.dumps(value).encode()
        self.send_response(status)
        for name, text in (*headers, ("content-length", str(len(data)))):
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(data)


class RuntimeApi(Quiet):
    def do_GET(self):
        self.server.asked.set()
        event = self.server.events.get()
        if event is None:
            self.close_connection = True
            return
        headers = {
            "content-type": "application/json",
            "lambda-runtime-aws-request-id": str(uuid.uuid4()),
            "lambda-runtime-deadline-ms": str(int(time.time() * 1000) + 115_000),
            "lambda-runtime-invoked-function-arn": "arn:aws:lambda:us-east-1:123456789012:function:bench",
        }
        self.answer(200, event, headers.items())

    def do_POST(self):
        self.server.results.put(self.body())
        self.answer(202, {"status": "OK"})


def size(item):
    """An item's size as DynamoDB bills it."""

    def value(kind, text):
        return {"S": len(text.encode()), "B": len(text.rstrip("=")) * 3 // 4, "N": (len(text) + 1) // 2 + 1}[
            kind
        ]

    return sum(len(name) + value(*next(iter(typed.items()))) for name, typed in item.items())


class Services:
    """Keeps items, and meters them. It checks no condition but that of a first put."""

    def __init__(self):
        self.reply_bytes = 200
        self.items, self.by_chat, self.tickets, self.sent = {}, defaultdict(dict), [], []
        self.calls, self.units = Counter(), Counter()

    def write(self, item, cost=1):
        key = item.get("pk", item.get("id"))["S"]
        old, self.items[key] = self.items.get(key, {}), item
        self.units["write"] += cost * math.ceil(max(size(item), size(old)) / 1024)
        self.units["stored bytes"] += size(item) - size(old)
        for index in ("chat", "shard"):
            if old.get(index) != item.get(index):
                self.units["write"] += (index in old) + (index in item)
        if not old:
            # DynamoDB adds 100 bytes to each item and index entry.
            entry = size({name: item[name] for name in ("pk", "arrival", "type", "shard") if name in item})
            self.units["stored bytes"] += 100 + (100 + entry) * (("chat" in item) + ("shard" in item))
        if "chat" in item:
            self.by_chat[item["chat"]["S"]][item["arrival"]["S"]] = {
                name: item[name] for name in ("pk", "chat", "arrival", "type")
            }

    def read(self, key):
        item = self.items.get(key["pk"]["S"])
        self.units["read"] += max(1, math.ceil(size(item or {}) / 4096))
        return item

    def call(self, operation, request):
        self.calls[operation] += 1
        match operation:
            case "PutItem":
                item = request["Item"]
                if (
                    "not_exists(pk)" in request.get("ConditionExpression", "")
                    and item["pk"]["S"] in self.items
                ):
                    return {"__type": "ConditionalCheckFailedException", "Item": self.items[item["pk"]["S"]]}
                self.write(item)
            case "TransactWriteItems":
                for write in request["TransactItems"]:
                    if "Put" in write:
                        self.write(write["Put"]["Item"], cost=2)
                    else:
                        self.items.pop(write["Delete"]["Key"]["pk"]["S"], None)
                        self.units["write"] += 2
            case "GetItem":
                return {"Item": item} if (item := self.read(request["Key"])) else {}
            case "BatchGetItem":
                tables = request["RequestItems"].items()
                return {
                    "Responses": {
                        name: list(filter(None, map(self.read, wanted["Keys"]))) for name, wanted in tables
                    }
                }
            case "Query":
                values = {name: value["S"] for name, value in request["ExpressionAttributeValues"].items()}
                entries = sorted(self.by_chat[values[":partition"]].items())
                found = [entry for arrival, entry in entries if values[":low"] <= arrival <= values[":high"]]
                found = found[:: 1 if request["ScanIndexForward"] else -1][: request["Limit"]]
                self.units["read"] += math.ceil(sum(map(size, found)) / 4096) / 2
                return {"Items": found}
            case "SendMessage":
                self.tickets.append(request)
                digest = hashlib.md5(request["MessageBody"].encode()).hexdigest()
                return {"MessageId": str(uuid.uuid4()), "MD5OfMessageBody": digest}
            case "GetSecretValue":
                credentials = json.dumps({"WHASP_API_KEY": "bench", "AGENT_TOKEN": "bench"})
                return {"SecretString": credentials if request["SecretId"] == "credentials" else SECRET}
            case "/agent":
                return {"reply": os.urandom(self.reply_bytes // 2).hex()}
            case "/v1/messages":
                self.sent.append(
                    {"id": f"msg_{uuid.uuid4().hex}", "chat": request["to"], "text": request["text"]}
                )
                return {"id": self.sent[-1]["id"]}
        return {}


class Outside(Quiet):
    def do_POST(self):
        operation = self.headers.get("x-amz-target", self.path).rpartition(".")[2]
        reply = self.server.services.call(operation, json.loads(self.body()))
        self.answer(
            400 if "__type" in reply else 200, reply, [("content-type", "application/x-amz-json-1.0")]
        )


def serve(handler, tls=None, **state):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.socket.listen(128)
    server.handle_error = lambda *_: None  # functions are killed with connections open
    vars(server).update(state)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server


def runtime_api():
    return serve(RuntimeApi, events=queue.Queue(), results=queue.Queue(), asked=threading.Event())


def make_tls(folder):
    """A throwaway CA, as ca.pem, and a context with a loopback certificate from it."""
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 1"
    for command in (
        f"{new} -subj /CN=bench-ca -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=bench -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "leaf.pem", folder / "leaf.key")
    return context
