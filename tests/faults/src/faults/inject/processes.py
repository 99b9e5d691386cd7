"""Nodes that stop, crash, freeze, come and go."""

from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

from faults.inject.scene import Scene
from faults.rig.watch import require

CLEAN, FORCED = 0, 3


def stop(scene: Scene) -> None:
    code = scene.node.end(SIGTERM)
    require(code == CLEAN or (code == FORCED and not scene.episode.gentle), f"{scene.fault} exited with {code}")


def kill(scene: Scene) -> None:
    code = scene.node.end(SIGKILL)
    require(code == -SIGKILL, f"{scene.fault} exited with {code}")


def start(scene: Scene) -> None:
    logged = scene.listen()
    scene.node.start()
    scene.await_on_each_subscription(logged, "partitions assigned")


def sigterm(scene: Scene) -> None:
    stop(scene)
    scene.keep_up()
    start(scene)


def sigkill(scene: Scene) -> None:
    kill(scene)
    scene.keep_up()
    start(scene)


def await_eviction(scene: Scene) -> None:
    scene.until(
        "the groups have thrown the node out",
        lambda: all(name != scene.node.name for group in scene.cluster.ledger.members.values() for name, _ in group),
    )


def sigstop(scene: Scene) -> None:
    scene.node.signal(SIGSTOP)
    scene.until("the node is frozen", lambda: scene.node.process_status()["State"].startswith("T"))
    await_eviction(scene)
    scene.keep_up()
    logged = scene.listen()
    scene.node.signal(SIGCONT)
    scene.await_on_each_subscription(logged, "partitions assigned")


def join_and_leave(scene: Scene) -> None:
    start(scene)
    scene.until("the new node has handled messages", lambda: sum(scene.node.metric("messages_total")))
    scene.keep_up()
    stop(scene)
