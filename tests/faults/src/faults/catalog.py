"""The kinds of fault, and what the schedule has to know of each. `inject` carries them out."""

from dataclasses import dataclass

from faults.messages import DEPLOYED

VETERAN = "node-1"
"""It is never restarted, so a leak has the whole run to show."""
MORTALS = ("node-2", "node-3")
NODES = (VETERAN, *MORTALS)
GUEST = "node-4"


@dataclass(frozen=True)
class Kind:
    name: str
    gentle: bool
    """It must repeat nothing."""
    weight: int
    """How often a long run picks it. Those that take long to heal weigh little."""
    nodes: tuple[str, ...] = ()
    """It takes one of these for itself."""
    on_subscriptions: bool = False
    claims: tuple[str, ...] = ()
    """What else it needs for itself. Two faults with the same claim could undo each other, or wait for each other."""
    part_of: str = ""
    """Another kind that does all that this one does, so that a short run needs only that one."""
    keeps_groups: bool = False
    """It must cause no rebalance."""
    long_only: bool = False
    """A short run has it only if it is asked for by name."""
    needs_transactions: bool = False
    """A run without exactly-once subscriptions leaves it out."""
    needs_state: bool = False
    """A run without stateful subscriptions leaves it out."""
    needs_webhook: bool = False
    on_outputs: bool = False
    """It strikes the output topic, which a webhook's subscription lacks."""
    opens_episode: bool = False
    """It is prepared while the cluster is still healthy, so in a mixture it can only be the first."""


COMMANDS = ("pause", "quiet", "trace")
VERSIONS = (DEPLOYED.name,)
WEBHOOK = ("webhook",)

KINDS = (
    Kind("sigterm", True, 8, MORTALS),
    Kind("join-and-leave", True, 6, (GUEST,)),
    Kind("reload-handler", True, 5, NODES, keeps_groups=True),
    Kind("reload-config", True, 6, NODES),
    Kind("unloadable-handler", True, 3, NODES, keeps_groups=True),
    Kind("crashing-handler", True, 4, NODES, keeps_groups=True),
    Kind("broken-config", True, 3, NODES, keeps_groups=True),
    Kind("state-full", True, 2, NODES, keeps_groups=True),
    Kind("state-read-only", True, 2, NODES, keeps_groups=True),
    # New code could not start, since its memory image is a file too.
    Kind("state-unwritable", True, 3, NODES, claims=VERSIONS, needs_state=True),
    Kind("pause", True, 4, on_subscriptions=True, claims=("pause",)),
    Kind("quiet", True, 4, NODES, claims=("quiet",)),
    Kind("trace", True, 3, NODES, claims=("trace",), keeps_groups=True),
    Kind("services-down", True, 5, claims=WEBHOOK, keeps_groups=True, needs_webhook=True),
    Kind("deploy", True, 4, claims=VERSIONS, keeps_groups=True, part_of="rollback"),
    Kind("rollback", True, 3, claims=VERSIONS, keeps_groups=True),
    Kind("rollback-to", True, 2, claims=VERSIONS, keeps_groups=True, long_only=True),
    Kind("costly-canary", True, 3, claims=VERSIONS, keeps_groups=True, long_only=True),
    Kind("crashing-deploy", True, 3, claims=VERSIONS, keeps_groups=True, long_only=True),
    Kind("crashing-deploy-and-join", True, 2, (GUEST,), claims=VERSIONS, long_only=True),
    Kind("killed-upload", True, 2, claims=(*VERSIONS, "network"), keeps_groups=True, long_only=True),
    Kind("sigkill", False, 14, MORTALS),
    Kind("sigstop", False, 8, NODES),
    # Any node may be the leader, and a fault of the brokers or the network could change which one is.
    Kind("leader-kill-in-canary", False, 8, claims=(*VERSIONS, *NODES, GUEST, "network", "brokers")),
    Kind("broker-restart", False, 3, claims=("brokers",)),
    Kind("broker-kill", False, 4, claims=("brokers",)),
    Kind("brokers-down", False, 1, claims=("brokers",), part_of="start-without-brokers"),
    Kind("start-without-brokers", False, 1, MORTALS, claims=("brokers",)),
    Kind("cut-node", False, 7, NODES, claims=("network",)),
    Kind("cut-control", False, 3, (VETERAN,), claims=("network", *COMMANDS)),
    Kind("cut-in-flight", False, 8, claims=("network",)),
    Kind("delay", False, 6, claims=("network",)),
    Kind("output-denied", False, 6, on_subscriptions=True, on_outputs=True),
    Kind("dead-letter-denied", False, 6, on_subscriptions=True),
    Kind("output-missing", False, 2, on_subscriptions=True, on_outputs=True, claims=("pause",), opens_episode=True),
    Kind("dead-letter-missing", False, 2, on_subscriptions=True, claims=("pause",), opens_episode=True),
    Kind("retention", False, 4, on_subscriptions=True, claims=("network", "brokers")),
    Kind("group-coordinator-move", False, 3, claims=("brokers",), long_only=True),
    Kind("transaction-coordinator-move", False, 3, claims=("brokers",), long_only=True, needs_transactions=True),
    Kind("sigkill-in-transaction", False, 8, MORTALS, long_only=True, needs_transactions=True),
    Kind("sigstop-in-transaction", False, 5, NODES, needs_transactions=True),
    Kind("commit-reply-lost", False, 10, claims=("commit-reply",), needs_transactions=True),
    Kind("offsets-reply-lost", False, 8, claims=("offsets-reply",), needs_transactions=True),
    Kind("disk-wiped", False, 10, MORTALS, needs_state=True),
    Kind("disk-damaged", False, 8, MORTALS, needs_state=True),
    Kind("webhook-reply-lost", False, 6, claims=WEBHOOK, needs_webhook=True),
)
