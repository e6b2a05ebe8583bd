"""Times what the engine and the server add: batching, speculation, and the cost of a request."""

import http.client
import json
import os
import statistics
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import language
from binary import BenchError, marline, marline_json
from models import MINILM
from timing import Measurement, Settings, Timer, median_ms, take_turns

SECTION = "Serving"
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONVERSATIONS = 8
PROMPT_TOKENS = 32
CODE = """def total_length(ropes):
    total = 0
    for rope in ropes:
        if rope.length is None:
            raise ValueError("a rope has no length")
        total += rope.length
    return total


def longest(ropes):
    best = None
    for rope in ropes:
        if best is None or rope.length > best.length:
            best = rope
    return best
"""


def time_batch(count: int, folder: Path, threads: int) -> list[float]:
    """Milliseconds for each token of all the texts together. They are of one length, so they advance in step."""
    words = ["one", "two", "red", "blue", "cat", "dog", "sea", "sky"]
    prompts = [f" {word}" + " and so on" * (PROMPT_TOKENS // 3) for word in words[:count]]
    (folder / "batch.jsonl").write_text("\n".join(map(json.dumps, prompts)))
    flags = ["--max-tokens", language.DECODED_TOKENS, "--ignore-eos", "--temperature", 0, "--threads", threads]
    lines = marline("generate", MODEL, "--quantize", "q8", "--batch-file", folder / "batch.jsonl", *flags).splitlines()
    return [1e3 / sum(json.loads(line)["decode_tokens_per_s"] for line in lines)]


def batching(folder: Path, settings: Settings) -> list[Measurement]:
    timers: dict[str, Timer] = {
        f"marline {count}": partial(time_batch, count, folder, settings.threads) for count in (1, CONVERSATIONS)
    }
    with ExitStack() as cleanup:
        path = language.converted(MODEL, "Q8_0", settings.cache)
        for flash in (False, True):
            timers[f"llama.cpp {flash}"] = language.llama_timer(
                path, flash, settings.threads, cleanup, CONVERSATIONS, PROMPT_TOKENS
            )
        best = {name: phases[-1] for name, phases in take_turns(timers, settings.rounds).items()}
    ours = {"marline": best[f"marline {CONVERSATIONS}"]}
    theirs = min(best["llama.cpp False"], best["llama.cpp True"])
    return [
        Measurement("8 conversations, per token, beside one", SECTION, ours | {"other": best["marline 1"]}),
        Measurement("8 conversations, per token, beside llama.cpp", SECTION, ours | {"other": theirs}),
    ]


def speculation(_folder: Path, settings: Settings) -> list[Measurement]:
    prompt = f"Rename `ropes` to `lines` in this code. Reply with the whole code and nothing else.\n\n{CODE}"
    flags = ["--quantize", "q8", "--chat", "--temperature", 0, "--max-tokens", 100, "--threads", settings.threads]
    texts = set()

    def timer(*more: str) -> list[float]:
        reply = marline_json("generate", MODEL, "--prompt", prompt, *flags, *more)
        texts.add(tuple(reply["tokens"]))
        return [1e3 / reply["decode_tokens_per_s"]]

    best = take_turns({"marline": partial(timer, "--prompt-lookup"), "other": timer}, settings.rounds)
    if len(texts) > 1:
        raise BenchError("speculation changed the tokens")
    return [
        Measurement(
            "editing code with --prompt-lookup, per token, beside without",
            SECTION,
            {name: ms for name, (ms,) in best.items()},
        )
    ]


def request(folder: Path, settings: Settings) -> list[Measurement]:
    """In process it is the model's graph alone, without even the tokenizer."""
    threads = ["--threads", str(settings.threads)]
    marline("export", MINILM, "-o", folder / "graph.json")
    command = [os.environ["MARLINE"], "serve", MINILM, "--port", "0", *threads]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, ExitStack() as cleanup:
        cleanup.callback(server.kill)
        log = server.stderr or iter([""])
        address = next((line.split("//")[1].strip() for line in log if line.startswith("listening on")), None)
        if address is None:
            raise BenchError("the server did not start")
        connection = http.client.HTTPConnection(address)

        def ask() -> int:
            connection.request(
                "POST",
                "/v1/embeddings",
                json.dumps({"input": "A rope is made of strands.", "encoding_format": "base64"}).encode(),
            )
            tokens = int(json.load(connection.getresponse())["usage"]["prompt_tokens"])
            next(log)
            return tokens

        sizes = ["--random", "--dim", f"batch=1,length={ask()}", "--runs", 200, *threads]
        timers: dict[str, Timer] = {
            "marline": lambda: [median_ms(ask, 200)],
            "other": lambda: [marline_json("bench", folder / "graph.json", *sizes)["median_ms"]],
        }
        best = take_turns(timers, settings.rounds)
    return [
        Measurement(
            "one short embedding over HTTP, beside in process",
            SECTION,
            {name: statistics.mean(ms) for name, ms in best.items()},
        )
    ]


WORKLOADS: dict[str, Callable[[Path, Settings], list[Measurement]]] = {
    "batching": batching,
    "speculation": speculation,
    "request": request,
}


def measure(name: str, folder: Path, settings: Settings) -> list[Measurement]:
    return WORKLOADS[name](folder, settings)
