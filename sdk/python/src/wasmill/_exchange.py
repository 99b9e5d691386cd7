"""HTTP requests and responses, and the failures that they stand for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Self, TypeVar, overload

from . import _json
from ._failure import Failure, Reject, Retry, Unavailable
from ._record import Data, to_bytes
from ._shape import reader

T = TypeVar("T")
HeaderItems = Mapping[str, str | bytes] | Iterable[tuple[str, str | bytes]]

# The cases of wasi:http's `error-code`, in lower case, that show the other end to be down.
_DOWN = {
    "dns-timeout",
    "dns-error",
    "destination-not-found",
    "destination-unavailable",
    "destination-ip-unroutable",
    "connection-refused",
    "connection-terminated",
    "connection-timeout",
    "http-response-incomplete",
    "tls-protocol-error",
    "tls-certificate-error",
    "tls-alert-received",
}
_PLAIN_WORDS = {
    "http-request-denied": "it was denied; the subscription's `allow.http` must list that origin",
    "destination-ip-prohibited": "its address is not allowed by `allow.networks`",
    "http-request-body-size": "its body is too large",
    "http-response-body-size": "the response's body is too large",
    "http-response-timeout": "the response timed out",
    "connection-read-timeout": "the response timed out",
}


class Headers(Mapping[str, str]):
    """Names ignore case. The values of a repeated name are joined with commas, and `get_all` keeps them apart."""

    def __init__(self, items: HeaderItems = ()) -> None:
        if isinstance(items, Headers):
            items = items.pairs
        pairs = items.items() if isinstance(items, Mapping) else items
        self.pairs: list[tuple[str, str]] = [(name.lower(), _text(value)) for name, value in pairs]

    def get_all(self, name: str) -> list[str]:
        name = name.lower()
        return [value for found, value in self.pairs if found == name]

    def __getitem__(self, name: str) -> str:
        if values := self.get_all(name):
            return ", ".join(values)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict(self.pairs))

    def __len__(self) -> int:
        return len(dict(self.pairs))

    def __repr__(self) -> str:
        return f"Headers({self.pairs!r})"


def _text(value: str | bytes) -> str:
    if not isinstance(value, str | bytes):
        raise TypeError(f"a header's value must be str or bytes, not {type(value).__name__}")
    return value if isinstance(value, str) else value.decode(errors="surrogateescape")


@dataclass(frozen=True, slots=True)
class Request:
    """A request as it is sent, and as `wasmill.testing.stub_http` shows it."""

    method: str
    origin: str
    path: str
    """With the query."""
    headers: Headers
    body: bytes
    timeout: float | None

    @property
    def url(self) -> str:
        return self.origin + self.path


@dataclass(slots=True, init=False)
class Response:
    """A response, with its whole body."""

    status: int
    body: bytes
    headers: Headers
    origin: str
    """Who answered. Reasons name this and no more of the URL, whose other parts may be secret."""

    def __init__(self, status: int = 200, body: Data = None, *, headers: HeaderItems = ()) -> None:
        self.status = status
        self.body = to_bytes(body) or b""
        self.headers = Headers(headers)
        self.origin = "the server"

    def text(self) -> str:
        """The body as text. One that is not UTF-8 is no fault of the message, so it raises `Retry`."""
        try:
            return self.body.decode()
        except UnicodeDecodeError as error:
            raise Retry(f"the response from {self.origin} is not UTF-8") from error

    @overload
    def json(self) -> Any: ...

    @overload
    def json(self, shape: type[T]) -> T: ...

    def json(self, shape: Any = None) -> Any:
        """The body read as JSON, into `shape` if given. One that does not parse or fit raises `Retry`."""
        try:
            value = _json.parse(self.body.decode("utf-8-sig"))
            return value if shape is None else reader(shape, closed=False)(value)
        except (ValueError, RecursionError) as error:
            raise Retry(f"the response from {self.origin} is not the expected JSON: {error}") from error

    @property
    def retry_after(self) -> float | None:
        """The seconds that `Retry-After` asks for, as a number or as a date. `None` if it is absent or malformed."""
        text = self.headers.get("retry-after", "").strip()
        if text.isascii() and text.isdigit():
            return float(text)
        try:
            date = parsedate_to_datetime(text)
        except (ValueError, OverflowError):
            return None
        return max(0.0, (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds())

    def raise_for_status(self) -> Self:
        """Returns a 2xx response, and raises for any other.

        401, 429, 502, 503 and 504 are `Unavailable`, and 408 and other 5xx `Retry`, each with the wait in
        `Retry-After`. The rest, redirects included, are `Reject`.
        """
        if 200 <= self.status < 300:
            return self
        reason = f"{self.origin} answered {self.status}"
        # An expired credential is no fault of the message, and as a reject it would dead-letter every one.
        if self.status in (401, 429, 502, 503, 504):
            raise Unavailable(reason, after=self.retry_after)
        if self.status == 408 or 500 <= self.status < 600:
            raise Retry(reason, after=self.retry_after)
        raise Reject(reason)


def failure(origin: str, code: str) -> Failure:
    """What a case of wasi:http's `error-code`, in lower case, means for the message."""
    reason = f"the request to {origin} failed: {_PLAIN_WORDS.get(code, code.replace('-', ' '))}"
    return Unavailable(reason) if code in _DOWN else Retry(reason)


def _no_engine(request: Request) -> Response:
    raise RuntimeError("HTTP works only while the engine runs `handle`; in a test, use `wasmill.testing.stub_http`")


send: Callable[[Request], Response] = _no_engine
