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
PEERS = {
    "ONNX Runtime": "onnxruntime",
    "OpenVINO": "openvino",
    "PyTorch": "torch",
    "llama.cpp": "llama-cpp-python",
    "CTranslate2": "ctranslate2",
}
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
    error = "" if measurement.error is None else f" {measurement.error:.0e} |"
    return f"| {measurement.name} | {figures} | {measurement.speedup:.2f} |{error}"


def peers_in(measurements: Sequence[Measurement]) -> list[str]:
    return [peer for peer in PEERS if any(peer in each.milliseconds for each in measurements)]


def table(section: str, measurements: Sequence[Measurement]) -> list[str]:
    engines = ["marline", *(peers_in(measurements) or ["other"])]
    columns = [*engines, "Speed-up", *([] if measurements[0].error is None else ["Error"])]
    mean = statistics.geometric_mean(each.speedup for each in measurements)
    return [
        f"| {section} | {' | '.join(columns)} |",
        "|---|" + "--:|" * len(columns),
        *(row(each, engines) for each in measurements),
        *([f"| *geometric mean* |{' |' * len(engines)} *{mean:.2f}* |"] if peers_in(measurements) else []),
        "",
    ]


def markdown(measurements: Sequence[Measurement], settings: Settings) -> str:
    sections: dict[str, list[Measurement]] = {}
    for each in measurements:
        sections.setdefault(each.section, []).append(each)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    packages = [PEERS[peer] for peer in peers_in(measurements)]
    versions = [marline("--version").strip(), *(f"{package} {version(package)}" for package in packages)]
    lines = [
        *(line for section, own in sections.items() for line in table(section, own)),
        f"Milliseconds per run, or per token for a language model: the best of {settings.rounds} rounds.",
        "Speed-up is the fastest peer's time over marline's. Error is marline's, relative to PyTorch in f32.",
        "",
        f"- Hardware: {processor()}, {memory:.0f} GiB, {platform.system()} {platform.machine()}",
        f"- Threads: {settings.threads}",
        f"- Versions: {', '.join(versions)}",
    ]
    return "\n".join(lines)
