"""The input. A message follows from the seed and its place, so the checker need not keep what was sent."""

from dataclasses import dataclass, replace
from zlib import crc32

PARTITIONS = 6
KEYS_PER_PARTITION = 32
ID_HEADER = "id"
FIRST_STEP = "probe"
"""The step that obeys the messages, and so the one that fails."""
TAG = "deployed"
"""With this setting, the probe adds the headers `tag`, `version` and `attempt` to its outputs."""
TIME_BEHIND = 12 * 3_600_000
"""How far message time starts behind the wall clock. With a day, Kafka would forget the idempotent producer."""
MILLISECONDS_PER_OFFSET = 10
IN_ORDER_EVERY = 4
AVRO_HEAD = b"\0\0\0\0\1"
"""The registry's framing for the schema with id 1, which is a string."""
TABLE = "rows"
"""The name that the probe looks in, and the table's topic."""
ROWS = [b"row-%d" % number for number in range(100)]


@dataclass(frozen=True)
class Subscription:
    name: str
    ordering: str
    is_deployed: bool = False
    """Its code comes from `wasmill deploy`, and not from a file."""
    is_exactly_once: bool = False
    has_steps: bool = False
    """A second step, which is never reloaded, follows the probe."""
    is_stateful: bool = False
    """The probe keeps a total for each key, and sets timers."""
    has_standby: bool = False
    has_table: bool = False
    is_batched: bool = False
    is_avro: bool = False
    """Its values are in the schema registry's framing."""
    is_webhook: bool = False
    """Its second step is `builtin:http-push`, and what the harness receives stands for its outputs."""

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
    def sinks(self) -> tuple[str, ...]:
        """The topics that it writes."""
        return (self.dead_letter,) if self.is_webhook else (self.output, self.dead_letter)

    @property
    def group(self) -> str:
        return f"wasmill.{self.name}"

    def transactional_id(self, node: str) -> bytes:
        return f"{self.group}.@{node}".encode()


BY_PARTITION = Subscription("by-partition", "partition")
UNORDERED = Subscription("unordered", "none")
DEPLOYED = Subscription("deployed", "key", is_deployed=True)
AT_LEAST_ONCE = (BY_PARTITION, Subscription("by-key", "key"), UNORDERED, DEPLOYED)
EXACTLY_ONCE = (
    Subscription("once-by-partition", "partition", is_exactly_once=True),
    Subscription("once-by-key", "key", is_exactly_once=True),
    Subscription("once-unordered", "none", is_exactly_once=True),
)
WITH_STEPS = Subscription("once-in-steps", "key", is_exactly_once=True, has_steps=True)
STATEFUL = (
    Subscription("state-by-key", "key", is_exactly_once=True, is_stateful=True, has_standby=True, has_table=True),
    replace(DEPLOYED, is_exactly_once=True, is_stateful=True),
)
STATE_BY_PARTITION = Subscription("state-by-partition", "partition", is_exactly_once=True, is_stateful=True)
AVRO_BATCHES = (
    Subscription("once-in-batches", "partition", is_exactly_once=True, is_batched=True, is_avro=True),
    Subscription("webhook", "key", has_steps=True, is_batched=True, is_avro=True, is_webhook=True),
)
BY_DELIVERY = {
    "mixed": (*AT_LEAST_ONCE, *EXACTLY_ONCE),
    "exactly-once": (*EXACTLY_ONCE, WITH_STEPS, replace(DEPLOYED, is_exactly_once=True)),
    "at-least-once": AT_LEAST_ONCE,
    "stateful": (STATE_BY_PARTITION, *STATEFUL),
    "batched": (Subscription("in-batches", "key", is_batched=True), *AVRO_BATCHES, DEPLOYED),
    # Each subscription costs the brokers much, so these are the fewest that have every feature and ordering.
    "all": (BY_PARTITION, UNORDERED, *AVRO_BATCHES, WITH_STEPS, *STATEFUL),
}
"""The subscriptions of a run, for each value of `--delivery`."""


def identify(subscription: Subscription, partition: int, offset: int) -> bytes:
    return b"%s/%d/%d" % (subscription.name.encode(), partition, offset)


def latest_in_order(offset: int) -> int:
    """The offset with the highest timestamp up to this one."""
    return offset - offset % IN_ORDER_EVERY


def timestamp(epoch: int, offset: int) -> int:
    """Of a stateful subscription's message. Most are out of order, so that a node that forgets the clock shows it."""
    lateness = 1000 * (offset - latest_in_order(offset))
    return epoch - TIME_BEHIND + offset * MILLISECONDS_PER_OFFSET - lateness


def as_avro(text: bytes) -> bytes:
    assert len(text) < 64, "its length must fit one byte"
    return AVRO_HEAD + bytes([2 * len(text)]) + text


def lookup(row: bytes) -> bytes:
    """The command that looks this row up. It is also the row's value, so the output equals the message."""
    return b"lookup " + row


def compose(seed: int, subscription: Subscription, identity: bytes, partition: int) -> tuple[bytes, bytes, bool]:
    """The key, the value, and whether the message must end as a dead letter."""
    mixed = crc32(identity, seed)
    key = b"key-%d-%d" % (partition, (mixed >> 20) % KEYS_PER_PARTITION)
    if subscription.has_table and mixed % 10_000 >= 9_000:
        return key, lookup(ROWS[mixed % len(ROWS)]), False
    command, is_doomed = _command(identity, mixed)
    return key, as_avro(command) if subscription.is_avro else command, is_doomed


def _command(identity: bytes, mixed: int) -> tuple[bytes, bool]:
    """What the probe is to do, and whether it fails for good."""
    lot = mixed % 10_000
    if lot > 60:
        return b"echo %s %08x" % (identity, mixed), False
    if lot > 40:
        # These two hold a key up, so that later messages could overtake.
        return b"retry 1", False
    if lot > 20:
        return b"sleep 3", False
    return (b"reject %s" if lot else b"panic %s") % identity, True
