"""Stands in for every tenant's endpoint: WEBHOOK_SECRET=whsec_... python3 receiver.py [PORT]

It prints a line for each request. `PUT /down/TENANT` has that tenant answer 503, until `DELETE /down/TENANT`.
"""

import os
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

verifier = Webhook(os.environ["WEBHOOK_SECRET"])
lock = threading.Lock()
down: set[str] = set()
# A real receiver stores each id in the transaction that acts on its event.
handled: set[str] = set()


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    @property
    def tenant(self) -> str:
        return self.path.rpartition("/")[2]

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with lock:
            verdict, status = self.receive(body)
            print(verdict, self.tenant, body.decode(errors="replace"), flush=True)
        self.answer(status)

    def receive(self, body: bytes) -> tuple[str, HTTPStatus]:
        try:
            verifier.verify(body, dict(self.headers), json_parse=False)
        except WebhookVerificationError:
            return "unverified", HTTPStatus.UNAUTHORIZED
        if self.tenant in down:
            return "down", HTTPStatus.SERVICE_UNAVAILABLE
        # Delivery is at least once, and this header is the same on every try.
        webhook_id = self.headers["webhook-id"]
        if webhook_id in handled:
            return "duplicate", HTTPStatus.OK
        handled.add(webhook_id)
        return "accepted", HTTPStatus.OK

    def do_PUT(self) -> None:
        down.add(self.tenant)
        self.answer(HTTPStatus.OK)

    def do_DELETE(self) -> None:
        down.discard(self.tenant)
        self.answer(HTTPStatus.OK)

    def answer(self, status: HTTPStatus) -> None:
        self.send_response_only(status)
        self.send_header("Content-Length", "0")
        self.end_headers()


class Server(ThreadingHTTPServer):
    # The default of 5 drops connections when many tenants are called at once.
    request_queue_size = 128


server = Server(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 8082), Receiver)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
