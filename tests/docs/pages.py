"""Reads the blocks, links and anchors of a Markdown page.

In the README, the tutorial and the guides, an HTML comment before a fenced block says what a test does with it:

    sh    (none)           Runs it. The folder, variables and functions carry over to the next block.
          exit CODE        The same, but it must end with that code.
          retry            Runs it again until it succeeds and prints the result. It must be safe to repeat.
          background       Starts it, and leaves it running.
    text  (none)           The result: the last sh block must print these lines.
          log              The same, for whatever runs in the background.
    toml  (none)           Passes it to `wasmill check`, with any table that a whole config needs.
    diff  edit FILE        Replaces the `-` lines with the `+` lines.
    any   write FILE       Writes the file.
          append FILE      Adds to the file.
          not run: REASON  For sh, only checks its syntax, wasmill's flags and the files that it names.

`<!-- stop -->` stands alone, and presses Ctrl-C on what runs in the background. Any other block fails the test.
In a result, `...` matches anything within a line. The order of lines and the amount of space do not matter.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors.index import anchors_plugin

ROOT = Path(__file__).resolve().parents[2]
GUIDES = sorted([*ROOT.glob("docs/tutorial/*.md"), *ROOT.glob("docs/guides/*.md")])
TESTED = [ROOT / "README.md", *GUIDES]

# The plugin names anchors as GitHub does.
MARKDOWN = MarkdownIt("commonmark").enable("table").use(anchors_plugin, max_level=6)
COMMENT = re.compile(r"<!--\s*(not run(?=:)|\w+):?\s*(.*?)\s*-->\s*", re.DOTALL)


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    action: str
    argument: str
    text: str


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tokens = MARKDOWN.parse(path.read_text())

    def place(self, token: Token) -> str:
        line = token.map[0] + 1 if token.map else 1
        return f"{self.path.relative_to(ROOT)}:{line}"

    def blocks(self) -> Iterator[Block]:
        """A comment that no block follows is returned as a block without a language."""
        action = argument = ""
        for token, following in zip(self.tokens, [*self.tokens[1:], None], strict=True):
            if token.type in ("fence", "code_block"):
                yield Block(self.place(token), token.info, action, argument, token.content)
                action = argument = ""
            elif token.type == "html_block" and (comment := COMMENT.fullmatch(token.content)):
                if following and following.type == "fence":
                    action, argument = comment.groups()
                else:
                    yield Block(self.place(token), "", comment[1], comment[2], "")

    def spans(self) -> Iterator[tuple[str, Token]]:
        for token in self.tokens:
            for child in token.children or []:
                yield self.place(token), child

    def inline_code(self) -> list[tuple[str, str]]:
        return [(place, span.content) for place, span in self.spans() if span.type == "code_inline"]

    def links(self) -> list[tuple[str, str]]:
        targets = ((place, span.attrGet("href") or span.attrGet("src")) for place, span in self.spans())
        return [(place, str(target)) for place, target in targets if target]

    def anchors(self) -> set[str]:
        return {str(token.attrGet("id")) for token in self.tokens if token.type == "heading_open"}


def missing_lines(result: str, output: str) -> list[str]:
    """The lines of a page's result that the output lacks."""
    printed = [" ".join(line.split()) for line in output.splitlines()]

    def is_printed(line: str) -> bool:
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        return any(re.search(pattern, each) for each in printed)

    return [line for line in result.splitlines() if not is_printed(line)]
