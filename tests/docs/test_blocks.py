"""Checks what test_guides.py does not run: marked blocks, configs that stand alone, and commands in the prose."""

import functools
import os
import re
import subprocess
import tomllib
import unittest

from pages import ROOT, TESTED, Page
from reader import ReaderTest

BLOCKS = [block for path in TESTED for block in Page(path).blocks()]
# In `docker compose exec wasmill wasmill status`, the first is the name of a service.
INVOCATION = re.compile(r"(?:(?<!\S)wasmill|cargo run .* --) (?!wasmill)([a-z]+(?!\S)[^|;&#>\n]*)")
REPOSITORY_PATH = re.compile(r"(?<!\S)(?:(?:deploy|docs|engine|examples|release|sdk|tests)/[\w./-]*|(?<=--path )\S+)")

BROKERS = '[kafka]\nbrokers = "localhost:9092"\n'
SUBSCRIPTION = '[subscriptions.a]\ntopics = ["a"]\nhandler = "handler.wasm"\noutput = "b"\n'


@functools.cache
def help_of(*command: str) -> str:
    return subprocess.check_output([os.environ["WASMILL_BIN"], *command, "--help"], text=True)


def subcommands(*command: str) -> list[str]:
    section = help_of(*command).partition("\nCommands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\S+)", section, re.MULTILINE)


class Commands(unittest.TestCase):
    def check_names(self, script: str) -> None:
        for path in REPOSITORY_PATH.findall(script):
            self.assertTrue((ROOT / path).exists(), f"{path} does not exist")
        for invocation in INVOCATION.findall(script):
            words = invocation.split()
            command: list[str] = []
            while words and not words[0].startswith("-") and (known := subcommands(*command)):
                self.assertIn(words[0], known)
                command.append(words.pop(0))
            flags = re.findall(r"(?:^ +|, )(--?[a-zA-Z][a-z-]*)", help_of(*command), re.MULTILINE)
            for word in words:
                if word.startswith("-"):
                    self.assertIn(word.partition("=")[0], flags)

    def test_blocks_that_are_not_run(self) -> None:
        for block in BLOCKS:
            if block.action == "not run":
                with self.subTest(block.place):
                    self.assertTrue(block.argument, "the comment gives no reason")
                    self.check_names(block.argument)
                    if block.language == "sh":
                        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
                        self.check_names(block.text)

    def test_commands_and_paths_in_the_prose(self) -> None:
        for path in TESTED:
            for place, code in Page(path).inline_code():
                with self.subTest(place):
                    self.check_names(code)

    def test_the_readme_has_no_block_that_needs_following(self) -> None:
        for block in Page(ROOT / "README.md").blocks():
            is_checked = block.action == "not run" or (block.language, block.action) == ("toml", "")
            self.assertTrue(is_checked, f"{block.place}: nothing runs this block")


class Configs(ReaderTest):
    def test_configs_that_no_page_runs(self) -> None:
        self.build_starter()
        self.make_certificate("client.pem", "client.key", "-passout pass:example")
        self.shell("cp client.pem ca.pem; echo example >kafka-token")
        for block in BLOCKS:
            if (block.language, block.action) != ("toml", ""):
                continue
            with self.subTest(block.place):
                self.place = block.place
                tables = tomllib.loads(block.text)
                start = "" if "brokers" in tables.get("kafka", {}) else BROKERS
                end = "" if "subscriptions" in tables else SUBSCRIPTION
                (self.folder / "wasmill.toml").write_text(start + block.text + end)
                self.variables |= dict.fromkeys(re.findall(r"\$\{([A-Z_]+)\}", block.text), "example")
                # These configs name hosts that are not ours, so the check gets no network.
                self.shell("bwrap --dev-bind / / --unshare-net wasmill check")
