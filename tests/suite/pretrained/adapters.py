"""Writes adapters.json: adapters for some of the tiny checkpoints, and what PEFT computes with them.

    python tests/suite/pretrained/adapters.py     (needs torch, transformers, peft and pillow)

As for the checkpoints, an adapter's tensors are made from their names.
"""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import peft
import torch
import transformers
from answers import Json, numbers, weight
from safetensors.torch import load_file, save_file

HERE = Path(__file__).parent
CHECKPOINTS = json.loads((HERE / "answers.json").read_text()) | json.loads((HERE / "tasks.json").read_text())
IDS = [2, 5, 17, 5, 29, 3]
WRITING: Json = {"task_type": "CAUSAL_LM", "r": 2, "lora_alpha": 1}
PATTERNS: Json = {"rank_pattern": {"v_proj": 3}, "alpha_pattern": {r"layers\.1\.mlp\..*": 0.25, "up_proj": 2}}

# The checkpoint, the class that loads it and what that is told, and the adapter's settings.
CASES: dict[str, tuple[str, str, Json, Json]] = {
    "llama": ("llama", "CausalLM", {}, dict(WRITING, target_modules="all-linear", use_rslora=True, **PATTERNS)),
    "gpt2": ("gpt2", "CausalLM", {}, dict(WRITING, target_modules=["c_attn", "c_fc"], fan_in_fan_out=True, bias="all")),
    "tied-factors": ("llama", "CausalLM", {}, dict(WRITING, target_modules=["q_proj", "embed_tokens", "lm_head"])),
    "tied-table": ("gemma2", "CausalLM", {}, dict(WRITING, target_modules=["embed_tokens"])),
    "tied-head": ("llama", "CausalLM", {}, dict(WRITING, target_modules=["o_proj"], modules_to_save=["lm_head", "norm"])),
    "bert": (
        "bert",
        "SequenceClassification",
        {"num_labels": 4},
        {"task_type": "SEQ_CLS", "r": 2, "target_modules": ["query", "value"], "layers_to_transform": [1]},
    ),
    "roberta": (
        "roberta",
        "SequenceClassification",
        {"num_labels": 2, "ignore_mismatched_sizes": True},
        {"task_type": "SEQ_CLS", "r": 2, "lora_alpha": 2, "target_modules": ["key"]},
    ),
}


def entries() -> Iterator[tuple[str, Json]]:
    for name, (checkpoint, head, arguments, settings) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            base, adapter = Path(folder), Path(folder, "adapter")
            (base / "config.json").write_text(json.dumps(CHECKPOINTS[checkpoint]["files"]["config.json"]))
            shapes = CHECKPOINTS[checkpoint]["tensors"]
            save_file({own: weight(own, shape) for own, shape in shapes.items()}, base / "model.safetensors")
            kind = getattr(transformers, f"AutoModelFor{head}")
            fresh, again = (kind.from_pretrained(base, attn_implementation="eager", **arguments) for _ in range(2))

            peft.get_peft_model(fresh, peft.LoraConfig(**settings)).save_pretrained(str(adapter))
            path = adapter / "adapter_model.safetensors"
            shapes = {own: list(saved.shape) for own, saved in load_file(path).items()}
            # Beside the factors of a table or a head, PEFT saves the matrix itself, unchanged.
            shapes = {own: shape for own, shape in shapes.items() if not own.endswith("base_layer.weight")}
            save_file({own: weight(own, shape) for own, shape in shapes.items()}, path)
            config = json.loads((adapter / "adapter_config.json").read_text()) | {"base_model_name_or_path": None}
            logits = peft.PeftModel.from_pretrained(again, adapter).eval()(torch.tensor([IDS])).logits.flatten()
        kept = numbers(logits[:: 53 if head == "CausalLM" else 1])
        yield name, {"checkpoint": checkpoint, "config": config, "tensors": shapes, "logits": kept}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    lines = [f"{json.dumps(name)}: {json.dumps(entry, separators=(',', ':'))}" for name, entry in entries()]
    (HERE / "adapters.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
