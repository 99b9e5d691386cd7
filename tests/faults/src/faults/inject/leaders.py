"""A leader that crashes during a canary."""

import time
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP

from faults.catalog import MORTALS, VETERAN
from faults.inject import deploys
from faults.inject.scene import Scene
from faults.rig.node import Node
from faults.rig.releases import SERIES, Release
from faults.rig.watch import require

ATTEMPTS = 3


def _await_leader(scene: Scene, nodes: list[Node]) -> Node:
    return scene.until("a node leads", lambda: next((node for node in nodes if node.metric("leader") == [1]), None))


def _mortal_leader(scene: Scene) -> Node:
    """The veteran must not be killed. If it leads, it is frozen until another does."""
    cluster = scene.cluster
    veteran = cluster.nodes[VETERAN]
    while (leader := _await_leader(scene, cluster.members)) is veteran:
        veteran.signal(SIGSTOP)
        _await_leader(scene, [cluster.nodes[name] for name in MORTALS])
        veteran.signal(SIGCONT)
        scene.until("the veteran no longer leads", lambda: veteran.metric("leader") == [0])
        scene.until("the veteran is ready", veteran.is_ready)
    return leader


def _kill_once_canary_works(scene: Scene, leader: Node, release: Release) -> int | None:
    """Returns the time of its death in milliseconds, or `None` if it no longer led."""
    releases = scene.cluster.releases
    scene.until("the canary has written outputs", lambda: releases.partitions_handled_by(release))
    (was_leader,) = scene.until("the node says whether it leads", lambda: leader.metric("leader"))
    code = leader.end(SIGKILL)
    require(code == -SIGKILL, f"{scene.fault} exited with {code}")
    return time.time_ns() // 1_000_000 if was_leader else None


def _try_kill(scene: Scene) -> bool:
    """Returns whether the leader died before the canary was decided. It stays dead until then."""
    cluster, leader = scene.cluster, _mortal_leader(scene)
    survivors = [node for node in cluster.members if node is not leader]
    release = cluster.releases.new()
    deploying = cluster.watch.spawn(partial(deploys.upload, scene, release))
    try:
        killed_at = _kill_once_canary_works(scene, leader, release)
        entry = deploys.await_promotion(scene, release, survivors)
    except BaseException as error:
        cluster.watch.fail(error)
        raise
    finally:
        deploying.join()
    _await_leader(scene, survivors)

    leader.start()
    scene.until("the old leader handles messages again", lambda: sum(leader.metric("messages_total", SERIES)))
    (promoted_at,) = (event["at"] for event in entry["events"] if event["kind"] == "good")
    return killed_at is not None and killed_at < promoted_at


def kill_in_canary(scene: Scene) -> None:
    """On a busy machine the canary may be over before the kill, and then another is deployed."""
    has_struck = any(_try_kill(scene) for _ in range(ATTEMPTS))
    require(has_struck, f"{scene.fault} missed the canary {ATTEMPTS} times")
