"""New handlers and configs, good and broken, and a `state_dir` that cannot be written."""

from pathlib import Path

from faults.inject.scene import Scene
from faults.messages import FIRST_STEP, Subscription
from faults.rig import config
from faults.rig.node import CONFIG, HANDLER, STATE
from faults.rig.probe import short_hash


def _using_file(scene: Scene) -> list[Subscription]:
    return [each for each in scene.cluster.subscriptions if not each.is_deployed]


def _await_trust(scene: Scene, wasm: bytes) -> None:
    def is_trusted(subscription: Subscription) -> bool:
        node, labels = scene.node, [f'subscription="{subscription.name}"']
        if subscription.has_steps:
            labels.append(f'step="{FIRST_STEP}"')
        return (
            node.metric("handler_info", *labels, short_hash(wasm)) == [1]
            and node.metric("handler_probation_remaining", *labels) == [0]
            and not any(node.metric("handler_refused", *labels))
        )

    scene.until("the version runs and has passed probation", lambda: all(map(is_trusted, _using_file(scene))))


def good_handler(scene: Scene) -> None:
    wasm = scene.cluster.probe.new_version()
    scene.node.write(HANDLER, wasm)
    _await_trust(scene, wasm)


def _bad_handler(scene: Scene, wasm: bytes, complaint: str) -> None:
    good = (scene.node.folder / HANDLER).read_bytes()
    _await_trust(scene, good)
    logged = scene.listen()
    scene.node.write(HANDLER, wasm)
    scene.await_on_each_subscription(logged, complaint, among=_using_file(scene))
    scene.keep_up()
    scene.node.write(HANDLER, good)
    _await_trust(scene, good)


def unloadable_handler(scene: Scene) -> None:
    _bad_handler(scene, scene.cluster.probe.new_version()[:-1000], "a handler was refused")


def crashing_handler(scene: Scene) -> None:
    _bad_handler(scene, scene.cluster.probe.new_version("crash"), "rolled back to the last good version")


def good_config(scene: Scene) -> None:
    logged = scene.listen()
    scene.node.write(CONFIG, config.varied((scene.node.folder / CONFIG).read_bytes()))
    scene.await_on_each_subscription(logged, "starting")
    scene.until("the node is ready", scene.node.is_ready)


def broken_config(scene: Scene) -> None:
    node = scene.node
    good = (node.folder / CONFIG).read_bytes()
    node.write(CONFIG, good + b"[subscriptions.unfinished\n")
    scene.until("the config is refused", lambda: any(node.metric("config_refused")))
    scene.keep_up()
    node.write(CONFIG, good)
    scene.until("the config is in force again", lambda: not any(node.metric("config_refused")))


def _code_folders(scene: Scene) -> list[Path]:
    """Where to mount, so that code and versions cannot be stored.

    A mount over the state would stop the partitions only once the node needs a new file, at no time that is known,
    and the new version could then not pass probation. `disks.unwritable` is the fault for the state.
    """
    state_dir = scene.node.folder / STATE
    return [state_dir / "compiled", state_dir / "handlers"] if scene.cluster.has_state else [state_dir]


def _deploy_without_disk(scene: Scene, cause: str) -> None:
    logged = scene.listen()
    good_handler(scene)
    for text in ("compiled code cannot be cached", "the last good version cannot be stored"):
        scene.until(
            f"the node logs {text!r} with {cause!r}",
            lambda text=text: any(cause in event["error"] for event in logged(text)),  # type: ignore[misc]
        )
    for folder in _code_folders(scene):
        scene.node.in_its_mounts("umount", "--lazy", str(folder))


def state_full(scene: Scene) -> None:
    for folder in _code_folders(scene):
        scene.node.in_its_mounts("mount", "-t", "tmpfs", "-o", "size=4k,mode=700", "full", str(folder))
        scene.node.in_its_mounts("fallocate", "--length", "4096", str(folder / "ballast"))
    _deploy_without_disk(scene, "No space left on device")


def state_read_only(scene: Scene) -> None:
    for folder in _code_folders(scene):
        scene.node.in_its_mounts("mount", "--bind", "-o", "ro", str(folder), str(folder))
    _deploy_without_disk(scene, "Read-only file system")
