"""Topics that refuse writes, are missing, or lose their oldest messages."""

import contextlib
from collections.abc import Iterator

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from faults.inject import commands
from faults.inject.scene import Scene
from faults.rig.admin import Right
from faults.rig.ledger import GAP_MESSAGE
from faults.rig.reader import SINK_PARTITIONS

STUCK = "the partition is stuck"


def _topics(scene: Scene) -> list[str]:
    return [each.output if scene.fault.kind.on_outputs else each.dead_letter for each in scene.fault.subscriptions]


@contextlib.contextmanager
def _refusal(scene: Scene) -> Iterator[None]:
    ledger = scene.cluster.ledger
    checkers = [ledger.checkers[each] for each in scene.fault.subscriptions if scene.fault.kind.on_outputs]
    with ledger.lock:
        for checker in checkers:
            checker.begin_refusal()
    yield
    with ledger.lock:
        for checker in checkers:
            checker.end_refusal()


def denied(scene: Scene) -> None:
    admin, logged = scene.cluster.admin, scene.listen()
    # A topic with an ACL is closed to all that is not allowed, so this takes only Write away.
    rights: list[Right] = [
        (ResourceType.TOPIC, topic, ResourcePatternType.LITERAL, "User:*", "*", operation, AclPermissionType.ALLOW)
        for topic in _topics(scene)
        for operation in (AclOperation.READ, AclOperation.DESCRIBE_CONFIGS)
    ]
    with _refusal(scene):
        scene.until("the right to write is gone", lambda: admin.add_acls(rights))
        scene.await_on_each_subscription(
            lambda text: [event for event in logged(text) if "authorization failed" in event["error"]], STUCK
        )
        scene.keep_up()
        scene.until("the right to write is back", lambda: admin.remove_acls(rights))


def delete(scene: Scene) -> None:
    """Runs before any other fault of the episode, since nothing may be written between the last read and the end."""
    cluster, topics = scene.cluster, _topics(scene)
    commands.send_to_each(scene, "pause")
    cluster.reader.catch_up()
    cluster.reader.drop(topics)
    scene.until("the topics are deleted", lambda: cluster.admin.delete_topics(topics))
    scene.until("the topics are gone", lambda: all(topic not in topics for topic, _ in cluster.admin.in_sync()))


def missing(scene: Scene) -> None:
    cluster, topics, logged = scene.cluster, _topics(scene), scene.listen()

    def are_stuck() -> bool:
        return all(
            any(sum(node.metric("partition_stuck", each.input)) for node in cluster.members)
            or any(event["subscription"] == each.name for event in logged(STUCK))
            for each in scene.fault.subscriptions
        )

    with _refusal(scene):
        commands.send_to_each(scene, "resume")
        scene.until("each subscription shows as stuck", are_stuck)
        scene.until("the topics exist again", lambda: cluster.admin.create_topics(topics, SINK_PARTITIONS))
    cluster.admin.forget()
    places = {(topic, number) for topic in topics for number in range(SINK_PARTITIONS)}
    scene.until("the topics have leaders", lambda: cluster.admin.ends(places))
    cluster.reader.follow(topics)


def retention(scene: Scene) -> None:
    """Holds the nodes' fetches up while new messages arrive and are deleted."""
    cluster, number, logged = scene.cluster, scene.fault.partition, scene.listen()
    places = [(each.input, number) for each in scene.fault.subscriptions]
    with cluster.proxy.holding():
        # A fetch that was already waiting gets the first of these.
        for _ in range(2):
            cluster.await_input(0.3)
        ends = scene.until("Kafka tells the ends of the input", lambda: cluster.admin.ends(places))
        with cluster.ledger.lock:
            for each in scene.fault.subscriptions:
                cluster.ledger.checkers[each].delete(number, ends[each.input, number])
        scene.until("the messages are deleted", lambda: cluster.admin.delete_records(ends))
    scene.await_on_each_subscription(logged, GAP_MESSAGE)
