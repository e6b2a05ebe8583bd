"""Prints the size of some models' weights, and their perplexity on a text, in windows of 512 tokens.

    MARLINE=BINARY perplexity.py TEXT TOKENIZER MODEL...

A MODEL is what `marline export` takes, with any flags: "OWNER/NAME --quantize q4", or a GGUF file.
"""

import json
import math
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from binary import marline, marline_json

WINDOW = 512
AT_ONCE = 4


def add_likelihoods(path: Path) -> None:
    """Makes an exported graph give the log probability of each token of `next`, instead of all the logits."""
    graph = json.loads(path.read_text())
    main = graph["main"]
    main["inputs"].append({"name": "next", "type": "i64[batch, length, 1]"})
    main["ops"] += [
        {"op": "log_softmax", "in": [main["outputs"][0].get("wire", "logits")], "out": ["every"]},
        {"op": "take_along_axis", "axis": 2, "in": ["every", "next"], "out": ["likelihoods"]},
    ]
    main["outputs"] = [{"name": "likelihoods"}]
    path.write_text(json.dumps(graph))


def measure(model: str, ids: list[int], folder: Path) -> str:
    graph, inputs, arguments = folder / "graph.json", folder / "inputs.npz", shlex.split(model)
    marline("export", *arguments, "-o", graph)
    add_likelihoods(graph)
    windows = np.array([ids[start : start + WINDOW + 1] for start in range(0, len(ids) - WINDOW, WINDOW)])
    likelihoods: list[float] = []
    for first in range(0, len(windows), AT_ONCE):
        some = windows[first : first + AT_ONCE]
        np.savez(inputs, input_ids=some[:, :-1], next=some[:, 1:, None])
        likelihoods += marline_json("run", graph, "--inputs", inputs)["likelihoods"]["data"]
    params = marline_json("check", graph)["params"]
    sizes = [(ty.split("[")[0], json.loads(ty[ty.index("[") :])) for ty in (param["type"] for param in params)]
    megabytes = sum(math.prod(shape) * int(dtype.lstrip("uif")) / 8e6 for dtype, shape in sizes)
    return f"{megabytes:.2f} MB, perplexity {math.exp(-np.mean(likelihoods)):.3f} on {len(likelihoods)} tokens"


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    tokens = AutoTokenizer.from_pretrained(sys.argv[2])(Path(sys.argv[1]).read_text())["input_ids"]
    for each in sys.argv[3:]:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{each}: {measure(each, tokens, Path(scratch))}", flush=True)
