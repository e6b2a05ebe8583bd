"""Calls the marline binary, which $MARLINE names, as a user would."""

import json
import os
import subprocess
from typing import Any


class BenchError(Exception):
    """An engine failed or gave a wrong result, so its time would mean nothing."""


def marline(*arguments: object) -> str:
    done = subprocess.run([os.environ["MARLINE"], *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise BenchError(f"marline {arguments[0]} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout


def marline_json(*arguments: object) -> dict[str, Any]:
    reply: dict[str, Any] = json.loads(marline(*arguments, "--json"))
    return reply
