"""The results as Markdown."""

import os
import platform
import statistics
import subprocess
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from binary import marline
from timing import Measurement, Settings

# The package that each peer comes in.
PEERS = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino", "PyTorch": "torch", "llama.cpp": "llama-cpp-python"}
VECTOR_FEATURES = ["avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile", "asimd", "asimddp", "sve"]


def processor() -> str:
    if platform.system() == "Darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    features = fields.get("flags", fields.get("Features", "")).split()
    vectors = ", ".join(feature for feature in VECTOR_FEATURES if feature in features)
    return f"{fields.get('model name', platform.machine())} ({vectors or 'no wide vectors'})"


def figure(milliseconds: float) -> str:
    """Three significant digits, or whole milliseconds."""
    return f"{milliseconds:#.3g}" if milliseconds < 99.95 else f"{milliseconds:.0f}"


def row(measurement: Measurement, engines: Sequence[str]) -> str:
    times = measurement.milliseconds
    cells = {engine: f"**{figure(ms)}**" if ms == min(times.values()) else figure(ms) for engine, ms in times.items()}
    figures = " | ".join(cells.get(engine, "") for engine in engines)
    return f"| {measurement.name} | {figures} | {measurement.speedup:.2f} |"


def markdown(measurements: Sequence[Measurement], settings: Settings) -> str:
    peers = [peer for peer in PEERS if any(peer in each.milliseconds for each in measurements)]
    engines = ["marline", *peers]
    speedups = [each.speedup for each in measurements]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = [marline("--version").strip(), *(f"{PEERS[peer]} {version(PEERS[peer])}" for peer in peers)]
    lines = [
        f"| Workload | {' | '.join(engines)} | Speed-up |",
        "|---|" + "--:|" * (len(engines) + 1),
        *(row(each, engines) for each in measurements),
        "",
        f"Milliseconds per run, or per token for a language model: the best of {settings.rounds} rounds.",
        "Speed-up is the fastest peer's time over marline's.",
        f"Its geometric mean is {statistics.geometric_mean(speedups):.2f}, and marline is the fastest in "
        + f"{sum(speedup > 1 for speedup in speedups)} of {len(speedups)}.",
        "",
        f"- Hardware: {processor()}, {memory:.0f} GiB, {platform.system()} {platform.machine()}",
        f"- Threads: {settings.threads}",
        f"- Versions: {', '.join(versions)}",
    ]
    return "\n".join(lines)
