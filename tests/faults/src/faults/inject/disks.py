"""A node's copy of the state that is lost, damaged, or cannot be written."""

import os
from collections.abc import Callable
from pathlib import Path
from random import Random

from faults.inject import processes
from faults.inject.scene import Scene
from faults.messages import Subscription
from faults.rig.node import COPIES, STATE, Event
from faults.rig.watch import NotYet, require

RESTORED = "the state is restored"
UNUSABLE = "the state on disk cannot be used, and will be rebuilt"
DAMAGE_BYTES = 4096


def _files(scene: Scene) -> list[Path]:
    folder = scene.node.folder / STATE / COPIES
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    require(files, f"{scene.fault} found no state in {folder}")
    return files


def _restart_and_await_rebuild(scene: Scene) -> Callable[[str], list[Event]]:
    """Returns a search of what the node has logged since its start."""
    ledger = scene.cluster.ledger
    with ledger.lock:
        stateful = (checker for checker in ledger.checkers.values() if checker.states)
        keys = {checker.subscription: [len(state.keys) for state in checker.states] for checker in stateful}
    scene.keep_up()
    logged = scene.listen()
    processes.start(scene)

    def is_rebuilt(subscription: Subscription) -> bool:
        # Even a compacted changelog has a record for each key. A standby may have read them before it was assigned.
        fewest = 0 if subscription.has_standby else max(1, min(keys[subscription]))
        records = [event["records"] for event in logged(RESTORED) if event["subscription"] == subscription.name]
        if not any(count >= fewest for count in records):
            raise NotYet(f"{subscription.name} has restored {records} records, and has {fewest} keys in a partition")
        return True

    scene.until("the state is read from the changelogs", lambda: all(map(is_rebuilt, keys)))
    return logged


def wiped(scene: Scene) -> None:
    processes.kill(scene)
    _files(scene)
    scene.node.empty_disk()
    _restart_and_await_rebuild(scene)


def damaged(scene: Scene) -> None:
    """Each file is cut short, or its start is overwritten, as the seed says."""
    processes.kill(scene)
    random = Random(scene.fault.lasts)
    for path in _files(scene):
        length = min(path.stat().st_size, DAMAGE_BYTES)
        if random.random() < 0.5:
            os.truncate(path, random.randrange(length))
        else:
            with path.open("r+b") as file:
                file.write(random.randbytes(length))
    logged = _restart_and_await_rebuild(scene)
    scene.until("the node says that it found damage", lambda: logged(UNUSABLE))


def unwritable(scene: Scene) -> None:
    """A mount does not reach the files that the node holds open. A limit on their size does."""
    logged = scene.listen()
    with scene.node.failing_writes() as error:
        scene.until(f"the node logs {error!r}", lambda: any(error in str(event) for event in logged("")))
        scene.until("the node tries to rebuild its state", lambda: logged(UNUSABLE))
        scene.keep_up()
        logged = scene.listen()
    scene.until("the node has rebuilt its state", lambda: logged(RESTORED))
