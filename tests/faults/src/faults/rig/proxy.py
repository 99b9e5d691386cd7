"""A TCP proxy between the nodes and the brokers, which can cut, delay or hold connections, and lose replies."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from faults.rig import frames

T = TypeVar("T")
Choice = Callable[[str], bool]
"""Picks connections by their Kafka client id."""

# A request starts with its size, key, version and correlation id, and then the length of the client id.
BEFORE_CLIENT_ID = 14
# Seconds. Clients try again at once, and would take the cores that the brokers need in order to start.
BEFORE_REFUSAL = 0.5


def _split(address: str) -> tuple[str, int]:
    host, port = address.split(":")
    return host, int(port)


@dataclass(eq=False)
class Trigger:
    """Waits for a request with this API key, whose transactional id starts with these bytes."""

    api_key: int
    transactional_id: bytes
    before_request: Callable[[], None] = lambda: None
    """Runs on the proxy's thread, before the broker has the request."""
    drops_reply: bool = False
    """The broker answers, and the connection is closed in place of the answer. Only then has the trigger fired."""
    has_fired: bool = False


class _Inspector:
    """Applies the triggers to one connection. Each method takes the next bytes, and says whether they may pass."""

    def __init__(self, triggers: list[Trigger]) -> None:
        self._triggers = triggers
        self._requests = frames.FrameScanner()
        self._responses = frames.FrameScanner()
        self._unanswered: list[tuple[bytes, Trigger]] = []

    def to_broker(self, data: bytes) -> bool:
        for request in self._requests.heads(data):
            # A copy, since other threads add and remove triggers.
            for trigger in self._triggers.copy():
                is_match = frames.api_key(request) == trigger.api_key and trigger.transactional_id in request
                if is_match and not trigger.has_fired:
                    trigger.before_request()
                    if trigger.drops_reply:
                        self._unanswered.append((request, trigger))
                    else:
                        trigger.has_fired = True
        return True

    def from_broker(self, data: bytes) -> bool:
        for response in self._responses.heads(data):
            for request, trigger in self._unanswered:
                if frames.is_reply_to(request, response):
                    trigger.has_fired = True
                    return False
        return True


class Proxy:
    def __init__(self, routes: Mapping[str, str]) -> None:
        """`routes` maps each address to listen on to the one behind it."""
        self.delay = 0.0
        self.delayed = self.refused = self.unreachable = 0
        self._refuses: Choice | None = None
        self._connections: dict[asyncio.StreamWriter, str] = {}
        self._triggers: list[Trigger] = []
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._servers = [
            self._run(asyncio.start_server(partial(self._serve, behind), *_split(front)))
            for front, behind in routes.items()
        ]

    def cut(self, chosen: Choice) -> int:
        """Closes these connections, drops what is under way on them, and returns their number."""

        async def cut() -> int:
            writers = [writer for writer, client in self._connections.items() if chosen(client)]
            for writer in writers:
                writer.transport.abort()
            return len(writers)

        return self._run(cut())

    @contextlib.contextmanager
    def refusing(self, chosen: Choice) -> Iterator[None]:
        self._refuses = chosen
        try:
            self.cut(chosen)
            yield
        finally:
            self._refuses = None

    @contextlib.contextmanager
    def delaying(self, seconds: float) -> Iterator[None]:
        self.delay = seconds
        try:
            yield
        finally:
            self.delay = 0

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        self._loop.call_soon_threadsafe(self._flowing.clear)
        try:
            yield
        finally:
            self._loop.call_soon_threadsafe(self._flowing.set)

    @contextlib.contextmanager
    def watching(self, trigger: Trigger) -> Iterator[None]:
        self._triggers.append(trigger)
        try:
            yield
        finally:
            self._triggers.remove(trigger)

    def close(self) -> None:
        for server in self._servers:
            self._loop.call_soon_threadsafe(server.close)
        self.cut(lambda _: True)

    def _run(self, work: Coroutine[None, None, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _serve(self, behind: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            head = await reader.readexactly(BEFORE_CLIENT_ID)
            client = await reader.readexactly(max(0, int.from_bytes(head[-2:], signed=True)))
            try:
                from_broker, to_broker = await asyncio.open_connection(*_split(behind))
            except OSError:
                self.unreachable += 1
                await asyncio.sleep(BEFORE_REFUSAL)
                return
            with contextlib.closing(to_broker):
                if self._refuses and self._refuses(client.decode()):
                    self.refused += 1
                    await asyncio.sleep(BEFORE_REFUSAL)
                    return
                self._connections[writer] = client.decode()
                inspector = _Inspector(self._triggers)
                inspector.to_broker(head + client)
                to_broker.write(head + client)
                await asyncio.gather(
                    self._pump(reader, to_broker, inspector.to_broker),
                    self._pump(from_broker, writer, inspector.from_broker),
                )
                del self._connections[writer]

    async def _pump(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, may_pass: Callable[[bytes], bool]
    ) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 20):
                await self._flowing.wait()
                if self.delay:
                    await asyncio.sleep(self.delay)
                    self.delayed += 1
                if writer.is_closing() or not may_pass(data):
                    return
                writer.write(data)
                await writer.drain()
