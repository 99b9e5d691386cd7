"""Finds Kafka's requests and responses in a byte stream. Each is a frame: a size, and that many bytes."""

SIZE_BYTES = 4
HEAD_BYTES = 128
"""Enough for a request's header and the transactional id that follows it."""

ADD_OFFSETS_TO_TXN = 25
END_TXN = 26
TXN_OFFSET_COMMIT = 28


def api_key(request: bytes) -> int:
    return int.from_bytes(request[:2])


def is_reply_to(request: bytes, response: bytes) -> bool:
    """Compares their correlation ids."""
    return request[4:8] == response[:4]


class FrameScanner:
    def __init__(self) -> None:
        self._partial = b""
        self._to_skip = 0

    def heads(self, data: bytes) -> list[bytes]:
        """Takes the stream's next bytes. Returns the start of each frame, without the size, once it has arrived."""
        data = self._partial + data
        at = self._to_skip
        heads = []
        while at + SIZE_BYTES <= len(data):
            start = at + SIZE_BYTES
            size = int.from_bytes(data[at:start])
            end_of_head = start + min(size, HEAD_BYTES)
            if end_of_head > len(data):
                break
            heads.append(data[start:end_of_head])
            at = start + size
        self._partial = data[at:]
        self._to_skip = max(0, at - len(data))
        return heads
