"""The Rust suite's tiny checkpoints, with the answers that Transformers gave for them."""

import functools
import itertools
import json

import marline
import numpy as np
from manual import ROOT

LABELS = ["ab", "c d", "xyz"]


@functools.cache
def answers():
    files = ["encoder_decoders.json", "answers.json", "tasks.json"]
    tables = [json.loads((ROOT / "tests/suite/pretrained" / file).read_text()) for file in files]
    return {name: entry for table in tables for name, entry in table.items()}


def noise(name, count):
    start = functools.reduce(lambda state, byte: (state * 31 + byte) % 2**64, name.encode(), 0)
    states = itertools.accumulate(
        range(count), lambda state, _: (state * 6364136223846793005 + 1442695040888963407) % 2**64, initial=start
    )
    return np.array([state >> 56 for state in states][1:], np.uint8)


def weight(name, shape):
    values = noise(name, int(np.prod(shape))).reshape(shape).astype(np.float32)
    is_near_one = len(shape) == 1 and name.endswith(("weight", "running_var"))
    return (values // 2 + 64) / 128 if is_near_one else (values - 128) / 256


def write(name, folder, **settings):
    entry = answers()[name]
    files = entry["files"] | {"config.json": entry["files"]["config.json"] | settings}
    if "tokenizer" in entry:
        files["tokenizer.json"] = answers()[entry["tokenizer"]]
    folder.mkdir(parents=True, exist_ok=True)
    for file, contents in files.items():
        (folder / file).write_text(json.dumps(contents))
    marline.save_weights(
        folder / "model.safetensors", {own: weight(own, shape) for own, shape in entry["tensors"].items()}
    )
    return folder


def assert_close(got, wanted, tolerance=1e-4):
    np.testing.assert_allclose(np.ravel(got), wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
