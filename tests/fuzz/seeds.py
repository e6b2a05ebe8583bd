"""Writes a target's first inputs from the tests' fixtures: `seeds.py TARGET FOLDER`."""

import io
import json
import re
import sys
import wave
from pathlib import Path

SUITE = Path(__file__).parent.parent / "suite"


def fixture(name):
    return json.loads((SUITE / "pretrained" / f"{name}.json").read_text())


MODELS = fixture("answers") | fixture("tasks")


def folder(entry):
    tokenizer = MODELS[entry.get("tokenizer") or "bytes"]
    own = {} if "preprocessor_config.json" in entry["files"] and "tokenizer" not in entry else {"tokenizer.json": tokenizer}
    return own | entry["files"] | {"model.safetensors": entry["tensors"]}


def gguf(entry, kind):
    """As `gguf/writer.rs` converts a checkpoint, but with any kind of vocabulary."""
    config = entry["files"]["config.json"]
    source = (SUITE / "pretrained/gguf/writer.rs").read_text()
    pairs = re.findall(r'\("([\w.]+)", "([\w.]*)"\)', source[source.index("const RENAMED") : source.index("impl File")])
    tensors = {}
    for name, shape in entry["tensors"].items():
        turned = config["model_type"] == "gpt2" and ".c_" in name
        for old, new in pairs:
            name = name.replace(old, new)
        tensors[name] = shape[::-1] if turned else shape
    family = config["model_type"].removesuffix("_text").replace("_", "").replace("deepseekv3", "deepseek2")
    keys = re.findall(r'\("([\w.]+)", either\("(\w+)", "(\w*)"\)', source)
    metadata = {f"{family}.{key}": config.get(first, config.get(second)) for key, first, second in keys}
    metadata |= {f"{family}.{key}": 2 for key in ("attention.sliding_window_pattern", "rope.scaling.factor") if family != "bert"}
    tokens = ["<unk>", "<s>", "</s>", "▁", "A", "r", "o", "p", "e", "ro", "▁A", "<0x0A>"]
    vocabulary = {"model": kind, "pre": "gpt-2", "tokens": tokens, "merges": ["r o"], "token_type": [2, 3, 3] + [1] * 9}
    vocabulary |= {"scores": [-0.5] * len(tokens), "unknown_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    if kind == "t5":
        vocabulary["precompiled_charsmap"] = [0, 4, 0, 0] + [0] * 1024
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    return {"model.gguf": {"metadata": {"general.architecture": family} | metadata, "tensors": tensors}}


def checkpoint():
    pairs = fixture("encoder_decoders")
    yield from (folder(entry) for entry in [*MODELS.values(), *pairs.values()] if "tensors" in entry)
    for entry in pairs["tokenizers"]:
        files = {n: bytes.fromhex(h).decode() if n.endswith(".json") else h for n, h in entry["files"].items()}
        yield pairs["t5"]["files"] | {n: json.loads(text) if n.endswith(".json") else text for n, text in files.items()}
    for case in (case for group in fixture("settings").values() for case in group):
        files = folder(MODELS[case["model"]]) | case["files"]
        yield {name: contents for name, contents in files.items() if contents is not None}
    for case in fixture("adapters").values():
        adapter = {"adapter/adapter_config.json": case["config"], "adapter/adapter_model.safetensors": case["tensors"]}
        yield folder(MODELS[case["checkpoint"]]) | adapter
    names = "llama gpt2 qwen2 qwen3 gemma2 gemma3 gemma4 granite phi3 olmo2 smollm3 lfm2 qwen3.5 deepseek"
    for index, name in enumerate(names.split()):
        yield gguf(MODELS[name], ["llama", "gpt2", "t5", "gemma4"][index % 4])
    yield gguf(MODELS["bert"], "bert")
    for steps in range(4):
        position = {"steps": steps, "batches": steps, "epoch": 1 + steps // 2, "totals": [1, 1], "learning_rate": None}
        yield {"run": {"version": 1, "position": position, "tensors": {"param.head.bias": [1]}}}


def prompt():
    """The templates, grammars and replies of `control.rs` and its neighbours."""
    source = "".join((SUITE / "pretrained" / f"{name}.rs").read_text() for name in ("control", "decoders", "finetuning"))
    constants = re.findall(r'const \w+: &str =\s*("(?:[^"\\]|\\.)*");', source, re.DOTALL)
    templates = [json.loads(re.sub(r"\\\n\s*", "", text), strict=False) for text in constants]
    recorded = [case["files"]["tokenizer_config.json"].get("chat_template") for case in fixture("settings")["prompts"]]
    properties = {"by": {"$ref": "#/$defs/way"}, "hour": {"type": "integer", "minimum": 0, "maximum": 23}}
    trip = {"$defs": {"way": {"enum": ["ferry", "tråin"]}}, "type": "object", "properties": properties, "required": ["by"]}
    asked = [{"role": "user", "content": "Go é<turn>"}]
    called = {"role": "assistant", "content": "", "calls": [{"id": "id7", "name": "book", "arguments": '{"by":"ferry"}'}]}
    messages = [*asked, called, {"answers": "id7", "content": "Done"}]
    tools = [{"name": "book", "description": "Books a trip", "parameters": trip}, {"name": "quit", "parameters": {}}]
    call = '{"name": "quit", "arguments": {}}'
    replies = [f"<think>Hm.</think>Bye. <tool_call>\n{call}\n</tool_call>", f"[TOOL_CALLS][{call}]"]
    for template in filter(None, templates + recorded):
        yield {"template": template, "messages": asked, "reply": "né ab", "stop": ["é a"]}
    for template in templates[:4]:
        for reply, choice in zip([*replies, call.replace("arguments", "parameters")], [None, False, "quit"]):
            yield {"template": template, "messages": messages, "tools": tools, "choice": choice, "reply": reply}
    for grammar, reply in [
        ({"schema": trip}, '{"by": "ferry", "hour": 7}'),
        ({"schema": {"type": "array", "items": {"type": "number"}}}, "[1.5]"),
        ({"regex": "[0-9]{2}/[0-9]{2}"}, "12/34"),
        ({"lark": 'start: "(" start ")" | "x"'}, "((x))"),
    ]:
        yield {"template": "a", "reply": reply} | grammar


def audio():
    for path in sorted(SUITE.glob("samples/tone.*")):
        yield path.read_bytes()
    for width in (1, 2, 3, 4):
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((1 + width % 2, width, 8000, 0, "NONE", ""))
            writer.writeframes(bytes(range(240)))
        yield file.getvalue()


target, corpus = sys.argv[1:]
for number, seed in enumerate({"checkpoint": checkpoint, "prompt": prompt, "audio": audio}[target]()):
    contents = seed if isinstance(seed, bytes) else json.dumps(seed, separators=(",", ":")).encode()
    (Path(corpus) / f"seed-{number}").write_bytes(contents)
