"""Faults that strike in the middle of a transaction. The proxy finds the moment."""

from contextlib import ExitStack
from signal import SIGCONT, SIGSTOP

from faults.inject import processes
from faults.inject.scene import Scene
from faults.messages import Subscription
from faults.rig import frames
from faults.rig.config import TRANSACTION_SECONDS
from faults.rig.proxy import Trigger

# Which of these it logs depends on whether it has got as far as the commit.
FENCED = ("a transaction was given up", "the Kafka client failed, and will be replaced")


def _exactly_once(scene: Scene) -> list[Subscription]:
    return [each for each in scene.cluster.subscriptions if each.is_exactly_once]


def _lose_replies(scene: Scene, api_key: int) -> None:
    """Kafka carries out one such request of each subscription, and the node loses the connection before the reply."""
    triggers = [Trigger(api_key, each.transactional_id(node=""), drops_reply=True) for each in _exactly_once(scene)]
    with ExitStack() as stack:
        for trigger in triggers:
            stack.enter_context(scene.cluster.proxy.watching(trigger))
        scene.until("each subscription has lost a reply", lambda: all(each.has_fired for each in triggers))


def lose_commit_replies(scene: Scene) -> None:
    _lose_replies(scene, frames.END_TXN)


def lose_offsets_replies(scene: Scene) -> None:
    _lose_replies(scene, frames.TXN_OFFSET_COMMIT)


def _freeze_in_transaction(scene: Scene) -> Subscription:
    """Freezes the node just before or just after its offsets join a transaction. Returns whose transaction it is."""
    node, candidates = scene.node, _exactly_once(scene)
    subscription = candidates[scene.fault.partition % len(candidates)]
    api_key = frames.ADD_OFFSETS_TO_TXN if scene.fault.broker == 1 else frames.TXN_OFFSET_COMMIT
    trigger = Trigger(api_key, subscription.transactional_id(node.name), before_request=lambda: node.signal(SIGSTOP))
    with scene.cluster.proxy.watching(trigger):
        scene.until("the node is in a transaction", lambda: trigger.has_fired)
    scene.until("the node is frozen", lambda: node.process_status()["State"].startswith("T"))
    return subscription


def sigkill(scene: Scene) -> None:
    _freeze_in_transaction(scene)
    processes.sigkill(scene)


def sigstop(scene: Scene) -> None:
    """The node wakes once its session and its transaction have both timed out."""
    cluster = scene.cluster
    subscription = _freeze_in_transaction(scene)
    cluster.watch.hold(TRANSACTION_SECONDS)
    processes.await_eviction(scene)
    # A `read_committed` reader cannot pass the transaction until the broker has aborted it.
    cluster.reader.catch_up_on_commits()
    scene.keep_up()
    logged = scene.listen()
    scene.node.signal(SIGCONT)

    def is_fenced() -> bool:
        own = [event for event in logged("Kafka") if event.get("subscription") == subscription.name]
        return any(text in f"{event['message']} {event.get('error')}" for event in own for text in FENCED)

    scene.until("the node finds its producer fenced", is_fenced)
    scene.await_on_each_subscription(logged, "partitions assigned")
