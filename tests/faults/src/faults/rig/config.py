"""The config of the nodes under test. Its timeouts are short, so that a fault is noticed and healed in seconds.

It lingers and waits for fetches longer than is usual, since three brokers share the cores with the nodes.
"""

from faults.catalog import NODES
from faults.messages import PARTITIONS, TABLE, TAG, Subscription
from faults.rig.brokers import PASSWORD, USER
from faults.rig.node import HANDLER, LAST_STEP, STATE
from faults.rig.services import WEBHOOK_PATH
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


def _subscription(subscription: Subscription, services: str, setup: Setup) -> str:
    lines = [
        f"[subscriptions.{subscription.name}]",
        f'topics = ["{subscription.input}"]',
        f'dead_letter = "{subscription.dead_letter}"',
        f'ordering = "{subscription.ordering}"',
    ]
    if not subscription.is_webhook:
        lines.append(f'output = "{subscription.output}"')
    if subscription.is_batched:
        lines.append('batch = { max_messages = 200, max_wait = "100ms" }')
        # A batch counts as one success.
        lines.append("probation = 10")
    if subscription.is_avro:
        lines.append('decode.value = "registry"')
    if subscription.is_avro and not subscription.is_webhook:
        lines.append('encode.value = "registry"')
    if subscription.has_table:
        lines.append(f'tables.{TABLE}.topic = "{TABLE}"')
    if subscription.is_stateful:
        # Without `delivery`, which a store must imply.
        lines += ["stores.totals = {}", "settings.tally = true"]
        if subscription.has_standby:
            lines.append("standby = true")
    elif subscription.is_exactly_once and setup.sabotage != NO_DELIVERY_KEY:
        lines.append('delivery = "exactly-once"')
    lines.append(f'commit_interval = "{setup.commit_ms if subscription.is_exactly_once else 500}ms"')
    if subscription.is_deployed:
        lines.append(DEPLOYED_HANDLER)
    elif subscription.is_webhook:
        push = f'{{ handler = "builtin:http-push", settings.url = "{services}{WEBHOOK_PATH}" }}'
        lines.append(f'steps = [{{ handler = "{HANDLER}" }}, {push}]')
    elif subscription.has_steps:
        lines.append(f'steps = [{{ handler = "{HANDLER}" }}, {{ handler = "{LAST_STEP}" }}]')
    else:
        lines.append(f'handler = "{HANDLER}"')
    return "\n" + "\n".join(lines) + "\n"


def for_node(name: str, brokers: str, services: str, setup: Setup) -> bytes:
    protocol = setup.protocol
    session = f'"session.timeout.ms" = {SESSION_SECONDS * 1000}' if protocol == "classic" else ""
    subscriptions = "".join(_subscription(each, services, setup) for each in setup.subscriptions)
    return f"""{for_operator(brokers, protocol)}
{session}
"linger.ms" = 20
"fetch.wait.max.ms" = 500

[node]
id = "{name}"
workers = 2
shutdown_timeout = "20s"
state_dir = "{STATE}"

[admin]
listen = "127.0.0.1:0"

[schema_registry]
url = "{services}"

[telemetry]
otlp_endpoint = "{services}"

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
