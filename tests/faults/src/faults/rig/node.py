"""A wasmill process, seen from outside: its files, signals, log, metrics and use of the machine."""

import contextlib
import errno
import http.client
import json
import os
import re
import resource
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from signal import Signals
from typing import Any

from faults.flatness import Usage
from faults.rig.watch import Failure, NotYet, Watch, require

Event = dict[str, Any]
CONFIG, HANDLER, STATE = "wasmill.toml", "probe.wasm", "state"
LAST_STEP = "last.wasm"
COPIES = "state"
"""The folder in `state_dir` that has the copies of stores and timers."""
ROUTINE = ("the message was dead-lettered", "an attempt failed; the message will be retried")
# In a mount namespace of its own, a node's disk can be made full or read-only without privileges, and for root too.
OWN_MOUNTS = ("unshare", "--map-root-user", "--mount")


def operate(binary: Path, config: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([binary, "-c", config, *arguments], capture_output=True, text=True, timeout=120)


class Node:
    def __init__(self, name: str, folder: Path, binary: Path, watch: Watch) -> None:
        self.name, self.folder = name, folder
        self.events: list[Event] = []
        """Its log over all of its runs, without the lines that the input's failing messages cause."""
        self.on_event: Callable[[Event], None] = lambda _: None
        self._binary, self._watch = binary, watch
        self._process: subprocess.Popen[str] | None = None
        self._address = ""
        self._may_exit = False
        (folder / STATE).mkdir(parents=True, mode=0o700)

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name} is not running"
        return self._process.pid

    def write(self, name: str, content: bytes) -> None:
        draft = self.folder / ".draft"
        draft.write_bytes(content)
        draft.replace(self.folder / name)

    def empty_disk(self) -> None:
        assert not self._process, f"{self.name} is running"
        shutil.rmtree(self.folder / STATE)
        (self.folder / STATE).mkdir(mode=0o700)

    def start(self) -> None:
        command = [*OWN_MOUNTS, str(self._binary), "run", "--log-format=json", "--log-level=info"]
        self._may_exit, self._address = False, ""
        self._process = process = subprocess.Popen(
            command,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            # Python ignores SIGXFSZ. The node must too, or `failing_writes` would kill it.
            restore_signals=False,
        )
        self._follower = self._watch.spawn(lambda: self._follow(process))
        self._watch.until(f"{self.name} opens its admin port", lambda: self._address)

    def signal(self, number: Signals) -> None:
        os.kill(self.pid, number)

    def end(self, number: Signals) -> int:
        """Returns the exit code."""
        process, self._may_exit = self._process, True
        assert process, f"{self.name} is not running"
        process.send_signal(number)
        self._watch.until(f"{self.name} exits", lambda: not self._follower.is_alive())
        self._process, self._address = None, ""
        return process.wait()

    def destroy(self) -> None:
        self._may_exit = True
        if self._process:
            self._process.kill()
            self._process.wait()

    def in_its_mounts(self, *command: str) -> None:
        enter = ["nsenter", f"--target={self.pid}", "--user", "--mount", "--preserve-credentials"]
        done = subprocess.run([*enter, *command], capture_output=True, text=True)
        require(done.returncode == 0, f"{' '.join(command)} failed: {done.stderr}")

    @contextlib.contextmanager
    def failing_writes(self) -> Iterator[str]:
        """Every write to a file fails meanwhile, even to an open one. Yields the text of the error."""
        soft, hard = resource.prlimit(self.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (0, hard))
        yield os.strerror(errno.EFBIG)
        resource.prlimit(self.pid, resource.RLIMIT_FSIZE, (soft, hard))

    def logged(self, since: int, text: str) -> list[Event]:
        """The events from the index `since` on whose message has this text."""
        return [event for event in self.events[since:] if text in event["message"]]

    def get(self, path: str) -> tuple[int, str]:
        if not (address := self._address):
            raise NotYet(f"{self.name} has no admin port open")
        connection = http.client.HTTPConnection(address, timeout=5)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise NotYet(f"{self.name}: {error}") from error
        finally:
            connection.close()

    def is_ready(self) -> bool:
        status, reasons = self.get("/readyz")
        if status != 200:
            raise NotYet(f"{self.name}: {reasons.strip()}")
        return True

    def metric(self, name: str, *texts: str) -> list[float]:
        """The values of those of its series whose labels have all these texts."""
        status, text = self.get("/metrics")
        if status != 200:
            raise NotYet(f"{self.name} has no metrics yet")
        series = re.findall(rf"^wasmill_{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
        return [float(value) for labels, value in series if all(each in labels for each in texts)]

    def process_status(self) -> dict[str, str]:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}

    def usage(self) -> Usage:
        status = self.process_status()
        descriptors = len(os.listdir(f"/proc/{self.pid}/fd"))
        return Usage(int(status["VmRSS"].split()[0]) // 1024, int(status["Threads"]), descriptors)

    def _follow(self, process: subprocess.Popen[str]) -> None:
        assert process.stdout
        line = ""
        with process.stdout, (self.folder / "node.log").open("a", buffering=1) as log:
            for line in process.stdout:
                log.write(line)
                self._take(line)
        code = process.wait()
        require(self._may_exit, f"{self.name} exited by itself with {code}: {line}")

    def _take(self, line: str) -> None:
        try:
            event = json.loads(line)
        except ValueError:
            if "panicked at" in line:
                self._watch.fail(Failure(f"{self.name} panicked: {line}"))
            return
        if event.get("target") == "handler" or event.setdefault("message", "") in ROUTINE:
            return
        if event["message"] == "the admin port is open":
            self._address = event["address"]
        self.on_event(event)
        self.events.append(event)
