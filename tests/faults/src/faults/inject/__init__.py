"""Carries out faults. Each strikes, waits for proof that it took effect, and heals. Without proof the run fails."""

import time
from collections.abc import Callable
from functools import partial

from faults.inject import (
    brokers,
    commands,
    deploys,
    disks,
    leaders,
    network,
    processes,
    reloads,
    services,
    topics,
    transactions,
)
from faults.inject.scene import Scene
from faults.rig.cluster import Cluster
from faults.schedule import Episode

ACTIONS: dict[str, Callable[[Scene], None]] = {
    "sigterm": processes.sigterm,
    "join-and-leave": processes.join_and_leave,
    "reload-handler": reloads.good_handler,
    "reload-config": reloads.good_config,
    "unloadable-handler": reloads.unloadable_handler,
    "crashing-handler": reloads.crashing_handler,
    "broken-config": reloads.broken_config,
    "state-full": reloads.state_full,
    "state-read-only": reloads.state_read_only,
    "state-unwritable": disks.unwritable,
    "pause": commands.pause,
    "quiet": commands.quiet,
    "trace": commands.trace,
    "deploy": deploys.good,
    "rollback": deploys.rollback,
    "rollback-to": deploys.rollback_to,
    "costly-canary": deploys.costly,
    "crashing-deploy": deploys.crashing,
    "crashing-deploy-and-join": deploys.crashing_and_join,
    "killed-upload": deploys.killed_upload,
    "sigkill": processes.sigkill,
    "sigstop": processes.sigstop,
    "leader-kill-in-canary": leaders.kill_in_canary,
    "broker-restart": brokers.restart_one,
    "broker-kill": brokers.kill_one,
    "brokers-down": brokers.all_down,
    "start-without-brokers": brokers.start_without,
    "cut-node": network.cut_node,
    "cut-control": network.cut_control,
    "cut-in-flight": network.cut_in_flight,
    "delay": network.delay,
    "output-denied": topics.denied,
    "dead-letter-denied": topics.denied,
    "output-missing": topics.missing,
    "dead-letter-missing": topics.missing,
    "retention": topics.retention,
    "group-coordinator-move": brokers.move_group_coordinator,
    "transaction-coordinator-move": brokers.move_transaction_coordinator,
    "sigkill-in-transaction": transactions.sigkill,
    "sigstop-in-transaction": transactions.sigstop,
    "commit-reply-lost": transactions.lose_commit_replies,
    "offsets-reply-lost": transactions.lose_offsets_replies,
    "disk-wiped": disks.wiped,
    "disk-damaged": disks.damaged,
    "services-down": services.down,
    "webhook-reply-lost": services.lose_webhook_replies,
}
PRELUDES = {"output-missing": topics.delete, "dead-letter-missing": topics.delete}


def play(cluster: Cluster, episode: Episode) -> list[float]:
    """Returns the seconds that each fault took."""
    scenes = [Scene(cluster, episode, fault) for fault in episode.faults]
    seconds = [0.0] * len(scenes)
    for scene in scenes:
        if prelude := PRELUDES.get(scene.fault.kind.name):
            prelude(scene)

    def act(index: int, scene: Scene) -> None:
        cluster.watch.hold(scene.fault.after)
        began = time.monotonic()
        ACTIONS[scene.fault.kind.name](scene)
        seconds[index] = time.monotonic() - began

    cluster.watch.together(*(partial(act, index, scene) for index, scene in enumerate(scenes)))
    return seconds
