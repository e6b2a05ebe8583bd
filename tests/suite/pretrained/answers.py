"""Writes answers.json: tiny checkpoints of every architecture, and what Transformers computes with them.

    python tests/suite/pretrained/answers.py     (needs torch, transformers and pillow)

Weights are not stored. `weight` below and its twin in fixture.rs make them from their names.
"""

import copy
import json
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

Json = dict[str, Any]
PROMPT = "A rope of three strands"
TEXTS = ["A b c", "d", "e f g h i j k l m n o p q r s t u v w x y z"]
LLAMA: Json = {
    "vocab_size": 259, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "max_position_embeddings": 640, "bos_token_id": 256, "eos_token_id": 257,
}  # fmt: skip
LLAMA3: Json = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
}
GPT2: Json = {
    "vocab_size": 259,
    "n_embd": 32,
    "n_layer": 2,
    "n_head": 4,
    "n_positions": 48,
    "bos_token_id": 256,
    "eos_token_id": 257,
}
ENCODER: Json = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
BERT: Json = dict(ENCODER, vocab_size=30, max_position_embeddings=16)
RESNET: Json = {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [2, 2], "num_labels": 5}
YARN: Json = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 16}
SHARPENED: Json = dict(YARN, mscale=1.0, mscale_all_dim=0.7)
LONG: Json = {"rope_type": "longrope", "partial_rotary_factor": 0.5, "short_factor": [1, 1.5], "long_factor": [2, 5]}
PADDED: Json = dict(LLAMA, pad_token_id=258)
SLIDING: Json = dict(PADDED, sliding_window=7, layer_types=["sliding_attention", "full_attention"], head_dim=16)
SCALED: Json = dict(PADDED, embedding_multiplier=3, residual_multiplier=0.6, attention_multiplier=0.2, logits_scaling=2)
MIXED: Json = {"moe_intermediate_size": 32, "num_experts_per_tok": 2}
DELTA: Json = dict(
    PADDED, layer_types=["linear_attention", "full_attention"], linear_num_key_heads=2, linear_num_value_heads=4,
    linear_key_head_dim=8, linear_value_head_dim=8,
)  # fmt: skip
CONVOLVED: Json = dict(PADDED, layer_types=["conv", "full_attention"])
GEMMA4: Json = dict(SLIDING, head_dim=4, global_head_dim=8, vocab_size_per_layer_input=259, hidden_size_per_layer_input=4)
DECODERS: dict[str, tuple[str, Json]] = {
    "gpt2": ("GPT2LMHeadModel", GPT2),
    "gpt2-rescaled": ("GPT2LMHeadModel", dict(GPT2, scale_attn_weights=False, n_inner=24, tie_word_embeddings=False)),
    "llama": ("LlamaForCausalLM", dict(LLAMA, tie_word_embeddings=True)),
    "llama-linear": ("LlamaForCausalLM", dict(LLAMA, attention_bias=True, mlp_bias=True, rope_parameters={"rope_type": "linear", "rope_theta": 100.0, "factor": 4.0})),
    "llama3": ("LlamaForCausalLM", dict(LLAMA, rope_parameters=dict(LLAMA3, original_max_position_embeddings=64))),
    "mistral": ("MistralForCausalLM", dict(LLAMA, sliding_window=7)),
    "qwen2": ("Qwen2ForCausalLM", dict(LLAMA, use_sliding_window=True, sliding_window=5, max_window_layers=1)),
    "qwen3": ("Qwen3ForCausalLM", dict(LLAMA, head_dim=16)),
    "llama-yarn": ("LlamaForCausalLM", dict(LLAMA, rope_parameters=YARN)),
    "smollm3": ("SmolLM3ForCausalLM", dict(PADDED, no_rope_layer_interval=2)),
    "ministral3": ("Ministral3ForCausalLM", dict(PADDED, head_dim=8, rope_parameters=dict(SHARPENED, llama_4_scaling_beta=0.3))),
    "gemma2": ("Gemma2ForCausalLM", dict(SLIDING, attn_logit_softcapping=2.0, final_logit_softcapping=4.0, query_pre_attn_scalar=10)),
    "gemma3": ("Gemma3ForCausalLM", SLIDING),
    "gemma4": ("Gemma4ForCausalLM", dict(GEMMA4, num_hidden_layers=4, layer_types=SLIDING["layer_types"] * 2, num_kv_shared_layers=2, use_double_wide_mlp=True)),
    "gemma4-experts": ("Gemma4ForCausalLM", dict(GEMMA4, enable_moe_block=True, num_experts=3, top_k_experts=2, moe_intermediate_size=8, attention_k_eq_v=True, num_global_key_value_heads=1)),
    "phi3": ("Phi3ForCausalLM", dict(PADDED, rope_parameters=LONG, original_max_position_embeddings=28)),
    "olmo2": ("Olmo2ForCausalLM", PADDED),
    "olmo3": ("Olmo3ForCausalLM", SLIDING),
    "olmo-hybrid": ("OlmoHybridForCausalLM", DELTA),
    "granite": ("GraniteForCausalLM", SCALED),
    "granite-experts": ("GraniteMoeForCausalLM", dict(SCALED, num_local_experts=3)),
    "granite-hybrid": ("GraniteMoeHybridForCausalLM", dict(SCALED, layer_types=["mamba", "attention"], num_local_experts=3, shared_intermediate_size=8, mamba_n_heads=4, mamba_d_state=8)),
    "mixtral": ("MixtralForCausalLM", dict(LLAMA, num_local_experts=3)),
    "qwen3-experts": ("Qwen3MoeForCausalLM", dict(LLAMA, **MIXED, num_experts=3, mlp_only_layers=[0])),
    "gpt-oss": ("GptOssForCausalLM", dict(SLIDING, num_local_experts=3, num_experts_per_tok=2, swiglu_limit=1.5)),
    "deepseek": ("DeepseekV3ForCausalLM", dict(LLAMA, **MIXED, num_key_value_heads=4, n_routed_experts=4, n_group=2, topk_group=1, first_k_dense_replace=1, kv_lora_rank=12, q_lora_rank=16, qk_rope_head_dim=4, qk_nope_head_dim=6, v_head_dim=5, rope_parameters=SHARPENED)),
    "lfm2": ("Lfm2ForCausalLM", dict(CONVOLVED, block_multiple_of=8)),
    "lfm2-experts": ("Lfm2MoeForCausalLM", dict(CONVOLVED, **MIXED, num_experts=3, num_dense_layers=1)),
    "qwen3.5": ("Qwen3_5ForCausalLM", dict(DELTA, head_dim=16)),
    "qwen3.5-experts": ("Qwen3_5MoeForCausalLM", dict({key: value for key, value in DELTA.items() if key != "intermediate_size"}, **MIXED, head_dim=16, num_experts=3, shared_expert_intermediate_size=32)),
    "nemotron": ("NemotronHForCausalLM", dict(PADDED, **MIXED, num_hidden_layers=4, head_dim=8, mamba_num_heads=4, mamba_head_dim=8, ssm_state_size=8, n_groups=2, n_routed_experts=3, moe_shared_expert_intermediate_size=8, moe_latent_size=16)),
}  # fmt: skip
CLASSIFIERS: dict[str, tuple[str, Json, str, Json]] = {
    "resnet": ("ResNetForImageClassification", RESNET, "ConvNext", {"size": {"shortest_edge": 20}, "crop_pct": 0.8}),
    "resnet-early": ("ResNetForImageClassification", dict(RESNET, downsample_in_bottleneck=True), "ConvNext", {"size": {"shortest_edge": 40}}),
    "resnet-basic": ("ResNetForImageClassification", dict(RESNET, layer_type="basic", downsample_in_first_stage=True), "ConvNext", {"size": {"shortest_edge": 20}, "resample": 1}),
    "vit": ("ViTForImageClassification", dict(ENCODER, image_size=16, patch_size=4, num_labels=5), "ViT", {"size": {"height": 16, "width": 16}}),
}  # fmt: skip


def noise(name: str, count: int) -> Iterator[int]:
    state = 0
    for byte in name.encode():
        state = (state * 31 + byte) % 2**64
    for _ in range(count):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        yield state >> 56


def weight(name: str, shape: list[int]) -> torch.Tensor:
    """Exact in f16 and bf16. Scales and variances are near one, the rest near zero."""
    near_one = len(shape) == 1 and name.endswith(("weight", "running_var"))
    values = [(byte // 2 + 64) / 128 if near_one else (byte - 128) / 256 for byte in noise(name, math.prod(shape))]
    return torch.tensor(values).reshape(shape)


def checkpoint(architecture: str, settings: Json) -> tuple[Any, Json]:
    kind = getattr(transformers, architecture)
    with tempfile.TemporaryDirectory() as folder:
        kind(kind.config_class(**copy.deepcopy(settings))).save_pretrained(folder)
        path = Path(folder, "model.safetensors")
        shapes = {name: list(saved.shape) for name, saved in load_file(path).items() if saved.is_floating_point()}
        save_file({name: weight(name, shape) for name, shape in shapes.items()}, path)
        config = json.loads(Path(folder, "config.json").read_text())
        return kind.from_pretrained(folder, attn_implementation="eager").eval(), {"files": {"config.json": config}, "tensors": shapes}


def byte_tokenizer() -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<turn>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 256)])
    return tokenizer


def letter_tokenizer() -> Any:
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *"abcdefghijklmnopqrstuvwxyz"]
    tokenizer = Tokenizer(models.WordPiece({word: index for index, word in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_truncation(16)
    return tokenizer


def numbers(tensor: torch.Tensor) -> list[float]:
    return [float(f"{value:.7g}") for value in tensor.flatten().tolist()]


def entries() -> Iterator[tuple[str, Json]]:
    for name, (architecture, settings) in DECODERS.items():
        model, entry = checkpoint(architecture, settings)
        prompt = byte_tokenizer().encode(PROMPT).ids
        tokens = list(prompt)
        for _ in range(12):
            tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
        logits = numbers(model(torch.tensor([prompt])).logits.flatten()[::199])
        yield (
            name,
            dict(entry, tokenizer="bytes", text=PROMPT, prompt=prompt, logits=logits, greedy=tokens[len(prompt) :]),
        )

    model, entry = checkpoint("BertModel", BERT)
    states = [model(torch.tensor([letter_tokenizer().encode(text).ids])).last_hidden_state[0] for text in TEXTS]
    pooled = {"mean": [s.mean(0) for s in states], "cls": [s[0] for s in states], "max": [s.amax(0) for s in states]}
    yield (
        "bert",
        dict(
            entry, tokenizer="letters", texts=TEXTS, **{how: numbers(torch.stack(rows)) for how, rows in pooled.items()}
        ),
    )

    model, entry = checkpoint("BertForSequenceClassification", dict(BERT, num_labels=1))
    pairs = [letter_tokenizer().encode(TEXTS[0], text) for text in TEXTS]
    scores = [model(torch.tensor([pair.ids]), token_type_ids=torch.tensor([pair.type_ids])).logits for pair in pairs]
    yield "cross-encoder", dict(entry, tokenizer="letters", texts=TEXTS, scores=numbers(torch.stack(scores)))

    image = Image.fromarray(np.array(list(noise("image", 31 * 45 * 3)), "u1").reshape(31, 45, 3))
    for name, (architecture, settings, family, preprocessing) in CLASSIFIERS.items():
        model, entry = checkpoint(architecture, settings)
        processor = getattr(transformers, f"{family}ImageProcessorPil")(**preprocessing)
        entry["files"]["preprocessor_config.json"] = json.loads(processor.to_json_string())
        logits = model(**processor(image, return_tensors="pt")).logits
        yield name, dict(entry, log_probabilities=numbers(logits.log_softmax(-1)))

    yield "bytes", json.loads(byte_tokenizer().to_str())
    yield "letters", json.loads(letter_tokenizer().to_str())


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    lines = [f"{json.dumps(name)}: {json.dumps(entry, separators=(',', ':'))}" for name, entry in entries()]
    Path(__file__).with_name("answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
