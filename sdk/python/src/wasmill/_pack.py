"""Reads the messages of a pack. The engine is trusted, so the layout is not checked."""

from collections.abc import Iterator
from struct import Struct

from ._record import Header, Message

NO_TIMESTAMP = -(2**63)
# Lengths are taken as signed, which makes the contract's 0xFFFFFFFF a small integer that Python need not allocate.
ABSENT = -1

_COUNT_SIZE = 4
_MESSAGE_HEAD = Struct("<qqiIiiiI")
_HEADER_HEAD = Struct("<ii")
_MESSAGE_HEAD_SIZE = _MESSAGE_HEAD.size
_read_message_head = _MESSAGE_HEAD.unpack_from
_allocate = object.__new__


def messages(pack: bytes) -> Iterator[Message]:
    """Decodes each message when it is asked for, so that the cost falls in its own call. It owns all its bytes."""
    topic = ""
    position = _COUNT_SIZE
    size = len(pack)
    while position < size:
        # `Message.__init__` would convert fields that are right already.
        message = _allocate(Message)
        (
            message.offset,
            timestamp,
            message.partition,
            message.attempt,
            topic_length,
            key_length,
            value_length,
            header_count,
        ) = _read_message_head(pack, position)
        position += _MESSAGE_HEAD_SIZE
        message.timestamp = None if timestamp == NO_TIMESTAMP else timestamp
        if topic_length != ABSENT:
            topic = pack[position : (position := position + topic_length)].decode()
        message.topic = topic
        message.key = None if key_length == ABSENT else pack[position : (position := position + key_length)]
        message.headers = []
        if header_count:
            position = _read_headers(pack, position, header_count, message.headers)
        message.value = None if value_length == ABSENT else pack[position : (position := position + value_length)]
        yield message


def _read_headers(pack: bytes, position: int, count: int, headers: list[Header]) -> int:
    """Adds to `headers`, and returns the position after them."""
    for _ in range(count):
        key_length, value_length = _HEADER_HEAD.unpack_from(pack, position)
        position += _HEADER_HEAD.size
        key = pack[position : (position := position + key_length)].decode()
        value = None if value_length == ABSENT else pack[position : (position := position + value_length)]
        # A named tuple's own constructor is written in Python, and costs twice as much.
        headers.append(tuple.__new__(Header, (key, value)))
    return position
