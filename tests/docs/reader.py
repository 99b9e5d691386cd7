"""Does what a page tells its reader to do. pages.py lists the kinds of block."""

import atexit
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pages import ROOT, Block, Page, missing_lines

BROKERS = os.environ["WASMILL_TEST_BROKERS"]
PATIENCE = 120
INHERITED = ("HOME", "GOCACHE", "WASMILL_CACHE")
# Shared by the tests, so that each handler is compiled once.
CACHE = Path(tempfile.mkdtemp(prefix="wasmill-docs-"))
atexit.register(shutil.rmtree, CACHE)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Process:
    """A script in its own process group, as a terminal would start it, with all its output in a file."""

    def __init__(self, script: str, log: Path, variables: dict[str, str]) -> None:
        self.log = log
        with log.open("wb") as output:
            self.child = subprocess.Popen(
                ["bash", "-euo", "pipefail", "-c", script],
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def has_ended(self) -> bool:
        return self.child.poll() is not None

    def send(self, number: signal.Signals) -> None:
        if not self.has_ended():
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, number)

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self.child.wait()


class ReaderTest(unittest.TestCase):
    """Starts in an empty folder, with `wasmill` and `kafka-topics.sh` on the PATH."""

    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="wasmill-docs-")))
        self.folder = self.scratch / "work"
        self.folder.mkdir()
        self.session = self.scratch / "session.sh"
        self.session.write_text(f"cd {shlex.quote(str(self.folder))}\n")
        self.place = "the setup"
        self.processes: list[Process] = []
        self.background: list[Process] = []
        self.last: Process | None = None
        self.repeatable: Block | None = None

        self.admin_port = free_port()
        # The addresses in the pages, and what this test has in their place.
        self.addresses = {"localhost:9092": BROKERS, ":8640": f":{self.admin_port}"}
        self.variables = {name: os.environ[name] for name in INHERITED if name in os.environ}
        self.variables["PATH"] = f"{self.install_tools()}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.variables["KAFKA_BROKERS"] = BROKERS
        self.variables["XDG_CACHE_HOME"] = str(self.scratch / "cache")
        (self.scratch / "cache/wasmill").mkdir(parents=True)
        (self.scratch / "cache/wasmill/compiled").symlink_to(CACHE)

    def install_tools(self) -> Path:
        tools = self.scratch / "bin"
        tools.mkdir()
        (tools / "wasmill").symlink_to(os.environ["WASMILL_BIN"])
        topics = tools / "kafka-topics.sh"
        broker = shlex.quote(str(ROOT / "tests/kafka/broker"))
        topics.write_text(f'#!/bin/sh\nexec {broker} tool org.apache.kafka.tools.TopicCommand "$@"\n')
        topics.chmod(0o755)
        return tools

    def localize(self, text: str) -> str:
        for written, actual in self.addresses.items():
            text = text.replace(written, actual)
        return text

    def fail_here(self, problem: str) -> None:
        shown = dict.fromkeys([*self.background, *self.processes[-1:]])
        logs = (f"--- exit code {each.child.poll()}:\n{each.output()[-3000:]}" for each in shown)
        self.fail("\n".join([f"{self.place}: {problem}", *logs]))

    def until(self, what: str, check: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not check():
            if any(process.has_ended() for process in self.background):
                self.fail_here(f"a background command ended before {what}")
            if time.monotonic() > deadline:
                self.fail_here(f"timed out waiting for {what}")
            time.sleep(0.05)

    def start(self, script: str) -> Process:
        log = self.scratch / f"{len(self.processes)}.log"
        process = Process(f". {shlex.quote(str(self.session))}\n{script}", log, self.variables)
        self.addCleanup(process.kill)
        self.processes.append(process)
        return process

    def attempt(self, script: str) -> Process:
        """Runs it to its end, and saves the state of the shell for the next script."""
        save = f"{{ export -p; declare -f; printf 'cd %q\\n' \"$PWD\"; }} >{shlex.quote(str(self.session))}"
        process = self.start(f"trap {shlex.quote(save)} EXIT\n{script}")
        self.until("the command's end", process.has_ended)
        return process

    def shell(self, script: str, exit_code: int = 0) -> str:
        self.last = self.attempt(script)
        if self.last.child.returncode != exit_code:
            self.fail_here(f"expected exit code {exit_code}")
        return self.last.output()

    def path(self, name: str) -> Path:
        return Path(self.attempt("pwd").output().strip()) / name

    def follow(self, page: str) -> None:
        for block in Page(ROOT / page).blocks():
            self.place = block.place
            self.obey(block)
        self.place = f"the end of {page}"

    def obey(self, block: Block) -> None:
        text = self.localize(block.text)
        if block.language == "sh":
            self.repeatable = block if block.action == "retry" else None
        match block.language, block.action:
            case ("toml", "") | (_, "not run"):
                pass  # test_blocks.py checks these.
            case "sh", "" | "exit":
                self.move_admin_port()
                self.shell(text, int(block.argument or 0))
            case "sh", "retry":
                self.repeat(text, result="")
            case "sh", "background":
                self.move_admin_port()
                self.last = self.start(f"exec {text}")
                self.background.append(self.last)
            case "text", "":
                self.expect(text)
            case "text", "log":
                self.until(text, lambda: not missing_lines(text, self.background_output()))
            case "diff", "edit":
                self.edit(self.path(block.argument), text)
            case _, "write":
                self.path(block.argument).write_text(text)
            case _, "append":
                with self.path(block.argument).open("a") as file:
                    file.write(f"\n{text}")
            case "", "stop":
                self.stop()
            case _:
                self.fail_here("nothing runs this block; tests/docs/pages.py says how to mark it")

    def move_admin_port(self) -> None:
        """The default port may be taken on this machine."""
        config = self.path("wasmill.toml")
        if config.exists() and "[admin]" not in (text := config.read_text()):
            config.write_text(f'{text}\n[admin]\nlisten = "127.0.0.1:{self.admin_port}"\n')

    def background_output(self) -> str:
        return "\n".join(process.output() for process in self.background)

    def repeat(self, script: str, result: str) -> None:
        def succeeds() -> bool:
            process = self.attempt(script)
            return process.child.returncode == 0 and not missing_lines(result, process.output())

        self.until(result or "success", succeeds)

    def expect(self, result: str) -> None:
        last = self.last
        if self.repeatable:
            self.repeat(self.localize(self.repeatable.text), result)
        elif last is None:
            self.fail_here("no command comes before this result")
        elif last in self.background:
            self.until(result, lambda: not missing_lines(result, last.output()))
        elif missing := missing_lines(result, last.output()):
            self.fail_here(f"the output lacks {missing}")

    def edit(self, file: Path, diff: str) -> None:
        lines = diff.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] in (sign, " ")) for sign in "-+")
        text = file.read_text()
        if text.count(old) != 1:
            self.fail_here(f"{file.name} does not have these lines exactly once")
        file.write_text(text.replace(old, new))

    def stop(self) -> None:
        stopping, self.background = self.background, []
        for process in stopping:
            process.send(signal.SIGINT)
            self.until("a clean stop", process.has_ended)
            self.assertEqual(process.child.returncode, 0, f"{self.place}:\n{process.output()}")

    def make_certificate(self, certificate: str, key: str, key_flags: str = "-nodes") -> None:
        """It is for localhost, and is its own CA."""
        self.shell(
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 {key_flags} -subj /CN=localhost"
            f" -addext subjectAltName=DNS:localhost -out {certificate} -keyout {key}"
        )

    def build_starter(self) -> None:
        """Puts the tutorial's handler.wasm in the folder."""
        self.shell("wasmill new pricing --lang go; wasmill build pricing; cp pricing/handler.wasm .")
