"""The code that the harness deploys, and its own record of which version the nodes must run."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from faults.messages import DEPLOYED
from faults.rig.config import CODE_NAME
from faults.rig.ledger import Ledger
from faults.rig.node import Node
from faults.rig.probe import Probe, short_hash, version_of
from faults.rig.watch import NotYet

SERIES = f'subscription="{DEPLOYED.name}"'
"""Selects the metrics of the subscription that runs this code."""


@dataclass(frozen=True)
class Release:
    path: Path
    label: str
    hash: str
    version: bytes
    """As in the header of its outputs."""

    @property
    def deploy_arguments(self) -> list[str]:
        return ["deploy", CODE_NAME, str(self.path), f"--label={self.label}", "--timeout=60s"]


class Releases:
    def __init__(self, folder: Path, probe: Probe, ledger: Ledger) -> None:
        folder.mkdir()
        self._folder, self._probe, self._ledger = folder, probe, ledger
        (self._checker,) = (checker for each, checker in ledger.checkers.items() if each.is_deployed)
        self.wanted = self.write(probe.original)
        """What the nodes must end on. It follows from what the harness did, and never from what they say."""
        self.allow(self.wanted)

    def write(self, wasm: bytes) -> Release:
        version = version_of(wasm)
        label = f"v{version.decode()}"
        path = self._folder / f"{label}.wasm"
        path.write_bytes(wasm)
        return Release(path, label, short_hash(wasm), version)

    def new(self, flaw: str = "none") -> Release:
        """One that may write outputs from now on, unless it crashes."""
        release = self.write(self._probe.new_version(flaw))
        if flaw != "crash":
            self.allow(release)
        return release

    def allow(self, release: Release) -> None:
        with self._ledger.lock:
            self._checker.allow_version(release.version)

    def allow_earlier(self) -> None:
        with self._ledger.lock:
            self._checker.allow_earlier_versions()

    def require_wanted(self) -> None:
        with self._ledger.lock:
            self._checker.require_version(self.wanted.version)

    def partitions_handled_by(self, release: Release) -> list[int]:
        return self._checker.partitions_handled_by(release.version)

    def is_wanted_on(self, nodes: Iterable[Node]) -> bool:
        for node in nodes:
            if node.metric("handler_info", SERIES, self.wanted.hash) != [1]:
                raise NotYet(f"{node.name} does not run {self.wanted.label}")
            if any(node.metric("handler_canary", SERIES)):
                raise NotYet(f"{node.name} has a canary")
        return True

    def is_wanted_in_outputs(self) -> bool:
        latest = [partition.latest_version for partition in self._checker.partitions]
        if set(latest) != {self.wanted.version}:
            raise NotYet(f"the partitions' latest outputs are by {latest}")
        return True
