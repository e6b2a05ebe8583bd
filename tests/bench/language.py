"""Times a language model in marline and llama.cpp, per token: reading a prompt, then decoding after it."""

import json
import statistics
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import gguf
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from binary import BenchError, marline_json
from timing import Measurement, Settings, Timer, elapsed_ms, take_turns

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SECTION = "Language models"
PROMPT_TOKENS = 256
DECODED_TOKENS = 64
# In logits. A wrong model picks tokens that are ten or more below the best.
NEAR_TIE = 1.0
PROSE = (
    "A rope is made of strands, and each strand of yarns that are twisted the other way. Sailors wrap its ends in a"
    " thin tarred cord, so that they do not fray in the wind and the rain. "
)

# marline's flags, and llama.cpp's formats with weights of the same width.
WORKLOADS: dict[str, tuple[list[str], list[str]]] = {
    "smollm2-16bit": (["--quantize", "bf16"], ["BF16", "F16"]),
    "smollm2-q8": (["--quantize", "q8"], ["Q8_0"]),
}


def converted(model: str, storage: str, cache: Path) -> Path:
    """The checkpoint as GGUF, for timing alone: it has no tokenizer, and its rotary rows are not reordered."""
    path = cache / f"{Path(model).name}-{storage}.gguf"
    if path.exists():
        return path
    config = json.loads(Path(hf_hub_download(model, "config.json")).read_text())
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(model, "model.safetensors")).items():
        kind = gguf.GGMLQuantizationType[storage if tensor.ndim == 2 else "F32"]
        stored = gguf.quantize(tensor.float().numpy(), kind)
        writer.add_tensor(str(names.get_name(name, (".weight",))), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return unfinished.rename(path)


def llama_timer(
    path: Path, flash_attention: bool, threads: int, cleanup: ExitStack, texts: int = 1, length: int = PROMPT_TOKENS
) -> Timer:
    # Here, so that the other workloads run where llama.cpp has not been compiled.
    import llama_cpp

    llama_cpp._logger.set_verbose(False)
    llama_cpp.llama_backend_init()
    options = llama_cpp.llama_context_default_params()
    options.n_ctx, options.n_seq_max = texts * (length + PROMPT_TOKENS), texts
    options.flash_attn_type = int(flash_attention)
    options.n_threads = options.n_threads_batch = threads
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    if not model:
        raise BenchError(f"llama.cpp cannot load {path}")
    cleanup.callback(llama_cpp.llama_model_free, model)
    context = llama_cpp.llama_init_from_model(model, options)
    if not context:
        raise BenchError(f"llama.cpp cannot run {path}")
    cleanup.callback(llama_cpp.llama_free, context)

    batch = llama_cpp.llama_batch_init(texts * length, 0, 1)
    cleanup.callback(llama_cpp.llama_batch_free, batch)

    def ms_per_token(first: int, count: int) -> float:
        """Reads so many tokens of each text, from one position on."""
        batch.n_tokens = texts * count
        for row in range(texts * count):
            batch.token[row], batch.pos[row] = 1000 + first + row, first + row % count
            batch.n_seq_id[row], batch.seq_id[row][0] = 1, row // count
            batch.logits[row] = row % count == count - 1

        def decode() -> None:
            if llama_cpp.llama_decode(context, batch):
                raise BenchError("llama.cpp failed to decode")
            llama_cpp.llama_synchronize(context)

        return elapsed_ms(decode) / (texts * count)

    def timer() -> list[float]:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
        prompt = ms_per_token(0, length)
        return [prompt, statistics.mean(ms_per_token(length + step, 1) for step in range(DECODED_TOKENS))]

    ms_per_token(0, 1)
    return timer


@cache
def check_continuation(prompt: tuple[int, ...], tokens: tuple[int, ...]) -> None:
    """Each token has to be nearly as likely as the best one, by Transformers in f32: rounding may break a near tie."""
    net = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)
    logits = net(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
    shortfall = (logits.max(-1).values - logits[range(len(tokens)), tokens]).max().item()
    if shortfall > NEAR_TIE:
        raise BenchError(f"marline chose a token whose logit is {shortfall:.2f} below the best")


@cache
def prompt_text() -> str:
    """Prose, since after a bare pattern the model is so unsure that any rounding moves its logits by more than one."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    return str(tokenizer.decode(tokenizer(PROSE * 8)["input_ids"][:PROMPT_TOKENS]))


def time_marline(flags: list[str], threads: int) -> list[float]:
    text = ["--prompt", prompt_text(), "--max-tokens", DECODED_TOKENS, "--ignore-eos"]
    reply = marline_json("generate", MODEL, *text, "--temperature", 0, "--threads", threads, *flags)
    prompt, tokens = reply["prompt_tokens"], reply["tokens"]
    if (len(prompt), len(tokens)) != (PROMPT_TOKENS, DECODED_TOKENS):
        raise BenchError(f"marline read {len(prompt)} tokens and wrote {len(tokens)}")
    check_continuation(tuple(prompt), tuple(tokens))
    return [1e3 / reply["prefill_tokens_per_s"], 1e3 / reply["decode_tokens_per_s"]]


def measure(name: str, _folder: Path, settings: Settings) -> list[Measurement]:
    """llama.cpp's figure for each phase is its best over the formats, with and without flash attention."""
    flags, storages = WORKLOADS[name]
    timers: dict[str, Timer] = {"marline": partial(time_marline, flags, settings.threads)}
    with ExitStack() as cleanup:
        for storage in storages:
            for flash in (False, True):
                path = converted(MODEL, storage, settings.cache)
                timers[f"{storage} {flash}"] = llama_timer(path, flash, settings.threads, cleanup)
        best = take_turns(timers, settings.rounds)
    ours = best.pop("marline")
    theirs = [min(phase) for phase in zip(*best.values(), strict=True)]
    return [
        Measurement(f"{name}-{phase}", SECTION, {"marline": ours[index], "llama.cpp": theirs[index]})
        for index, phase in enumerate(["prefill", "decode"])
    ]
