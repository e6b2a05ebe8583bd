"""Times whole steps of training with AdamW in f32, and reads each engine's peak memory. Each runs as a process."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import trained
from binary import BenchError
from job import save_arrays
from timing import Measurement, Settings, take_turns

STEPS = 5
# Of a step's loss, between the engines: the same, or with masks of their own for dropout.
TOLERANCE = 1e-3
RANDOM_TOLERANCE = 1e-2

WORKLOADS = trained.NETWORKS

Command = Callable[[], Sequence[object]]


@dataclass(frozen=True)
class Run:
    losses: list[float]
    milliseconds: float
    megabytes: float


def peak_megabytes(process: int) -> float:
    """Zero once it has ended. `getrusage` would count what this process held when it started that one."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def watch(command: Sequence[object]) -> Run:
    """Runs a command that prints a line of JSON for each step. The first step is a warm-up."""
    steps, peak = [], 0.0
    with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as process:
        for line in map(json.loads, process.stdout or ()):
            peak = max(peak, peak_megabytes(process.pid))
            steps += [line] if "step" in line else []
    if process.returncode:
        raise BenchError(f"{command[0]} exited with {process.returncode}")
    seconds = statistics.median(step["seconds"] for step in steps[1:])
    return Run([step["loss"] for step in steps], seconds * 1e3, peak)


def compare(
    name: str, commands: Mapping[str, Command], tolerance: float, rounds: int, alike: int = STEPS
) -> list[Measurement]:
    """The losses of the first `alike` steps have to agree."""
    runs: dict[str, Run] = {}

    def once(engine: str) -> list[float]:
        runs[engine] = watch(commands[engine]())
        return [runs[engine].milliseconds, runs[engine].megabytes]

    best = take_turns({engine: partial(once, engine) for engine in commands}, rounds)
    if not np.allclose(runs["marline"].losses[:alike], runs["PyTorch"].losses[:alike], rtol=tolerance, atol=0):
        raise BenchError(f"marline's losses are {runs['marline'].losses}, and PyTorch's {runs['PyTorch'].losses}")
    sections = ["A step of training", "Its peak memory, in MB"]
    return [Measurement(name, title, {each: best[each][at] for each in best}) for at, title in enumerate(sections)]


def measure(name: str, folder: Path, settings: Settings) -> list[Measurement]:
    network = trained.seeded(name)
    (folder / "graph.json").write_text(network.graph.text(network.weights(), network.logits))
    save_arrays(folder / "start.npz", {key: value.contiguous().numpy() for key, value in network.weights().items()})
    save_arrays(folder / "data.npz", {"x": network.x.contiguous().numpy(), "label": network.label.numpy()})
    files = [folder / "graph.json", "--weights", folder / "start.npz", "--data", folder / "data.npz"]
    flags = ["--loss", "loss", "--lr", trained.LEARNING_RATE, "--steps", STEPS, "--threads", settings.threads]
    printing = ["--report-every", 1, "--json", "-o", folder / "trained.safetensors"]
    commands: dict[str, Command] = {
        "PyTorch": lambda: [sys.executable, trained.__file__, name, settings.threads, STEPS],
        "marline": lambda: [os.environ["MARLINE"], "train", *files, *flags, *printing],
    }
    return compare(name, commands, RANDOM_TOLERANCE if network.is_random else TOLERANCE, settings.rounds)
