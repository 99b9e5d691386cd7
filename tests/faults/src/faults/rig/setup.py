"""What the command line decides about a cluster."""

from dataclasses import dataclass

from faults.messages import Subscription

NO_DELIVERY_KEY = "no-delivery-key"
"""The nodes' config lacks `delivery`, and the checker still expects exactly-once."""
READ_UNCOMMITTED = "read-uncommitted"
"""The checker is also given the records of aborted transactions."""


@dataclass(frozen=True)
class Setup:
    seed: int
    rate: int
    protocol: str
    subscriptions: tuple[Subscription, ...]
    sabotage: str | None
    """A deliberate flaw, to show that the checker finds it."""
    commit_ms: int
    """Under exactly-once. Each transaction costs the brokers a dozen replicated writes."""
