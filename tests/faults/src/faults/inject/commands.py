"""The operator's commands, sent with the CLI."""

import json
from typing import Any

from faults.inject.scene import Scene
from faults.rig.node import operate
from faults.rig.watch import NotYet, require


def attempt(scene: Scene, *arguments: str) -> Any:
    """Another fault may make a command fail, which raises `NotYet`. By itself it has to work at once."""
    done = operate(scene.cluster.binary, scene.cluster.operator_config, *arguments, "--json")
    if done.returncode == 0:
        return json.loads(done.stdout)
    problem = f"`wasmill {' '.join(arguments)}` exited with {done.returncode}: {done.stderr} {done.stdout:.1500}"
    require(done.returncode == 1 and not (scene.episode.gentle and len(scene.episode.faults) == 1), problem)
    raise NotYet(problem)


def send(scene: Scene, *arguments: str) -> Any:
    """Sends it until it works."""
    return scene.until(f"{arguments[0]} is done", lambda: attempt(scene, *arguments, "--timeout=10s"))


def send_to_each(scene: Scene, command: str) -> None:
    sends = [lambda name=each.name: send(scene, command, name) for each in scene.fault.subscriptions]
    scene.cluster.watch.together(*sends)


def pause(scene: Scene) -> None:
    cluster = scene.cluster

    def finished() -> list[int]:
        cluster.reader.catch_up()
        checkers = [cluster.ledger.checkers[each] for each in scene.fault.subscriptions]
        return [checker.finished + checker.timers_fired for checker in checkers]

    send_to_each(scene, "pause")
    if scene.episode.gentle:
        before = finished()
        cluster.await_input(scene.fault.lasts)
        require(finished() == before, f"messages or timers were handled during {scene.fault}")
    else:
        # A node that was cut off may still write what it had.
        scene.keep_up()
    send_to_each(scene, "resume")


def quiet(scene: Scene) -> None:
    node = scene.node

    def calls() -> list[float]:
        return scene.until("the node shows its calls", lambda: [sum(node.metric("calls_total"))])

    send(scene, "quiet", node.name)
    scene.until("the node shows that it is quiet", lambda: node.metric("quiet") == [1])
    before = calls()
    scene.cluster.await_input(scene.fault.lasts)
    require(calls() == before or not scene.episode.gentle, f"calls were made during {scene.fault}")
    send(scene, "wake", node.name)
    scene.until("the node shows that it is awake", lambda: node.metric("quiet") == [0])


def trace(scene: Scene) -> None:
    (result,) = send(scene, "trace", scene.node.name)["results"]
    require(result["by"]["node"] == scene.node.name and result["data"], f"{scene.fault} gave {result}")
