"""What the nodes reach by HTTP: a webhook's receiver, a schema registry and a collector of traces."""

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from faults.rig.ledger import Ledger
from faults.rig.watch import Watch

WEBHOOK_PATH = "/webhook"
SCHEMA = json.dumps({"id": 1, "version": 1, "schema": '"string"'}).encode()
"""The registry's answer to every question."""


def offsets_in(header: str) -> list[int]:
    """From `Wasmill-Offsets`, as in `5-9,12`."""
    spans = (span.split("-") for span in header.split(","))
    return [offset for ends in spans for offset in range(int(ends[0]), int(ends[-1]) + 1)]


class Services:
    def __init__(self, ledger: Ledger, watch: Watch) -> None:
        self.ledger, self.watch = ledger, watch
        self.is_down = self.loses_replies = False
        self.refused_posts = self.lost_replies = self.trace_exports = 0
        self._server = _Server(("127.0.0.1", 0), partial(_Request, self))
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    @contextlib.contextmanager
    def down(self) -> Iterator[None]:
        self.is_down = True
        yield
        self.is_down = False

    @contextlib.contextmanager
    def losing_replies(self) -> Iterator[None]:
        """The webhook takes each request in, and then closes the connection."""
        self.loses_replies = True
        yield
        self.loses_replies = False

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    # Three nodes open their connections at once.
    request_queue_size = 256


class _Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, services: Services, *arguments: Any) -> None:
        self._services = services
        try:
            super().__init__(*arguments)
        except OSError:
            # Its node was killed.
            pass
        except Exception as error:
            services.watch.fail(error)

    def do_GET(self) -> None:
        self._reply(self._services.is_down, SCHEMA)

    def do_POST(self) -> None:
        services, length = self._services, int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError("the body is cut short")
        is_down = services.is_down
        if self.path != WEBHOOK_PATH:
            services.trace_exports += 1
        elif is_down:
            services.refused_posts += 1
        else:
            self._take_batch(json.loads(body))
            if services.loses_replies:
                services.lost_replies += 1
                raise ConnectionError("the reply is lost")
        self._reply(is_down)

    def _take_batch(self, values: list[str]) -> None:
        ledger, partition = self._services.ledger, int(self.headers["Wasmill-Partition"])
        (checker,) = (checker for each, checker in ledger.checkers.items() if each.is_webhook)
        with ledger.lock:
            now = time.time_ns() // 1_000_000
            for offset, value in zip(offsets_in(self.headers["Wasmill-Offsets"]), values, strict=True):
                checker.post(partition, offset, value, now)

    def _reply(self, is_down: bool, body: bytes = b"") -> None:
        self.send_response_only(HTTPStatus.SERVICE_UNAVAILABLE if is_down else HTTPStatus.OK)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass
