"""Times marline beside ONNX Runtime, OpenVINO, PyTorch, llama.cpp and CTranslate2 on the same work, threads and precision.

Prints Markdown tables. A workload whose result is wrong is left out, and makes the exit status 1.
Run it while the machine is otherwise idle.
"""

import argparse
import os
import sys
import tempfile
import warnings
from pathlib import Path

import encoder_decoders
import gguf_models
import graphs
import language
import lora
import report
import serving
import training
from binary import BenchError
from timing import Measurement, Settings

KINDS = (graphs, language, gguf_models, encoder_decoders, serving, training, lora)
MEASURES = {name: kind.measure for kind in KINDS for name in kind.WORKLOADS}
NAMES = list(MEASURES)


def read_arguments() -> tuple[list[str], Settings]:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"by default all of: {' '.join(NAMES)}")
    parser.add_argument("--threads", type=int, default=cores, help="for every engine (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each engine takes (default: %(default)s)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.workloads if name not in NAMES]:
        parser.error(f"there is no workload {unknown[0]}; choose from {', '.join(NAMES)}")
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be 1 or more")
    cache = Path(os.environ["MARLINE_BENCH_CACHE"])
    return arguments.workloads or NAMES, Settings(arguments.threads, arguments.rounds, cache)


def main() -> int:
    names, settings = read_arguments()
    settings.cache.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")

    measurements: list[Measurement] = []
    status = 0
    for name in names:
        try:
            with tempfile.TemporaryDirectory() as folder:
                for measurement in MEASURES[name](name, Path(folder), settings):
                    print(f"{measurement.name}: speed-up {measurement.speedup:.2f}", file=sys.stderr)
                    measurements.append(measurement)
        except BenchError as error:
            print(f"{name} failed: {error}", file=sys.stderr)
            status = 1
    if measurements:
        print(report.markdown(measurements, settings))
    return status


if __name__ == "__main__":
    sys.exit(main())
