"""Runs the manual's recipes, in a folder that has the files that they name.

Each shell block runs line by line in Bash. The tables below are all the ways in which that differs from the page.
"""

import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import sys
import urllib.request
import wave
import zlib
from contextlib import contextmanager

import marline
import numpy as np
import pytest
import test_package
import tiny
from manual import ROOT, blocks

# These are downloaded. A block that names none of them runs offline, with an empty cache.
PUBLISHED = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "Xenova/all-MiniLM-L6-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "distilbert/distilgpt2",
    "dslim/bert-base-NER",
    "google-t5/t5-small",
    "google/vit-base-patch16-224",
    "microsoft/resnet-50",
    "openai/whisper-base",
    "sentence-transformers/all-MiniLM-L6-v2",
]

# A folder wins over the Hub's model of that name, so a tiny checkpoint of the same family stands in for each of these.
STAND_INS = {
    "distilbert/distilbert-base-uncased": "distilbert",
    "facebook/bart-large-cnn": "bart",
    "facebook/dinov2-small": "dinov2",
    "google/siglip-base-patch16-224": "siglip",
    "openai/whisper-small": "whisper",
}

REPLACED = {
    "cargo run --release --": "marline",
    # The tutorial's program writes this graph, which has the same inputs.
    "/tmp/digits.json": "models/digits/scored.json",
    # A placeholder. The Rust suite fetches GGUF files from a mock of the Hub.
    "OWNER/NAME-GGUF:Q4_K_M": "model-Q4_K_M.gguf",
    "ffmpeg -i call.webm -f wav -": "cat call.wav",
}

# Added to a subcommand's arguments, unless they have the flag.
ADDED = {
    "chat": "--max-tokens 4",
    "generate": "--max-tokens 4",
    "finetune": "--steps 2",
    "serve": "--port 0",
}

# Lines that start with these install, build, test or measure the project, and are not run here.
OTHER_PROGRAMS = ("cargo ", "maturin ", "pip ", "pytest", "python ", "tests/bench/run")

SHELL = ["bash", "-euo", "pipefail", "-c"]
COMMAND = f"{shlex.quote(sys.executable)} -m marline"
SUBCOMMAND = re.compile(r"(?<![\w/-])marline (\w+)([^|>]*)")
SECONDS = 300


def commands(code):
    """A block's commands that are marline's, as the shell is to get them."""
    found = []
    for line in re.split(r"\n|&&", code.replace("\\\n", " ")):
        line = re.sub(r"\s+# .*", "", line).strip()
        for written, replacement in REPLACED.items():
            line = line.replace(written, replacement)
        if line and not line.startswith(OTHER_PROGRAMS):
            line, count = SUBCOMMAND.subn(with_additions, line)
            assert count == 1, f"is this line marline's or another program's? {line}"
            found.append(line)
    return found


def with_additions(match):
    subcommand, arguments = match.groups()
    added = ADDED.get(subcommand, "")
    if added and added.split()[0] in arguments:
        added = ""
    return f"{COMMAND} {subcommand}{arguments} {added} "


def is_published(block):
    return any(name in block.code for name in PUBLISHED)


def cases(found):
    return [pytest.param(own, id=str(own), marks=[pytest.mark.published] * is_published(own)) for own in found]


def write_picture(path, side=32):
    """A PNG, whatever the name: marline goes by a picture's contents."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = tiny.noise("picture", side * side * 3).reshape(side, -1)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))


def write_tone(path, rate=16000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((8000 * np.sin(np.arange(rate) / 5)).astype("<i2").tobytes())


def gguf_value(value):
    """Its type and bytes."""
    match value:
        case str():
            return 8, struct.pack("<Q", len(value.encode())) + value.encode()
        case int():
            return 4, struct.pack("<I", value)
        case float():
            return 6, struct.pack("<f", value)
        case _:
            kinds, items = zip(*map(gguf_value, value), strict=True)
            return 9, struct.pack("<IQ", kinds[0], len(items)) + b"".join(items)


def write_gguf(path, width=32):
    """A Llama of one layer in f32, with a token for each byte."""
    tokens = [*tiny.answers()["bytes"]["model"]["vocab"], "ab"]
    metadata = {
        "general.architecture": "llama",
        "llama.block_count": 1,
        "llama.context_length": 256,
        "llama.embedding_length": width,
        "llama.feed_forward_length": width,
        "llama.attention.head_count": 2,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [1] * len(tokens),
        "tokenizer.ggml.merges": ["a b"],
        "tokenizer.chat_template": "{% for message in messages %}{{ message.content }}\n{% endfor %}",
    }
    shapes = {"token_embd": (len(tokens), width)}
    for norm in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
        shapes[norm] = (width,)
    for matrix in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        shapes[f"blk.0.{matrix}"] = (width, width)

    header = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(metadata))
    for key, value in metadata.items():
        kind, encoded = gguf_value(value)
        header += gguf_value(key)[1] + struct.pack("<I", kind) + encoded
    data = b""
    for layer, shape in shapes.items():
        name = f"{layer}.weight"
        header += gguf_value(name)[1] + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], 0, len(data))
        data += tiny.weight(name, shape).astype("<f4").tobytes()
    path.write_bytes(header + bytes(-len(header) % 32) + data)


def write_graphs(folder):
    g = marline.Builder()
    sums = g.input("x", "f32[batch, length, 4]") @ g.param("weight", tiny.weight("weight", (4, 64)))
    model = g.finish(y=sums * sums.sigmoid())
    for name in ["model.json", "model.onnx", "trained.json"]:
        model.save(folder / name)
    marline.save_weights(folder / "trained.safetensors", model.weights)
    np.savez(folder / "batch.npz", x=np.ones((2, 3, 4), np.float32))
    [rules] = [block for block in blocks("rust", "docs/rewriting.md") if block.heading == "Rules in files"]
    (folder / "rules.json").write_text(re.search(r'r#"(.*)"#', rules.code, re.DOTALL)[1])


def write_texts(folder):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ahoy."}]
    for name, lines in {
        "chats.jsonl": [{"messages": chat}] * 2,
        "questions.jsonl": ["What is a rope?", "What is a knot?"],
        "reviews.jsonl": [{"text": "It held.", "label": "good"}, {"text": "It frayed.", "label": "bad"}],
    }.items():
        (folder / name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    for name in ["article.txt", "texts.txt"]:
        (folder / name).write_text("A rope is made of strands.\nA strand is made of yarns.\n")


@pytest.fixture(scope="module")
def furniture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("furniture")
    shutil.copytree(ROOT / "models", folder / "models")
    shutil.copy(ROOT / "tests/suite/samples/tone.mp3", folder / "talk.mp3")
    shutil.copy(ROOT / "tests/suite/samples/tone.m4a", folder / "interview.m4a")
    write_tone(folder / "call.wav")
    write_picture(folder / "cat.jpg")
    write_gguf(folder / "model-Q4_K_M.gguf")
    write_graphs(folder)
    write_texts(folder)
    for name, stand_in in STAND_INS.items():
        tiny.write(stand_in, folder / name)
    # The tiny BART comes without a tokenizer.
    (folder / "facebook/bart-large-cnn/tokenizer.json").write_text(json.dumps(tiny.answers()["bytes"]))
    return folder


@pytest.fixture
def folder(block, furniture, tmp_path, monkeypatch):
    """The working directory for a block: a fresh copy of the files."""
    folder = shutil.copytree(furniture, tmp_path / "work")
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MARLINE_API_KEY", raising=False)
    if not is_published(block):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    return folder


def run(command):
    """Its output. A chat is asked one question."""
    done = subprocess.run([*SHELL, command], input=b"Hi\n", capture_output=True, timeout=SECONDS, check=False)
    assert done.returncode == 0, f"{command}\n{done.stderr.decode()}"
    return done.stdout.decode()


@contextmanager
def serving(command):
    """The server's URL, on a free port of the loopback address."""
    assert "--host" not in command
    with subprocess.Popen([*SHELL, f"exec {command}"], stderr=subprocess.PIPE, text=True) as server:
        try:
            log = ""
            while not (listening := re.search(r"listening on (http://127\.0\.0\.1:\d+)", log)):
                line = server.stderr.readline()
                assert line, f"{command}\n{log}"
                log += line
            yield listening[1]
            server.terminate()
            assert server.wait(SECONDS) == 0
        finally:
            server.kill()


def served_models(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{url}/v1/models", timeout=SECONDS) as response:
        return {model["id"] for model in json.load(response)["data"]}


@pytest.mark.parametrize("block", cases(block for block in blocks("sh") if commands(block.code)))
def test_a_shell_recipe_runs(block, folder):
    for command in commands(block.code):
        if serve := re.search(r"marline serve (.*?) --", command):
            with serving(command) as url:
                assert served_models(url) == set(serve[1].split())
        elif target := re.search(r" (?:-o|--output|>) (\S+)", command):
            # It may be there already, as another recipe's input.
            path = folder / target[1]
            if path.exists():
                os.utime(path, (0, 0))
            run(command)
            assert path.stat().st_mtime > 0, f"{command} left {path} as it was"
        else:
            # A tone has no words to write down.
            assert run(command) or "marline transcribe" in command, f"{command} printed nothing"


@pytest.mark.parametrize("block", cases(block for block in blocks("text") if block.code.startswith("$ ")))
def test_a_command_prints_what_the_page_shows(block, folder):
    line, shown = block.code.removeprefix("$ ").split("\n", 1)
    [command] = commands(line)
    assert run(command).rstrip() == shown.rstrip()


@pytest.mark.parametrize("block", cases(blocks("python", "docs/server.md")))
def test_the_client_gets_a_reply_from_the_server(block, folder, monkeypatch, capsys):
    pytest.importorskip("openai", reason="OpenAI's client is not installed")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    [command] = commands(blocks("sh", block.page)[0].code)
    with serving(command) as url:
        code, count = re.subn(r"http://127\.0\.0\.1:8000", url, block.code)
        assert count == 1
        exec(block._replace(code=code).compiled(), {})  # noqa: S102
    assert "rope" in capsys.readouterr().out


@pytest.mark.parametrize("block", cases(blocks("python", "README.md")))
def test_the_readmes_python_embeds(block):
    names = {}
    exec(block.compiled(), names)  # noqa: S102
    assert names["vectors"].shape == (1, 384)


def test_the_json_tensor_file_is_read(tmp_path):
    [block] = blocks("json")
    (tmp_path / "tensors.json").write_text(block.code)
    tensors = marline.load_weights(tmp_path / "tensors.json")
    np.testing.assert_array_equal(tensors["x"], np.float32([[1, 2], [3, 4]]), strict=True)
    np.testing.assert_array_equal(tensors["y"], np.float32([0.5, np.nan, -np.inf]), strict=True)


def test_every_block_has_a_test():
    doctested = re.findall(r'#\[doc = include_str!\("\.\./(.*?)"\)\]', (ROOT / "src/lib.rs").read_text())
    rust_tests = (ROOT / "tests/suite/manual.rs").read_text()
    quoting = re.findall(r'assert_quotes\(\s*include_str!\("\.\./\.\./(.*?)"', rust_tests)
    [parametrized] = test_package.test_the_manual.pytestmark
    headings = [case if isinstance(case, str) else case.values[0] for case in parametrized.args[1]]

    def is_tested(block):
        match block.language:
            case "rust" | "rust,no_run":
                return block.page in doctested
            case "rust,ignore":
                return block.page in quoting
            case "python" if block.page == "docs/python.md":
                return block.heading in headings
            case "python":
                # The last is run by test_ray.py.
                return block.page in ("README.md", "docs/server.md", "docs/ray.md")
            case language:
                return language in ("sh", "json", "text")

    assert [str(block) for block in blocks() if not is_tested(block)] == []
