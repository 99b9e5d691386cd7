"""The config of the nodes under test. Its timeouts are short, so that a fault is noticed and healed in seconds."""

from faults.catalog import NODES
from faults.messages import PARTITIONS, TAG, Subscription
from faults.rig.brokers import PASSWORD, USER
from faults.rig.node import HANDLER, LAST_STEP, STATE
from faults.rig.setup import NO_DELIVERY_KEY, Setup

SESSION_SECONDS = 6
"""Under the classic protocol. Under the other, tests/kafka/cluster.properties sets it."""
TRANSACTION_SECONDS = 10
"""The engine's default for `transaction.timeout.ms`."""
CODE_NAME = "probe"
CODE_TOPIC = "wasmill.code"
CANARY_PARTITIONS = PARTITIONS // 2
# The input's own failures fall on the canary's partitions by chance, and must not get a good version rolled back.
DEPLOYED_HANDLER = f"""handler = "cluster:{CODE_NAME}"
settings.tag = "{TAG}"
rollout.canary = "{100 * CANARY_PARTITIONS // PARTITIONS}%"
rollout.for = "4s"
rollout.max_extra_faults = "10%"
rollout.max_extra_rejects = "10%"
rollout.max_extra_retries = "10%"
"""


def for_operator(brokers: str, protocol: str) -> str:
    return f"""[kafka]
brokers = "{brokers}"

[kafka.properties]
"security.protocol" = "SASL_PLAINTEXT"
"sasl.mechanism" = "PLAIN"
"sasl.username" = "{USER}"
"sasl.password" = "{PASSWORD}"
"group.protocol" = "{protocol}"
"""


def _subscription(subscription: Subscription, setup: Setup) -> str:
    lines = [
        f"[subscriptions.{subscription.name}]",
        f'topics = ["{subscription.input}"]',
        f'output = "{subscription.output}"',
        f'dead_letter = "{subscription.dead_letter}"',
        f'ordering = "{subscription.ordering}"',
    ]
    if subscription.is_stateful:
        # Without `delivery`, which a store must imply.
        lines += ["stores.totals = {}", "settings.tally = true"]
        if subscription.has_standby:
            lines.append("standby = true")
    elif not subscription.is_exactly_once:
        lines.append('commit_interval = "500ms"')
    elif setup.sabotage == NO_DELIVERY_KEY:
        # What the key would have made the default, so that nothing else differs.
        lines.append('commit_interval = "100ms"')
    else:
        lines.append('delivery = "exactly-once"')
    if subscription.is_deployed:
        lines.append(DEPLOYED_HANDLER)
    elif subscription.has_steps:
        lines.append(f'steps = [{{ handler = "{HANDLER}" }}, {{ handler = "{LAST_STEP}" }}]')
    else:
        lines.append(f'handler = "{HANDLER}"')
    return "\n" + "\n".join(lines) + "\n"


def for_node(name: str, brokers: str, setup: Setup) -> bytes:
    protocol = setup.protocol
    session = f'"session.timeout.ms" = {SESSION_SECONDS * 1000}' if protocol == "classic" else ""
    subscriptions = "".join(_subscription(each, setup) for each in setup.subscriptions)
    return f"""{for_operator(brokers, protocol)}
{session}
"linger.ms" = 20

[node]
id = "{name}"
workers = 2
shutdown_timeout = "20s"
state_dir = "{STATE}"

[admin]
listen = "127.0.0.1:0"

[workload]
consumers_per_subscription = {len(NODES) + 1}
dead_after = "5s"

[defaults]
inflight = 8
max_poll_interval = "20s"
kafka."client.id" = "{name}"
retry = {{ backoff = "5ms" }}
{subscriptions}""".encode()


def varied(config: bytes) -> bytes:
    """The config with a change that restarts every subscription."""
    one, other = b"inflight = 8\n", b"inflight = 9\n"
    return config.replace(one, other) if one in config else config.replace(other, one)
