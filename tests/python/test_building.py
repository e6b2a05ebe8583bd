import inspect
import json
import operator

import marline
import numpy as np
import pytest
from manual import ROOT
from marline import _ops, trace

X = np.random.default_rng(0).uniform(0.5, 2, (3, 4, 5)).astype(np.float32)
MASK = X[0] > 1


def next_line():
    return f"{__file__}, line {inspect.currentframe().f_back.f_lineno + 1}"


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_operators_are_numpys(name):
    apply = getattr(operator, name)

    def function(x):
        return [apply(x, 1.5), apply(2, x), apply(X[0], x), apply(x, x[:1])]

    for got, wanted in zip(trace(function, "f32[3, 4, 5]")(X), function(X), strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -abs(x).T,
        lambda x: X[0].T @ x @ X[0].T,
        lambda x: ~(x > 1) | (x < 0.7) & (x > 0.6) ^ (x > 1.5),
        lambda x: x.sum(axis=0),
        lambda x: x.mean((0, -1), keepdims=True),
        lambda x: x.max(),
        lambda x: x.reshape(x.shape[0] * 2, -1).transpose(1, 0),
        lambda x: x.reshape(-1).argmax(0),
        lambda x: x.sum(0) / x.shape[0],
        lambda x: x[1],
        lambda x: x[-1, :, ::-2],
        lambda x: x[..., None, 1:-1],
        lambda x: x[None, x.shape[0] - 1, ..., np.int64(-2)],
        lambda x: x[:, [2, 0], 1:],
        lambda x: x[:, MASK],
        lambda x: x[x > 1],
    ],
)
def test_the_same_code_runs_on_wires_and_arrays(function):
    got = trace(function, "f32[n, 4, 5]")(X)
    assert got.shape == np.shape(function(X))
    np.testing.assert_allclose(got, function(X), rtol=1e-5)


def test_numbers_follow_their_neighbours():
    g = marline.Builder()
    x = g.input("x", "f16[n]")
    assert [wire.dtype for wire in [x * 0.5, x * 1e9, (x > 0).where(x, 0), x.cast(np.int8) + 1]] == [
        "f16",
        "f32",
        "f16",
        "i8",
    ]
    masked = g.finish(y=(x > 0).where(x, -np.inf))
    assert masked([1, -1]).tolist() == [1, -np.inf]


def test_every_op_of_the_pinned_files_can_be_written_as_its_method():
    written = set()
    for file in (ROOT / "tests/version1").glob("*.json"):
        # Saved again, since loading restates the sizes that an older release spelt otherwise.
        loaded = marline.Diagram.from_json(file.read_text())
        main = json.loads(loaded.to_json())["main"]
        g = marline.Builder()
        wires = {port["name"]: g.input(port["name"], port["type"]) for port in main["inputs"]}
        wires |= {port["name"]: g.param(port["name"], port["type"]) for port in main.get("params", [])}
        # Calls and loops have methods and a test of their own, so inputs stand in for the outputs that they give.
        called = {name for op in main["ops"] if op["op"] in _ops.CONTROL for name in op["out"]}
        wires |= {
            port["name"]: g.input(port["name"], port["type"]) for port in main["outputs"] if port["name"] in called
        }
        for op in main["ops"]:
            if op["op"] in _ops.CONTROL or not wires.keys() >= set(op.get("in", [])):
                continue
            operands = [wires[name] for name in op.get("in", [])]
            attributes = {key: value for key, value in op.items() if key in _ops.ATTRIBUTES[op["op"]]}
            owner, *others = operands or [g]
            if op["op"] in _ops.INTERNAL:
                assert not hasattr(owner, op["op"])
                results = g.op(op["op"], *operands, **attributes)
            else:
                results = getattr(owner, _ops.method_name(op["op"]))(*others, **attributes)
            wires |= zip(op["out"], results if isinstance(results, tuple) else [results], strict=True)
            written.add(op["op"])
        sources = {port["name"]: port.get("wire", port["name"]) for port in main["outputs"]}
        built = g.finish({name: wires[wire] for name, wire in sources.items() if wire in wires})
        assert built.outputs == [port for port in loaded.outputs if sources[port.name] in wires], file
    assert written == _ops.ATTRIBUTES.keys() - _ops.CONTROL


def test_definitions_bring_their_weights_to_calls_and_loops():
    scale = trace(lambda x: x * x.builder.param("by", 3.0), "f32[]").define("scale")
    negate = trace(lambda x: -x, "f32[]").define("negate")
    add = trace(lambda total, x: (total + x, total + x), "f32[]", "f32[]").define("add")
    halve = trace(lambda x, go: (x / 2, x > 2), "f32[]", "bool[]").define("halve")
    g = marline.Builder()
    x = g.input("x", "f32[]")
    diagram = g.finish(
        called=g.call(scale, x, scope="first")[0],
        chosen=g.branch(x < 0, scale, negate, x)[0],
        sums=g.scan(add, [x], [[1.0, 2.0]])[1],
        small=g.repeat_while(halve, x, x > 1)[0],
    )
    assert sorted(diagram.weights) == ["by", "first.by"]
    assert [output.tolist() for output in diagram(12)] == [36, -12, [13, 15], 0.75]
    with pytest.raises(marline.Error) as endless:
        diagram.prepare(max_turns=100)(np.inf)
    assert endless.value.kind == "limit"


def test_a_mistake_names_its_line_and_the_builder_goes_on():
    g = marline.Builder()
    x = g.input("x", "f32[n, 64]")
    with pytest.raises(marline.ShapeError, match="cannot contract 64 with 32") as mistake:
        line = next_line()
        x @ g.param("w", "f32[32, 10]")
    assert (mistake.value.op, mistake.value.location) == ("matmul", line)
    assert line in str(mistake.value)
    assert g.finish(y=x.relu()).ops == ["param", "relu"]
    with pytest.raises(marline.Error, match="finished already"):
        x.relu()


def test_a_failure_while_running_names_the_line_that_wrote_the_op():
    g = marline.Builder()
    line = next_line()
    picked = g.input("x", "f32[n]")[g.input("at", "i64[]")]
    with pytest.raises(marline.InputError) as failure:
        g.finish(y=picked)([1, 2], 7)
    assert failure.value.location == line


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x: x.builder.op("rleu", x), "did you mean `relu`"),
        (lambda x: x.softmax(axes=0), "did you mean `axis`"),
        (lambda x: x.softmax(0, 1), "too many arguments"),
        (lambda x: x.softmax(object()), "cannot be a object"),
        (lambda x: x.gather([0], axis=0), "twice"),
        (lambda x: x.cast("f33"), "no dtype f33"),
        (lambda x: x + "a", "no dtype"),
        (lambda x: x[0, 0], "too many"),
        (lambda x: x if x > 0 else -x, "no value"),
        (lambda x: list(x), "iterated"),
        (lambda x: x + marline.Builder().input("x", "f32[n]"), "another builder"),
        (lambda x: x.builder.input("y", "f32[n"), "f32"),
        (lambda x: (x.builder.input("x", "f32[n]"),), "two inputs"),
        (lambda x: x.builder.param("w", 1.0) + x.builder.param("w", 2.0), "two different values"),
    ],
)
def test_mistakes_say_why_and_point_at_python(mistake, cause):
    with pytest.raises(marline.Error, match=cause) as raised:
        trace(mistake, "f32[n]")
    assert raised.value.location.startswith(__file__)
    assert ".rs" not in str(raised.value)
