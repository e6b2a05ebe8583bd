"""What Python costs a short call, and what Ray costs a large job. Run it where a release wheel is installed.

python tests/bench/from_python.py call
python tests/bench/from_python.py ray
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import marline

from timing import Timer, median_ms, take_turns

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/python"))

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SHORT_TEXT = "A rope is made of three strands, twisted together to the right."
NODES = 2
FILES = 8
# The small job has this share of the large one's texts. The line through their times gives Ray's fixed cost.
SMALL_SHARE = 0.1


def short_call(threads: int, rounds: int, runs: int, profile: str) -> None:
    embedder = marline.Embedder(MODEL, threads=threads)
    cargo = ["cargo", "bench", "--quiet", "--locked", "--bench", "embed", "--profile", profile]
    subprocess.run([*cargo, "--no-run"], cwd=ROOT, check=True)
    command = [*cargo, "--", MODEL, str(threads), str(runs), SHORT_TEXT]
    timers: dict[str, Timer] = {
        "Rust": lambda: [float(subprocess.check_output(command, cwd=ROOT))],
        "Python": lambda: [median_ms(lambda: embedder.embed([SHORT_TEXT]), runs)],
    }
    (rust,), (python,) = take_turns(timers, rounds).values()
    print(f"one short text on {threads} threads: Rust {rust:.3f} ms, Python {python:.3f} ms ({python / rust - 1:+.1%})")


def write_texts(folder: Path, count: int) -> None:
    """Texts of 10 to 40 words of the manual."""
    import pyarrow as pa
    from pyarrow import parquet

    words = [word for word in (ROOT / "docs/idea.md").read_text().split() if word.isalpha()]
    seeded = random.Random(0)
    texts = [" ".join(seeded.choices(words, k=seeded.randint(10, 40))) for _ in range(count)]
    folder.mkdir()
    for file in range(FILES):
        parquet.write_table(pa.table({"text": texts[file::FILES]}), folder / f"{file}.parquet")


def distribution(cores: int, count: int) -> None:
    """Runs within the namespace. Ray's own processes share the cores with its workers."""
    from embed_parquet import Embed, embed_parquet
    from local_cluster import cluster
    from pyarrow import parquet

    counts = [int(count * SMALL_SHARE), count]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for own in counts:
            write_texts(folder / str(own), own)
        start = time.perf_counter()
        embedded = Embed(MODEL, None, "text", cores)(parquet.read_table(folder / str(count)))
        parquet.write_table(embedded, folder / "alone.parquet")
        alone = time.perf_counter() - start

        times = []
        start = time.perf_counter()
        with cluster(NODES, cores // NODES):
            starting = time.perf_counter() - start
            # The first job also starts Ray's readers and writers, so it is not counted.
            for job, own in enumerate([counts[0], *counts]):
                start = time.perf_counter()
                embed_parquet(str(folder / str(own)), str(folder / f"embedded {job}"), MODEL)
                times.append(time.perf_counter() - start)

    _, small, large = times
    per_text = (large - small) / (counts[1] - counts[0])
    print(f"{count} texts on {cores} cores: one process {alone:.1f} s, Ray {large:.1f} s ({large / alone - 1:+.0%})")
    print(f"starting the cluster: {starting:.0f} s; starting a job: {large - per_text * count:.0f} s")
    print(f"texts a second once started: one process {count / alone:.0f}, Ray {1 / per_text:.0f}")
    core_hours = 1e9 * per_text * cores / 3600
    print(f"a billion texts: {core_hours:.0f} core-hours, or {core_hours / 1000:.1f} hours on 1000 cores")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("figure", choices=["call", "ray"])
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=9, help="call: the turns that each language takes")
    parser.add_argument("--runs", type=int, default=300, help="call: the calls in each turn")
    parser.add_argument("--profile", default="release", help="call: Cargo's profile, which must be the wheel's")
    parser.add_argument("--texts", type=int, default=20_000, help="ray: the size of the large job")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.figure == "call":
        short_call(arguments.cores, arguments.rounds, arguments.runs, arguments.profile)
    elif arguments.cores < NODES or arguments.cores % NODES:
        parser.error(f"{NODES} nodes cannot share {arguments.cores} cores evenly")
    elif arguments.isolated:
        distribution(arguments.cores, arguments.texts)
    else:
        from local_cluster import obstacle, run_isolated

        if reason := obstacle():
            sys.exit(f"Ray needs a network namespace of its own, and none can be made: {reason}")
        # Nothing can be downloaded from within the namespace.
        marline.Embedder(MODEL)
        run_isolated(Path(__file__), *sys.argv[1:], "--isolated", seconds=3600)


if __name__ == "__main__":
    main()
