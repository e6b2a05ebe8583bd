"""The code on the manual's pages."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def snippets(page, heading=""):
    """Those under a heading, compiled with their lines on the page."""
    path = ROOT / "docs" / page
    text = path.read_text()
    found = []
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        before = text[: block.start(1)]
        if (
            not heading
            or re.findall(r"^#{1,2} (.*)", re.sub(r"(?s)```\w+\n.*?```", "", before), re.MULTILINE)[-1] == heading
        ):
            found.append(compile("\n" * before.count("\n") + block[1], str(path), "exec"))
    assert found, f"{page} has no code under {heading!r}"
    return found
