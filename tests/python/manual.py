"""The code on the manual's pages."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*/README.md"))]


class Block(NamedTuple):
    """A fenced block, with the line on which its code starts and the page's or section's heading above it."""

    path: Path
    line: int
    heading: str
    language: str
    code: str

    @property
    def page(self):
        return self.path.relative_to(ROOT).as_posix()

    def __str__(self):
        return f"{self.page}:{self.line}"

    def compiled(self):
        """As Python, with its lines on the page."""
        return compile("\n" * (self.line - 1) + self.code, str(self.path), "exec")


def blocks(language=None, page=None):
    """Those of a language and a page, by default of all. A page is named from the project's root."""
    found = []
    for path in [ROOT / page] if page else PAGES:
        text = path.read_text()
        heading = ""
        for match in re.finditer(r"^#{1,2} ([^\n]*)|^ *```([^\n]*)\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
            if match[1]:
                heading = match[1]
            elif language in (None, match[2]):
                line = text.count("\n", 0, match.start(3)) + 1
                found.append(Block(path, line, heading, match[2], match[3]))
    return found


def snippets(page, heading=""):
    """The Python on a page of `docs`, or under one of its headings, compiled."""
    found = [block.compiled() for block in blocks("python", f"docs/{page}") if heading in ("", block.heading)]
    assert found, f"{page} has no code under {heading!r}"
    return found
