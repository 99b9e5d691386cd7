"""Brokers that stop and crash."""

from collections.abc import Callable

from faults import offsets_log
from faults.inject import processes
from faults.inject.scene import Scene
from faults.rig.brokers import TRANSACTION_LOG, Broker
from faults.rig.watch import require


def _take_one_away(scene: Scene, number: int, end: Callable[[Broker], None]) -> None:
    cluster = scene.cluster
    end(cluster.brokers[number])
    scene.until(
        f"other brokers have taken over from broker {number}",
        lambda: all(replicas and number not in replicas for replicas in cluster.admin.in_sync().values()),
    )
    cluster.brokers[number].start()
    cluster.await_replicas()


def restart_one(scene: Scene) -> None:
    _take_one_away(scene, scene.fault.broker, Broker.stop)


def kill_one(scene: Scene) -> None:
    _take_one_away(scene, scene.fault.broker, Broker.kill)


def _move_coordinator(scene: Scene, log: str) -> None:
    """The log has one partition, whose leader coordinates all. It crashes or stops cleanly, as the seed says."""
    number = scene.until("the coordinator is known", lambda: scene.cluster.admin.leader((log, 0)))
    _take_one_away(scene, number, Broker.kill if scene.fault.partition % 2 else Broker.stop)


def move_group_coordinator(scene: Scene) -> None:
    _move_coordinator(scene, offsets_log.TOPIC)


def move_transaction_coordinator(scene: Scene) -> None:
    _move_coordinator(scene, TRANSACTION_LOG)


def _kill_all(scene: Scene) -> None:
    cluster = scene.cluster
    cluster.watch.together(*(broker.kill for broker in cluster.brokers.values()))
    before = cluster.proxy.unreachable
    scene.until("the nodes find no broker", lambda: cluster.proxy.unreachable > before)


def all_down(scene: Scene) -> None:
    _kill_all(scene)
    scene.keep_up()
    scene.cluster.start_brokers()
    scene.cluster.await_replicas()


def start_without(scene: Scene) -> None:
    processes.stop(scene)
    _kill_all(scene)
    logged = scene.listen()
    scene.node.start()
    scene.until("the node says that it has no broker", lambda: logged("the control connection has trouble"))
    probes = scene.until("the probes answer", lambda: [scene.node.get(path)[0] for path in ("/healthz", "/readyz")])
    require(probes == [200, 503], f"without brokers, /healthz and /readyz gave {probes}")
    scene.cluster.start_brokers()
    scene.cluster.await_replicas()
    scene.await_on_each_subscription(logged, "partitions assigned")
