"""Times marline and llama.cpp on one GGUF file: a few layers of a published model's width, with random blocks."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

from binary import BenchError, marline_json
from language import DECODED_TOKENS, NEAR_TIE, PROMPT_TOKENS, llama_timer
from timing import Measurement, Settings, Timer, take_turns

SECTION = "GGUF files, Q4_K_M"
VOCABULARY = 32_768
Shapes = dict[str, tuple[int, ...]]
# Metadata, and the tensors of the layer with some index.
Architecture = tuple[dict[str, Any], Callable[[int], Shapes]]


def attention(width: int, queries: int, keys: int) -> Shapes:
    shapes: Shapes = {"attn_q": (queries, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    return shapes | {"attn_output": (width, queries)}


def feed_forward(width: int, hidden: int) -> Shapes:
    return {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}


def sizes(depth: int, width: int, hidden: int, heads: int, key_heads: int, head: int) -> dict[str, Any]:
    return {
        "block_count": depth,
        "context_length": 4096,
        "embedding_length": width,
        "feed_forward_length": hidden,
        "attention.head_count": heads,
        "attention.head_count_kv": key_heads,
        "attention.key_length": head,
        "attention.value_length": head,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }


def llama() -> Architecture:
    """As wide as Llama 3.2 1B."""
    layer: Shapes = {"attn_norm": (2048,), "ffn_norm": (2048,)}
    return sizes(6, 2048, 8192, 32, 8, 64), lambda _: layer | attention(2048, 2048, 512) | feed_forward(2048, 8192)


def qwen3moe() -> Architecture:
    """As wide as Qwen3-30B-A3B."""
    experts = {"expert_count": 128, "expert_used_count": 8, "expert_feed_forward_length": 768}
    layer: Shapes = {"attn_norm": (2048,), "ffn_norm": (2048,), "attn_q_norm": (128,), "attn_k_norm": (128,)}
    layer |= {f"{name}_exps": (128, *shape) for name, shape in feed_forward(2048, 768).items()}
    layer |= attention(2048, 4096, 512) | {"ffn_gate_inp": (128, 2048)}
    return sizes(4, 2048, 6144, 32, 4, 128) | experts, lambda _: layer


def qwen35() -> Architecture:
    """As wide as Qwen3.5-2B."""
    state = {"conv_kernel": 4, "state_size": 128, "group_count": 16, "time_step_rank": 16, "inner_size": 2048}
    own: dict[str, Any] = {f"ssm.{key}": value for key, value in state.items()}
    own |= {"full_attention_interval": 4, "rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0]}
    both: Shapes = {"attn_norm": (2048,), "post_attention_norm": (2048,), **feed_forward(2048, 6144)}
    full = attention(2048, 2048, 512) | {"attn_q": (4096, 2048), "attn_q_norm": (256,), "attn_k_norm": (256,)}
    delta: Shapes = {"attn_qkv": (6144, 2048), "attn_gate": (2048, 2048), "ssm_out": (2048, 2048)}
    delta |= {"ssm_alpha": (16, 2048), "ssm_beta": (16, 2048), "ssm_conv1d": (6144, 4), "ssm_norm": (128,)}
    delta |= {"ssm_a": (16,), "ssm_dt.bias": (16,)}
    return sizes(8, 2048, 6144, 8, 2, 256) | own, lambda index: both | (full if index % 4 == 3 else delta)


WORKLOADS: dict[str, Callable[[], Architecture]] = {"llama": llama, "qwen3moe": qwen3moe, "qwen35": qwen35}


def add_tensor(writer: Any, name: str, shape: tuple[int, ...], random: np.random.Generator) -> None:
    """Matrices keep the size of what they are given. As in Q4_K_M, some have six bits."""
    whole_name, deviation = name if name.endswith(("ssm_a", "bias")) else f"{name}.weight", shape[-1] ** -0.5
    if len(shape) == 1:
        writer.add_tensor(whole_name, np.full(shape, -0.1 if name.endswith("ssm_a") else 1, "f4"))
    elif name.endswith(("conv1d", "gate_inp")):
        writer.add_tensor(whole_name, random.normal(0, deviation, shape).astype("f4"))
    else:
        is_wider = name == "token_embd" or name.endswith(("attn_v", "0.ffn_down", "0.ffn_down_exps"))
        kind = gguf.GGMLQuantizationType.Q6_K if is_wider else gguf.GGMLQuantizationType.Q4_K
        blocks = random.integers(0, 256, (math.prod(shape) // 256, gguf.GGML_QUANT_SIZES[kind][1]), "u1")
        if is_wider:
            blocks[:, 192:208], blocks[:, 208:] = 1, np.array([deviation / 18], "f2").view("u1")
        else:
            blocks[:, :4] = (np.array([1, 7.5]) * deviation / 4.6).astype("f2").view("u1")
            blocks[:, 4:12], blocks[:, 12:16] = 1, 0x11
        writer.add_tensor(whole_name, blocks.reshape(*shape[:-1], -1), raw_dtype=kind)


def write(name: str, path: Path) -> None:
    metadata, layer = WORKLOADS[name]()
    writer, random = gguf.GGUFWriter(path, name), np.random.default_rng(0)
    for key, value in metadata.items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}[type(value)]
        add(f"{name}.{key}", value)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*sorted(ByteLevel.alphabet()), "zz", *(f"t{index}" for index in range(VOCABULARY - 257))])
    writer.add_token_merges(["z z"])
    width = metadata["embedding_length"]
    tensors: Shapes = {"token_embd": (VOCABULARY, width), "output_norm": (width,)}
    for index in range(metadata["block_count"]):
        tensors |= {f"blk.{index}.{own}": shape for own, shape in layer(index).items()}
    for own, shape in tensors.items():
        add_tensor(writer, own, shape, random)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def generate(path: Path, threads: int) -> Any:
    """Every letter is a token. The penalty keeps the text varied, and with it the choice of experts."""
    prompt = "".join(np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxy0123456789"), PROMPT_TOKENS))
    text = ["--prompt", prompt, "--max-tokens", DECODED_TOKENS, "--ignore-eos", "--temperature", 0]
    return marline_json("generate", path, *text, "--repetition-penalty", 2, "--threads", threads)


def time_marline(path: Path, threads: int) -> list[float]:
    reply = generate(path, threads)
    return [1e3 / reply["prefill_tokens_per_s"], 1e3 / reply["decode_tokens_per_s"]]


def check_tokens(path: Path, threads: int) -> None:
    """Nine in ten have to be nearly the best unused token by llama.cpp: rounding may send one to another expert."""
    import llama_cpp

    reply = generate(path, threads)
    tokens = reply["prompt_tokens"] + reply["tokens"]
    peer = llama_cpp.Llama(str(path), n_ctx=512, n_threads=threads, logits_all=True, verbose=False)
    peer.eval(tokens)
    shortfalls = [
        np.delete(peer.scores[at - 1], tokens[:at]).max() - peer.scores[at - 1, tokens[at]]
        for at in range(PROMPT_TOKENS, len(tokens))
    ]
    if (shortfall := np.quantile(shortfalls, 0.9)) > NEAR_TIE:
        raise BenchError(f"marline chose tokens whose logits are {shortfall:.2f} below the best")


def measure(name: str, folder: Path, settings: Settings) -> list[Measurement]:
    path = folder / f"{name}.gguf"
    write(name, path)
    check_tokens(path, settings.threads)
    timers: dict[str, Timer] = {"marline": partial(time_marline, path, settings.threads)}
    with ExitStack() as cleanup:
        timers |= {f"{flash}": llama_timer(path, flash, settings.threads, cleanup) for flash in (False, True)}
        best = take_turns(timers, settings.rounds)
    ours = best.pop("marline")
    theirs = [min(phase) for phase in zip(*best.values(), strict=True)]
    return [
        Measurement(f"{name}-{phase}", SECTION, {"marline": ours[index], "llama.cpp": theirs[index]})
        for index, phase in enumerate(["prefill", "decode"])
    ]
