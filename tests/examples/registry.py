"""The schema registry of tests/registry, and a proxy to put in front of it."""

import json
import threading
import time
import urllib.error
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import quote

from harness import fetch


class Registry:
    def __init__(self, url: str, authorization: str) -> None:
        self.url = url
        self.headers = {"Authorization": authorization} if authorization else {}

    def call(self, path: str, body: object = None) -> Any:
        return json.loads(fetch(self.url + path, json.dumps(body) if body else None, headers=self.headers))

    def subjects(self) -> list[str]:
        return self.call("/subjects")

    def versions(self, subject: str) -> list[int]:
        return self.call(f"/subjects/{quote(subject, safe='')}/versions")

    def version(self, subject: str, version: int | str = "latest") -> dict[str, Any]:
        return self.call(f"/subjects/{quote(subject, safe='')}/versions/{version}")

    def register(self, subject: str, schema: dict[str, Any]) -> dict[str, Any]:
        """Returns the version, with its id and GUID."""
        path = f"/subjects/{quote(subject, safe='')}"
        self.call(f"{path}/versions", schema)
        return self.call(path, schema)


class Proxy(ThreadingHTTPServer):
    """Passes GET requests on, and notes them. It refuses connections until it is opened."""

    def __init__(self, target: str) -> None:
        super().__init__(("127.0.0.1", 0), ProxyHandler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = target
        self.is_open = False
        # With a status, every request gets a web page, as from a load balancer with nothing behind it.
        self.page_status: int | None = None
        self.requests: list[ProxyHandler] = []

    def open(self) -> None:
        self.server_activate()
        self.is_open = True
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def close(self) -> None:
        if self.is_open:
            self.shutdown()
        self.server_close()


class ProxyHandler(BaseHTTPRequestHandler):
    server: Proxy

    def do_GET(self) -> None:
        self.received_at = time.monotonic()
        status, media_type, body = self.answer()
        self.server.requests.append(self)
        self.send_response(status)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self) -> tuple[int, str, bytes]:
        if status := self.server.page_status:
            return status, "text/html", b"<html><body><h1>No backend</h1></body></html>"
        headers = {name: value for name, value in self.headers.items() if name.lower() == "authorization"}
        try:
            return 200, "application/json", fetch(self.server.target + self.path, headers=headers).encode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, "application/json", error.read()

    def log_message(self, *_: object) -> None:
        pass
