"""Carries out faults. Each strikes, waits for proof that it took effect, and heals. Without proof the run fails."""

import threading
import time
from collections.abc import Callable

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
from faults.relay import Relay
from faults.rig.cluster import Cluster
from faults.schedule import MOST_AT_ONCE, Episode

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

    relay, lock = Relay(episode.faults), threading.Lock()

    def act(index: int) -> None:
        fault = episode.faults[index]
        cluster.watch.hold(fault.after)
        began = time.monotonic()
        ACTIONS[fault.kind.name](scenes[index])
        seconds[index] = time.monotonic() - began

    def take_turns() -> None:
        while relay.has_waiting:
            with lock:
                index = relay.begin()
            if index is None:
                cluster.watch.hold(0.1)
                continue
            act(index)
            with lock:
                relay.end(index)

    cluster.watch.together(*[take_turns] * MOST_AT_ONCE)
    return seconds
