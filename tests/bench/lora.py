"""Times a training step of LoRA on SmolLM2-135M in f32, and measures its peak memory: marline beside PyTorch with PEFT.

Both start from one adapter of rank 8 on every linear layer but the head, learn every token of 4 texts of 256, clip the
gradient and update by AdamW. Each runs in a process of its own, whose peak resident memory includes loading the model.
"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from binary import BenchError
from timing import Measurement, Settings, Timer, elapsed_ms, take_turns

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SECTION = "Training"
WORKLOADS = ["smollm2-lora"]
RANK = 8
BATCH = 4
LENGTH = 256
# The first warms up.
STEPS = 4
LEARNING_RATE = 2e-4
# Of the first step's loss, which both compute from the same adapter.
TOLERANCE = 1e-4
PROSE = (
    "A rope is made of strands, and each strand of yarns that are twisted the other way. Sailors wrap its ends in a"
    " thin tarred cord, so that they do not fray in the wind and the rain. "
)


def base_model() -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def write_job(folder: Path) -> None:
    """The first adapter, and texts that are longer than a step reads."""
    torch.manual_seed(0)
    settings = peft.LoraConfig(task_type="CAUSAL_LM", r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
    peft.get_peft_model(base_model(), settings).save_pretrained(str(folder / "start"))
    texts = (f"Rope {index}. {PROSE * (LENGTH // 30)}" for index in range(BATCH))
    (folder / "data.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))


def train_in_pytorch(folder: Path, threads: int) -> None:
    """Prints a line for each step, as `marline finetune --json` does."""
    torch.set_num_threads(threads)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL)
    texts = [json.loads(line)["text"] for line in (folder / "data.jsonl").read_text().splitlines()]
    # marline too reads a text from its start token, if the tokenizer adds none.
    ids = torch.tensor([[tokenizer.bos_token_id, *tokenizer(text)["input_ids"]][: LENGTH + 1] for text in texts])
    model: Any = peft.PeftModel.from_pretrained(base_model(), folder / "start", is_trainable=True).train()
    params = [param for param in model.parameters() if param.requires_grad]
    optimizer = torch.optim.AdamW(params, lr=LEARNING_RATE, weight_decay=0.0, fused=True)
    losses: list[float] = []

    def step() -> None:
        logits = model(ids[:, :-1], use_cache=False).logits
        loss: Any = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
        del logits
        loss.backward()
        torch.nn.utils.clip_grad_norm_(params, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())

    for _ in range(STEPS):
        seconds = elapsed_ms(step) / 1e3
        print(json.dumps({"seconds": seconds, "loss": losses[-1], "tokens": ids[:, :-1].numel()}))


def run(command: list[object]) -> tuple[list[dict[str, Any]], float]:
    """Each step's report, and the process's peak memory in MiB."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen([str(word) for word in command], stdout=out, stderr=errors) as process:
            _, status, usage = os.wait4(process.pid, 0)
        out.seek(0)
        errors.seek(0)
        if status:
            raise BenchError(f"{command[0]} failed: {errors.read().strip()}")
        steps = [json.loads(line) for line in out]
    if [step["tokens"] for step in steps] != [BATCH * LENGTH] * STEPS:
        raise BenchError(f"{command[0]} did not take {STEPS} steps of {BATCH} x {LENGTH} tokens")
    return steps, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def measure(name: str, folder: Path, settings: Settings) -> list[Measurement]:
    # A child starts with its parent's peak memory, so no model is loaded here.
    subprocess.run([sys.executable, __file__, folder], check=True)
    outputs = (folder / f"tuned-{number}" for number in itertools.count())
    first_losses: dict[str, float] = {}

    def marline_command() -> list[object]:
        flags = f"--steps {STEPS} --batch-size {BATCH} --max-length {LENGTH} --lr {LEARNING_RATE} --validation 0 --json"
        files = ["--adapter", folder / "start", "--data", folder / "data.jsonl", "-o", next(outputs)]
        return [os.environ["MARLINE"], "finetune", MODEL, *files, *flags.split(), "--threads", settings.threads]

    def timer(engine: str) -> Timer:
        def time_and_memory() -> list[float]:
            peer: list[object] = [sys.executable, __file__, folder, settings.threads]
            steps, peak = run(marline_command() if engine == "marline" else peer)
            first_losses[engine] = steps[0]["loss"]
            return [1e3 * statistics.median(step["seconds"] for step in steps[1:]), peak]

        return time_and_memory

    best = take_turns({engine: timer(engine) for engine in ["marline", "PyTorch"]}, settings.rounds)
    error = abs(first_losses["marline"] / first_losses["PyTorch"] - 1)
    if not error < TOLERANCE:
        raise BenchError(f"the first step's losses differ: {first_losses}")
    times, peaks = ({engine: figures[phase] for engine, figures in best.items()} for phase in range(2))
    return [Measurement(name, SECTION, times, error), Measurement(name, f"{SECTION}, peak memory in MiB", peaks)]


if __name__ == "__main__":
    if len(sys.argv) == 2:
        write_job(Path(sys.argv[1]))
    else:
        train_in_pytorch(Path(sys.argv[1]), int(sys.argv[2]))
