"""Writes settings.json: files laid over the tiny checkpoints of answers.json, and what the Python libraries make of them.

python tests/suite/pretrained/settings.py     (needs torch, transformers and sentence-transformers)
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from answers import PROMPT, Json, numbers, weight
from safetensors.torch import save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())
GREEDY = ANSWERS["llama3"]["greedy"]
TEXTS = ["A b [SEP] c", "d", "e f g h i j k l m n o p q r s t u v w x y z"]


@contextmanager
def laid_out(case: Json) -> Iterator[str]:
    """A file is text, JSON, the shapes of its tensors, or None to remove it."""
    entry = ANSWERS[case["model"]]
    own = {"tokenizer.json": ANSWERS[entry["tokenizer"]], "model.safetensors": entry["tensors"]}
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in (entry["files"] | own | case["files"]).items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            if name.endswith(".safetensors"):
                save_file({tensor: weight(tensor, shape) for tensor, shape in contents.items()}, path)
            elif contents is not None:
                path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
        yield folder


def generate(folder: str, text: str, count: int) -> tuple[Any, Any]:
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    ids = torch.tensor([tokenizer.encode(text)])
    output = model.generate(
        ids, max_new_tokens=count, tokenizer=tokenizer, return_dict_in_generate=True, output_scores=True
    )
    return output, model.generation_config


def continuation(folder: str, case: Json) -> list[int]:
    output, settings = generate(folder, case["text"], 12)
    ends = settings.eos_token_id if isinstance(settings.eos_token_id, list) else [settings.eos_token_id]
    return [token for token in output.sequences[0, -len(output.scores) :].tolist() if token not in ends]


def greedy_cases() -> Iterator[Json]:
    def case(settings: Json, text: str = PROMPT, model: str = "llama3") -> Json:
        return {"model": model, "text": text, "files": {"generation_config.json": {"eos_token_id": 257} | settings}}

    yield case({"sequence_bias": [[[GREEDY[1], 9], 50.0], [[GREEDY[5]], -3.0]]})
    yield case({"encoder_repetition_penalty": 3.0})
    yield case({"repetition_penalty": 1.5, "encoder_repetition_penalty": 4.0})
    yield case({"no_repeat_ngram_size": 2, "sequence_bias": [[[7], 50.0]]})
    yield case({"encoder_no_repeat_ngram_size": 2, "sequence_bias": [[[81], 50.0], [[81, 68], 99.0], [[81, 77], 75.0]]})
    yield case({"bad_words_ids": [GREEDY[2:4], [257]]})
    yield case({"min_new_tokens": 5, "sequence_bias": [[[257], 50.0]]})
    yield case({"min_length": 27, "sequence_bias": [[[257], 50.0]]})
    yield case({"forced_bos_token_id": 5, "forced_eos_token_id": 7})
    yield case({"forced_bos_token_id": 5, "begin_suppress_tokens": [9], "sequence_bias": [[[9], 50.0]]}, "")
    yield case({"exponential_decay_length_penalty": [3, 1.6]})
    yield case({"suppress_tokens": [GREEDY[2]], "begin_suppress_tokens": [GREEDY[0]]})
    yield case({"guidance_scale": 2.5})
    yield case({"stop_strings": ["&&"], "sequence_bias": [[[GREEDY[1], 5], 50.0], [[5, 5], 50.0]]})
    yield case({"top_p": 0.1, "typical_p": 0.2, "min_p": 0.5, "pad_token_id": -1, "bos_token_id": -1})
    config = ANSWERS["llama3"]["files"]["config.json"] | {"eos_token_id": GREEDY[3], "suppress_tokens": [GREEDY[1]]}
    yield {"model": "llama3", "text": PROMPT, "files": {"config.json": config}}
    yield {
        "model": "llama3",
        "text": PROMPT,
        "files": {"config.json": config, "generation_config.json": {"eos_token_id": 257}},
    }
    for model, table in [("llama", "model.embed_tokens.weight"), ("gpt2", "transformer.wte.weight")]:
        both = ANSWERS[model]["tensors"] | {"lm_head.weight": [259, 32]}
        yield {"model": model, "text": PROMPT, "files": {"model.safetensors": both}}
        yield {
            "model": model,
            "text": PROMPT,
            "files": {"model.safetensors": {k: v for k, v in both.items() if k != table}},
        }


def probabilities(folder: str, case: Json) -> dict[int, float]:
    chances = generate(folder, case["text"], 1)[0].scores[0][0].softmax(0)
    return {token: chance for token, chance in enumerate(numbers(chances)) if chance > 0}


def sampling_cases() -> Iterator[Json]:
    cuts: list[Json] = [
        {"temperature": 9.0},
        {"top_h": 0.2},
        {"top_k": 0, "min_p": 0.3},
        {"top_k": 20, "typical_p": 0.4},
        {"epsilon_cutoff": 0.03},
        {"eta_cutoff": 0.3},
        {"temperature": 1.5, "top_h": 0.7, "top_k": 20, "top_p": 0.9, "typical_p": 0.7, "epsilon_cutoff": 0.06},
    ]
    for cut in cuts:
        yield {"model": "llama3", "text": "a", "files": {"generation_config.json": {"do_sample": True} | cut}}


def prompt_tokens(folder: str, case: Json) -> list[int]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    if tokenizer.chat_template is None:
        return list(tokenizer.encode(case["text"]))
    return list(
        tokenizer.apply_chat_template([{"role": "user", "content": case["text"]}], add_generation_prompt=True)[
            "input_ids"
        ]
    )


def prompt_cases() -> Iterator[Json]:
    def case(text: str, config: Json, files: Json | None = None) -> Json:
        settings = {"tokenizer_class": "PreTrainedTokenizerFast"} | config
        return {"model": "llama", "text": text, "files": {"tokenizer_config.json": settings} | (files or {})}

    for template in [
        "{{ messages | tojson }}{{ messages[0].content | tojson(true) }}",
        "{{ {'b': [1, 2.0, 0.00001, 1e16], 'a': {}, 3: none, 'c': [true, []]} | tojson(indent=2) }}",
        "{{ {'b': 1, 'a': (1, 2)} | tojson(sort_keys=true, separators=(',', ':'), indent=none) }}",
        "{{ tools is iterable }}{{ 'a' is iterable }}{{ 'a' is sequence }}{{ tools is none }}{{ 1 is iterable }}",
        "{{ sep_token }}{{ image_token }}{{ boi_token }}{{ eos_token }}",
        "{%generation%}a{%-\n endgeneration\t-%} b endgeneration {{ '{% generation %}' }}{# ' #}{% raw %}{% generation %}{% endraw %}",
    ]:
        tokens = {"sep_token": "</s>", "image_token": "<image>", "extra_special_tokens": {"boi_token": "<turn>"}}
        yield case("it's <b> & é😀\n\x01\x7f", {"chat_template": template} | tokens)

    listed = {"259": {"content": "<x>", "special": True, "rstrip": True}, "260": {"content": "yy"}}
    older = {"special_tokens_map.json": {"eos_token": {"content": "<end>"}}}
    yield case("a<x>  yy<z>", {"added_tokens_decoder": listed, "additional_special_tokens": ["<z>"]})
    yield case("a", {"chat_template": "{{ eos_token }}", "eos_token": "</s>"}, older)
    yield case("a", {"chat_template": "{{ eos_token }}", "eos_token": "</s>", "added_tokens_decoder": listed}, older)
    yield case("a</s>", {"split_special_tokens": True})

    words = {
        "tokenizer.json": None,
        "vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nA\n##b\né\ne\n",
        "added_tokens.json": {"zz": 10},
    }
    for config in [{}, {"do_lower_case": False}, {"strip_accents": False}]:
        yield case("Ab é [SEP] zz q", {"tokenizer_class": "BertTokenizer"} | config, words)
    vocabulary = {piece: index for index, piece in enumerate(["a", "b", "Ġ", "1", "ab", "Ġab", "11", "<|endoftext|>"])}
    pairs = {"tokenizer.json": None, "vocab.json": vocabulary, "merges.txt": "#version: 0.2\na b\nĠ ab\n1 1\n"}
    for config in [
        {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True, "add_bos_token": True},
        {"tokenizer_class": "Qwen2Tokenizer"},
    ]:
        yield case("ab ab11<|endoftext|>b", config, pairs)

    spaces = [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]
    vocabulary = {piece: index for index, piece in enumerate(["<unk>", "<s>", "</s>", "▁", "a", "▁a"])}
    model = {"type": "BPE", "vocab": vocabulary, "merges": ["▁ a"], "byte_fallback": True}
    pieces = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": spaces},
        "model": model,
    }
    for config in [{"legacy": False}, {"legacy": True}, {"add_prefix_space": False}]:
        yield case("a</s>a a", {"tokenizer_class": "LlamaTokenizer"} | config, {"tokenizer.json": pieces})


def modules(*names: str) -> list[Json]:
    paths = ["" if name == "Transformer" else f"{index}_{name}" for index, name in enumerate(names)]
    return [
        {"idx": index, "name": str(index), "path": paths[index], "type": f"sentence_transformers.models.{name}"}
        for index, name in enumerate(names)
    ]


def embeddings(folder: str, case: Json) -> list[float]:
    return numbers(SentenceTransformer(folder).encode(case["texts"], convert_to_tensor=True))


def sentence_cases() -> Iterator[Json]:
    def case(files: Json, config: Json | None = None, pooling: str = "mean") -> Json:
        usual = {
            "modules.json": modules("Transformer", "Pooling"),
            "1_Pooling/config.json": {"embedding_dimension": 32, "pooling_mode": pooling},
            "tokenizer_config.json": {"tokenizer_class": "BertTokenizer", "mask_token": "[UNK]"} | (config or {}),
        }
        return {"model": "bert", "texts": TEXTS, "files": usual | files}

    yield case({}, {"model_max_length": 8})
    yield case({}, {"model_max_length": 8, "truncation_side": "left", "do_lower_case": False})
    yield case({"tokenizer_config.json": '{"model_max_length": Infinity, "mask_token": "[UNK]"}'})
    yield case(
        {"sentence_bert_config.json": {"max_seq_length": 12, "do_lower_case": True}},
        {"model_max_length": 8, "do_lower_case": False},
    )
    for pooling in ["mean_sqrt_len_tokens", "weightedmean", "lasttoken"]:
        yield case({}, pooling=pooling)
    pooled = {
        "modality_config": {"text": {"method": "forward", "method_output_name": "pooler_output"}},
        "module_output_name": "sentence_embedding",
    }
    yield case({"modules.json": modules("Transformer"), "sentence_bert_config.json": pooled})
    yield case({
        "modules.json": modules("Transformer", "Pooling", "Dense", "Dense", "Normalize"),
        "2_Dense/config.json": {"in_features": 32, "out_features": 8},
        "2_Dense/model.safetensors": {"linear.weight": [8, 32], "linear.bias": [8]},
        "3_Dense/config.json": {"in_features": 8, "out_features": 6, "bias": False, "use_residual": True, "activation_function": "torch.nn.modules.linear.Identity"},
        "3_Dense/model.safetensors": {"linear.weight": [6, 8], "residual.weight": [6, 8]},
        "config_sentence_transformers.json": {"truncate_dim": 4},
    })  # fmt: skip


def scores(folder: str, case: Json) -> list[float]:
    pairs = [(case["texts"][0], text) for text in case["texts"]]
    return numbers(CrossEncoder(folder).predict(pairs, activation_fn=torch.nn.Identity(), convert_to_tensor=True))


def cross_encoder_cases() -> Iterator[Json]:
    config = {"tokenizer_class": "BertTokenizer", "mask_token": "[UNK]", "model_max_length": 12}
    saved = {
        "modules.json": modules("Transformer"),
        "sentence_bert_config.json": {"transformer_task": "sequence-classification"},
        "config_sentence_transformers.json": {
            "model_type": "CrossEncoder",
            "prompts": {"q": "q "},
            "default_prompt_name": "q",
        },
    }
    for files in [{}, saved]:
        yield {"model": "cross-encoder", "texts": TEXTS, "files": {"tokenizer_config.json": config} | files}


GROUPS: dict[str, tuple[Iterator[Json], Callable[[str, Json], object]]] = {
    "greedy": (greedy_cases(), continuation),
    "sampling": (sampling_cases(), probabilities),
    "prompts": (prompt_cases(), prompt_tokens),
    "sentences": (sentence_cases(), embeddings),
    "cross-encoders": (cross_encoder_cases(), scores),
}


def line(case: Json, answer: Callable[[str, Json], object]) -> str:
    with laid_out(case) as folder:
        return json.dumps(case | {"answer": answer(folder, case)}, separators=(",", ":"))


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    groups = [
        f'"{name}": [\n' + ",\n".join(line(case, answer) for case in cases) + "\n]"
        for name, (cases, answer) in GROUPS.items()
    ]
    Path(__file__).with_name("settings.json").write_text("{\n" + ",\n".join(groups) + "\n}\n")
