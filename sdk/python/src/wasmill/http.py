"""Outgoing HTTP, to the origins in the subscription's `allow.http`.

    response = http.post("https://api.example.com/orders", json=order, timeout=5).raise_for_status()

A request that gets no whole response raises `Unavailable` or `Retry`, and one that cannot be written raises `Reject`.
Redirects are not followed. `user:password@` in a URL becomes basic authentication. Requests work only while `handle`,
`handle_batch` or `on_timer` runs.
"""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TypedDict, Unpack
from urllib.parse import quote, unquote_to_bytes, urlencode, urlsplit

from . import _exchange, _json
from ._exchange import HeaderItems, Headers, Request, Response
from ._failure import Reject
from ._record import Data, to_bytes

__all__ = ["Headers", "Options", "Request", "Response", "delete", "get", "patch", "post", "put", "request"]

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_HOST = re.compile(r"[a-z0-9._-]+|[0-9a-f:.]+")
# With `%`, so that what is escaped already stays as it is.
_UNESCAPED = "!$%&'()*+,/:;=?@[]"

Parameter = str | bytes | int | float | None


class Options(TypedDict, total=False):
    headers: HeaderItems | None
    params: Mapping[str, Parameter] | Iterable[tuple[str, Parameter]] | None
    """Added to the URL's query. Those that are `None` are left out."""
    body: Data
    json: object
    """In place of `body`. It may hold dataclasses and enums, and sets `content-type` unless `headers` does."""
    timeout: float | timedelta | None
    """Seconds to wait for the connection, the response, and each piece of its body. The engine's limits still apply."""


def request(method: str, url: str, **options: Unpack[Options]) -> Response:
    """Sends a request and reads the whole response, whatever its status."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"a request has no option `{min(unknown)}`")
    if not _TOKEN.fullmatch(method):
        raise Reject("the request's method is not valid")
    origin, path, authorization = _split(url)
    if query := _query(options):
        path += ("&" if "?" in path else "?") + query
    body = _body(options)
    given = Headers(options.get("headers") or ())
    implied = {"authorization": authorization, "content-type": "application/json" if "json" in options else None}
    headers = Headers(
        [*given.pairs, *((name, value) for name, value in implied.items() if value and name not in given)]
    )
    _check(headers, origin)
    response = _exchange.send(Request(method.upper(), origin, path, headers, body, _seconds(options.get("timeout"))))
    response.origin = origin
    return response


def get(url: str, **options: Unpack[Options]) -> Response:
    return request("GET", url, **options)


def post(url: str, **options: Unpack[Options]) -> Response:
    return request("POST", url, **options)


def put(url: str, **options: Unpack[Options]) -> Response:
    return request("PUT", url, **options)


def patch(url: str, **options: Unpack[Options]) -> Response:
    return request("PATCH", url, **options)


def delete(url: str, **options: Unpack[Options]) -> Response:
    return request("DELETE", url, **options)


def _split(url: str) -> tuple[str, str, str | None]:
    """The origin, the path with its query, and the `authorization` header that the URL's credentials stand for."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        host = host if host.isascii() else host.encode("idna").decode()
        # `urlsplit` drops line breaks and tabs in silence, which would name another resource.
        if parts.scheme not in ("http", "https") or not _HOST.fullmatch(host) or _CONTROL.search(url) or "\t" in url:
            raise ValueError
        path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), _UNESCAPED)
        credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}") if "@" in parts.netloc else None
    except ValueError:
        # Without the cause, which may quote the URL.
        raise Reject("the request's URL is not a valid http:// or https:// URL") from None
    origin = f"{parts.scheme}://" + (f"[{host}]" if ":" in host else host) + ("" if port is None else f":{port}")
    return origin, path, f"Basic {b64encode(credentials).decode()}" if credentials else None


def _query(options: Options) -> str:
    params = options.get("params") or ()
    pairs = params.items() if isinstance(params, Mapping) else params
    try:
        return urlencode([(name, value) for name, value in pairs if value is not None], doseq=True)
    except UnicodeEncodeError:
        raise Reject("a query parameter cannot be written as UTF-8") from None


def _body(options: Options) -> bytes:
    if "json" in options and options.get("body") is not None:
        raise TypeError("a request has either `body` or `json`, not both")
    body = options.get("body")
    if not isinstance(body, Data):
        raise TypeError(f"`body` must be bytes, str or None, not {type(body).__name__}; for JSON use `json=`")
    try:
        return _json.write(options["json"]) if "json" in options else to_bytes(body) or b""
    except (ValueError, RecursionError) as error:
        raise Reject(f"the request's body cannot be written: {error}") from error


def _check(headers: Headers, origin: str) -> None:
    for name, value in headers.pairs:
        if not _TOKEN.fullmatch(name):
            raise Reject(f"a header for {origin} has a name that is not valid")
        try:
            value.encode(errors="surrogateescape")
        except UnicodeEncodeError:
            raise Reject(f"the header `{name}` for {origin} cannot be written as UTF-8") from None
        if _CONTROL.search(value):
            raise Reject(f"the header `{name}` for {origin} holds a line break or another control character")


def _seconds(timeout: float | timedelta | None) -> float | None:
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if seconds is not None and not seconds > 0:
        raise ValueError(f"`timeout` must be above zero, not {timeout!r}")
    return seconds
