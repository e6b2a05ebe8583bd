"""Times a training step of LoRA on SmolLM2-135M in f32, and measures its peak memory: marline beside PyTorch with PEFT.

Both start from one adapter of rank 8 on every linear layer but the head, learn every token of 4 texts of 256, clip the
gradient and update by AdamW. Each runs in a process of its own, whose peak resident memory includes loading the model.
"""

import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from timing import Measurement, Settings, elapsed_ms
from training import STEPS, Command, compare

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORKLOADS = ["train-smollm2-lora"]
RANK = 8
BATCH = 4
LENGTH = 256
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

    for number in range(1, STEPS + 1):
        seconds = elapsed_ms(step) / 1e3
        print(json.dumps({"step": number, "loss": losses[-1], "seconds": seconds}), flush=True)


def measure(name: str, folder: Path, settings: Settings) -> list[Measurement]:
    write_job(folder)
    outputs = (folder / f"tuned-{number}" for number in itertools.count())
    flags = f"--steps {STEPS} --batch-size {BATCH} --max-tokens {LENGTH} --lr {LEARNING_RATE} --validation 0 --json"
    files = ["--adapter", folder / "start", "--data", folder / "data.jsonl", "--threads", settings.threads]
    commands: dict[str, Command] = {
        "PyTorch": lambda: [sys.executable, __file__, folder, settings.threads],
        "marline": lambda: [os.environ["MARLINE"], "finetune", MODEL, *files, *flags.split(), "-o", next(outputs)],
    }
    # Only marline's rate has a schedule, so later losses differ.
    return compare(name, commands, TOLERANCE, settings.rounds, alike=1)


if __name__ == "__main__":
    train_in_pytorch(Path(sys.argv[1]), int(sys.argv[2]))
