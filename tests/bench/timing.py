"""How every engine is timed."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# Gives milliseconds for each phase of a workload.
Timer = Callable[[], Sequence[float]]

# Long enough for the last engine's workers to stop spinning.
PAUSE_SECONDS = 0.15


@dataclass(frozen=True)
class Settings:
    threads: int
    rounds: int
    cache: Path


@dataclass(frozen=True)
class Measurement:
    name: str
    section: str
    milliseconds: dict[str, float]
    # The norm of marline's difference from PyTorch in f32, over that of the result.
    error: float | None = None

    @property
    def speedup(self) -> float:
        """The fastest peer's time over marline's."""
        peers = [ms for engine, ms in self.milliseconds.items() if engine != "marline"]
        return min(peers) / self.milliseconds["marline"]


def elapsed_ms(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def median_ms(run: Callable[[], object], runs: int) -> float:
    """The median of several runs, after one to warm up."""
    run()
    return statistics.median(elapsed_ms(run) for _ in range(runs))


def take_turns(timers: Mapping[str, Timer], rounds: int) -> dict[str, list[float]]:
    """Each engine's best time for each phase. Taking turns spreads a noisy spell over all of them."""
    history: dict[str, list[Sequence[float]]] = {engine: [] for engine in timers}
    for _ in range(rounds):
        for engine, timer in timers.items():
            time.sleep(PAUSE_SECONDS)
            history[engine].append(timer())
    return {engine: [min(phase) for phase in zip(*times, strict=True)] for engine, times in history.items()}
