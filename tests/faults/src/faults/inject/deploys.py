"""Deploys through Kafka, good and broken, and rollbacks."""

import json
import subprocess
from collections.abc import Sequence
from signal import SIGKILL
from typing import Any

from faults.inject import commands, processes
from faults.inject.scene import Scene
from faults.messages import DEPLOYED
from faults.rig.config import CANARY_PARTITIONS, CODE_TOPIC
from faults.rig.node import Node, operate
from faults.rig.probe import padded
from faults.rig.releases import SERIES, Release
from faults.rig.watch import NotYet, require

UPLOAD_MIB = 32
"""The brokers take records of up to 1 MiB, so a whole upload has at least this many."""


def _history(scene: Scene) -> Any:
    return commands.attempt(scene, "versions", DEPLOYED.name)


def _entry(history: Any, release: Release) -> Any:
    return next((entry for entry in history["versions"] if entry["hash"] == release.hash), None)


def upload(scene: Scene, release: Release) -> None:
    scene.until("the deploy is done", lambda: commands.attempt(scene, *release.deploy_arguments))


def _upload_flawed(scene: Scene, release: Release) -> None:
    """The CLI fails if a node has rolled the version back before the last one has started it."""
    cluster = scene.cluster

    def is_uploaded() -> bool:
        done = operate(cluster.binary, cluster.operator_config, *release.deploy_arguments, "--json")
        problem = f"the deploy of {scene.fault} exited with {done.returncode}: {done.stderr}"
        require(done.returncode in (0, 1), problem)
        if not done.stdout:
            raise NotYet(problem)
        outcomes = {node["outcome"] for node in json.loads(done.stdout)["nodes"]}
        require(done.returncode == 1 or "refused" not in outcomes, f"{problem}, though a node refused it")
        return True

    scene.until("the code is uploaded", is_uploaded)


def await_state(scene: Scene, release: Release, state: str) -> Any:
    """Returns the version's entry in `wasmill versions`."""

    def entry_in_state() -> Any:
        entry = _entry(_history(scene), release)
        if not entry or entry["state"] != state:
            require(not entry or entry["state"] != "refused", f"in {scene.fault}, a good version was refused: {entry}")
            raise NotYet(f"it is {entry}")
        return entry

    return scene.until(f"{release.label} is {state}", entry_in_state)


def await_wanted(scene: Scene, release: Release, nodes: Sequence[Node] = ()) -> None:
    """The nodes' metrics, the outputs of every partition and the history must all name this version."""
    releases = scene.cluster.releases
    releases.wanted = release

    def is_wanted_in_history() -> bool:
        history = _history(scene)
        entry = _entry(history, release)
        return bool(entry) and history["wanted"] == entry["id"] and not history["canary"]

    scene.until(f"every node runs {release.label}", lambda: releases.is_wanted_on(nodes or scene.cluster.members))
    scene.until(f"{release.label} handles every partition", releases.is_wanted_in_outputs)
    scene.until(f"the history wants {release.label}", is_wanted_in_history)


def await_promotion(scene: Scene, release: Release, nodes: Sequence[Node] = ()) -> Any:
    # Metrics are cheaper to poll than the CLI, which is asked only if a node shows a refusal.
    def is_decided() -> bool:
        return any(
            node.metric("handler_info", SERIES, release.hash) or any(node.metric("handler_refused", release.hash))
            for node in nodes or scene.cluster.members
        )

    scene.until("the canary is decided", is_decided)
    entry = await_state(scene, release, "good")
    was_canary = any(event["kind"] == "canary" for event in entry["events"])
    require(was_canary, f"in {scene.fault}, a version became good without a canary: {entry}")
    await_wanted(scene, release, nodes)
    return entry


def good(scene: Scene) -> None:
    release = scene.cluster.releases.new()
    upload(scene, release)
    await_promotion(scene, release)


def _roll_back(scene: Scene, target: Release, is_named: bool) -> None:
    releases = scene.cluster.releases
    left, named = releases.wanted, ("rollback", DEPLOYED.name, f"--to={target.label}")
    releases.allow(target)
    try:
        commands.attempt(scene, *(named if is_named else ("rollback", DEPLOYED.name)))
    except NotYet:
        # It may have taken effect all the same, and a second one without a name would go further back.
        commands.send(scene, *named)
    await_wanted(scene, target)
    await_state(scene, left, "rolled_back")


def rollback(scene: Scene) -> None:
    before = scene.cluster.releases.wanted
    good(scene)
    _roll_back(scene, before, is_named=False)


def rollback_to(scene: Scene) -> None:
    """Passes over the version that a rollback without a name would go to."""
    before = scene.cluster.releases.wanted
    good(scene)
    good(scene)
    _roll_back(scene, before, is_named=True)


def _await_refusal(scene: Scene, release: Release, reason: str) -> None:
    releases = scene.cluster.releases
    entry = await_state(scene, release, "refused")
    require(reason in entry["reason"], f"in {scene.fault}, the reason does not say {reason!r}: {entry}")
    await_wanted(scene, releases.wanted)


def costly(scene: Scene) -> None:
    releases = scene.cluster.releases
    release = releases.new("slow")
    _upload_flawed(scene, release)
    _await_refusal(scene, release, "fuel for each byte")
    scene.cluster.reader.catch_up()
    handled = releases.partitions_handled_by(release)
    # The outputs of a node that is cut off or killed meanwhile come late, or never.
    fewest = 1 if scene.episode.gentle else 0
    is_share = fewest <= len(handled) <= CANARY_PARTITIONS
    require(is_share, f"in {scene.fault}, the canary handled the partitions {handled}")


def crashing(scene: Scene) -> None:
    release = scene.cluster.releases.new("crash")
    _upload_flawed(scene, release)
    _await_refusal(scene, release, "this version is broken")


def crashing_and_join(scene: Scene) -> None:
    """The latest upload is the crashing one, so the new node has to find the last good code in Kafka."""
    node = scene.node
    node.empty_disk()
    release = scene.cluster.releases.new("crash")
    _upload_flawed(scene, release)
    scene.cluster.watch.together(
        lambda: processes.start(scene), lambda: _await_refusal(scene, release, "this version is broken")
    )
    scene.until("the new node runs the last good version", lambda: scene.cluster.releases.is_wanted_on([node]))
    scene.until("the new node has handled messages", lambda: sum(node.metric("messages_total", SERIES)))
    processes.stop(scene)


def killed_upload(scene: Scene) -> None:
    """The checker allows no output of this version. The delay keeps the upload under way until the kill."""
    cluster, place = scene.cluster, (CODE_TOPIC, 0)
    release = cluster.releases.write(padded(cluster.probe.new_version(), UPLOAD_MIB << 20))
    before = scene.until("Kafka tells the end of the code topic", lambda: cluster.admin.ends([place]))[place]
    command = [str(cluster.binary), "-c", str(cluster.operator_config), *release.deploy_arguments]

    def chunks() -> int:
        return cluster.admin.ends([place])[place] - before

    with cluster.proxy.delaying(0.05), release.path.with_suffix(".log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            scene.until("the upload has begun", lambda: process.poll() is not None or chunks() > 0)
        finally:
            process.kill()
            code = process.wait()
    release.path.unlink()
    # A fault of the brokers may make the CLI give up first, which leaves as little behind.
    require(code == -SIGKILL or (code == 1 and not scene.episode.gentle), f"{scene.fault} exited with {code}")
    cluster.await_input(scene.fault.lasts)
    (written,) = scene.until("Kafka tells the end of the code topic", lambda: [chunks()])
    require(written < UPLOAD_MIB, f"{scene.fault} came too late, after {written} chunks")
    await_wanted(scene, cluster.releases.wanted)
    entry = _entry(scene.until("the history is shown", lambda: _history(scene)), release)
    require(not entry, f"after {scene.fault}, the history has {entry}")
    # What it left behind must not get in the way of the next one.
    good(scene)
