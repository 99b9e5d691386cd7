"""Every relative link in the repository's Markdown leads to a file, and every anchor to a heading."""

import functools
import subprocess
import unittest
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pages import ROOT, Page


@functools.cache
def anchors(path: Path) -> set[str]:
    return Page(path).anchors()


def leads_somewhere(source: Path, link: str) -> bool:
    url = urlsplit(link)
    if url.scheme:
        return True
    target = (source.parent / unquote(url.path)).resolve() if url.path else source
    if url.fragment and target.is_dir():
        target /= "README.md"
    if not target.exists() or not target.is_relative_to(ROOT):
        return False
    return not url.fragment or target.suffix != ".md" or unquote(url.fragment) in anchors(target)


class Links(unittest.TestCase):
    def test_relative_links_and_anchors(self) -> None:
        command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.md"]
        paths = [ROOT / name for name in subprocess.check_output(command, cwd=ROOT, text=True).splitlines()]
        self.assertIn(ROOT / "README.md", paths)
        broken = [
            f"{place}: {link}"
            for path in paths
            if path.exists()
            for place, link in Page(path).links()
            if not leads_somewhere(path, link)
        ]
        if broken:
            self.fail("\n".join(["these links are broken:", *broken]))
