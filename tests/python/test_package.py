import ast
import importlib.metadata
import json
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import marline
import op_stubs
import pytest
from manual import ROOT, snippets

COMMAND = Path(sysconfig.get_path("scripts"), "marline")
PACKAGE = Path(marline.__file__).parent


def test_numpy_is_the_only_dependency():
    assert [need.split(">")[0] for need in importlib.metadata.requires("marline")] == ["numpy"]
    assert importlib.metadata.version("marline") == marline.__version__


def test_the_stubs_are_installed_and_current():
    assert (PACKAGE / "py.typed").exists()
    assert (PACKAGE / "_ops.pyi").read_text() == op_stubs.text(), "run tests/python/op_stubs.py"


def test_the_native_stubs_name_what_the_module_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    stubs = {node.name: node for node in ast.parse((PACKAGE / "_native.pyi").read_text()).body if hasattr(node, "name")}
    assert public(stubs) | {"VERSION"} == public(dir(marline._native))
    for name in public(stubs):
        if isinstance(stubs[name], ast.ClassDef):
            classes = [stubs[name], *(stubs[base.id] for base in stubs[name].bases)]
            methods = [node.name for own in classes for node in own.body if hasattr(node, "name")]
            assert public(methods) == public(dir(getattr(marline._native, name))), name


@pytest.mark.parametrize("command", [[COMMAND], [sys.executable, "-m", "marline"]])
def test_the_command_comes_with_it(command, tmp_path):
    def run(*arguments):
        return subprocess.run([*command, *arguments], capture_output=True, text=True, cwd=tmp_path, check=False)

    marline.trace(lambda x: x * 2, "f32[n]").save(tmp_path / "double.json")
    done = run("run", "double.json", "--input", "x=[1, 2]", "--json")
    assert done.returncode == 0
    assert json.dumps([2.0, 4.0]) in json.dumps(json.loads(done.stdout, parse_int=float))
    assert run("run", "absent.json").returncode == 1
    misspelt = run("rnu")
    assert misspelt.returncode == 2
    assert "Usage: marline" in misspelt.stderr


def test_ctrl_c_stops_the_command(checkpoint):
    model = checkpoint("llama", max_position_embeddings=1 << 17)
    with subprocess.Popen(
        [COMMAND, "generate", model, "--prompt", "a", "--max-tokens", "100000", "--ignore-eos"],
        stdout=subprocess.PIPE,
        # A background job inherits it ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        assert process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize(
    "heading",
    [
        "Diagrams",
        "From ONNX Runtime",
        "From PyTorch",
        "Errors",
        pytest.param("Python", marks=pytest.mark.published),
        pytest.param("Published models", marks=pytest.mark.published),
    ],
)
def test_the_manual(heading, tmp_path, monkeypatch):
    if heading == "From PyTorch":
        pytest.importorskip("torch", reason="PyTorch is not installed")
    monkeypatch.chdir(tmp_path)
    marline.trace(lambda x: x.softmax(), "f32[batch, 4]").save("model.onnx")
    Path("talk.mp3").write_bytes((ROOT / "tests/suite/samples/tone.mp3").read_bytes())
    names = {"marline": marline}
    for snippet in snippets("python.md", heading):
        exec(snippet, names)  # noqa: S102
