"""Rules of rewriting, whose two sides are Python functions."""

import json
from typing import Any

from . import _native
from ._builder import Traced, trace


class Rule:
    """The equation `left = right`, for `Diagram.rewrite`. A false one is refused here, with a counterexample.

    The sides are traced at `types`, and the rule holds at any shape and float dtype at which their ops check.
    `finite` claims it only of finite values, and `tolerance` only to within that relative error.
    """

    def __init__(
        self, name: str, left: Traced, right: Traced, *types: str, finite: bool = False, tolerance: float | None = None
    ) -> None:
        self.name = name
        self.left = trace(left, *types)
        self.right = trace(right, *types)
        rule: dict[str, object] = {"name": name, "left": "left", "right": "right", "finite": finite}
        if tolerance is not None:
            rule["tolerance"] = tolerance
        sides = {"left": self.left, "right": self.right}
        definitions = {key: json.loads(side.inline().to_json())["main"] for key, side in sides.items()}
        self._text = json.dumps({"format": "marline", "version": 1, "rules": [rule], "definitions": definitions})
        self._native = _native.Diagram.from_json(self._text)
        self._native.check_rules()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = _native.Diagram.from_json(self._text)
