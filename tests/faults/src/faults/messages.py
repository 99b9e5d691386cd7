"""The input. A message follows from the seed and its place, so the checker need not keep what was sent."""

from dataclasses import dataclass
from zlib import crc32

PARTITIONS = 6
KEYS_PER_PARTITION = 32
ID_HEADER = "id"
TAG = "deployed"
"""With this setting, the probe adds the headers `tag`, `version` and `attempt` to its outputs."""


@dataclass(frozen=True)
class Subscription:
    name: str
    ordering: str
    is_deployed: bool = False
    """Its code comes from `wasmill deploy`, and not from a file."""

    @property
    def input(self) -> str:
        return f"{self.name}-in"

    @property
    def output(self) -> str:
        return f"{self.name}-out"

    @property
    def dead_letter(self) -> str:
        return f"{self.name}-dead"

    @property
    def group(self) -> str:
        return f"wasmill.{self.name}"


FILE_SUBSCRIPTIONS = (
    Subscription("by-partition", "partition"),
    Subscription("by-key", "key"),
    Subscription("unordered", "none"),
)
DEPLOYED = Subscription("deployed", "key", is_deployed=True)
SUBSCRIPTIONS = (*FILE_SUBSCRIPTIONS, DEPLOYED)


def identify(subscription: Subscription, partition: int, offset: int) -> bytes:
    return b"%s/%d/%d" % (subscription.name.encode(), partition, offset)


def compose(seed: int, identity: bytes, partition: int) -> tuple[bytes, bytes, bool]:
    """The key, the value, and whether the message must end as a dead letter. Values are orders to the probe."""
    mixed = crc32(identity, seed)
    key = b"key-%d-%d" % (partition, (mixed >> 20) % KEYS_PER_PARTITION)
    lot = mixed % 10_000
    if lot > 60:
        return key, b"echo %s %08x" % (identity, mixed), False
    if lot > 40:
        # These two hold a key up, so that later messages could overtake.
        return key, b"retry 1", False
    if lot > 20:
        return key, b"sleep 3", False
    return key, (b"reject %s" if lot else b"panic %s") % identity, True
