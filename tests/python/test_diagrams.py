import pickle
from xml.etree import ElementTree

import marline
import numpy as np
import pytest
import tiny
from manual import ROOT
from marline import Diagram, Rule, trace

RANDOM = np.random.default_rng(0)
W = RANDOM.normal(size=(64, 32)).astype(np.float32)
X = RANDOM.normal(size=(3, 64)).astype(np.float32)
VECTOR = "f32[n]"


def layer():
    return trace(lambda x: (x @ x.builder.param("w", W)).named("h").relu(), "f32[batch, 64]")


def test_composition_is_discopys():
    double, square = trace(lambda x: 2 * x, VECTOR), trace(lambda x: x * x, VECTOR)
    subtract = trace(lambda a, b: a - b, VECTOR, VECTOR)
    assert (Diagram.copy(VECTOR) >> double @ square >> subtract)([3]).tolist() == [-3]
    assert (Diagram.swap(VECTOR, VECTOR) >> VECTOR @ double >> subtract)([3], [10]).tolist() == [4]
    assert (Diagram.discard(VECTOR) @ (double << square))([0], [3]).tolist() == [18]
    assert (double @ VECTOR >> VECTOR @ square).equivalent(double @ square)
    assert (Diagram.id(VECTOR) >> double).equivalent(double)
    assert not double.equivalent(square)
    with pytest.raises(marline.Error) as mismatch:
        double >> subtract
    assert mismatch.value.location.startswith(__file__)


def test_params_are_shared_by_name_unless_scoped():
    other = layer().with_weights({"w": -W})
    assert list((layer() @ layer()).weights) == ["w"]
    with pytest.raises(marline.InputError, match="two different values"):
        layer() @ other
    first, second = (layer() @ other.scoped("other"))(X, X)
    np.testing.assert_allclose(first - second, X @ W, atol=1e-4)
    with pytest.raises(marline.InputError, match="no param 'v'"):
        layer().with_weights({"v": W})


@pytest.mark.parametrize("file", ["model.json", "model.onnx"])
def test_it_saves_and_loads_with_its_weights(file, tmp_path):
    layer().save(tmp_path / file)
    assert np.array_equal(marline.load(tmp_path / file)(X), layer()(X))


def test_files_that_are_wrong_say_so(tmp_path):
    with pytest.raises(OSError, match="absent.json"):
        marline.load(tmp_path / "absent.json")
    with pytest.raises(marline.Error, match=".json or .onnx"):
        layer().save(tmp_path / "model.safetensors")
    with pytest.raises(marline.InputError, match="lack the param w"):
        Diagram.from_json(layer().to_json())(X)
    assert not list(tmp_path.iterdir())


def test_the_digits_are_classified():
    diagram = marline.load(ROOT / "models/digits/scored.json")
    held_out = marline.load_weights(ROOT / "models/digits/held-out.npz")
    outputs = diagram.run({port.name: held_out[port.name] for port in diagram.inputs})
    assert outputs["accuracy"] > 0.9


def test_gradients():
    loss = layer() >> trace(lambda y: {"loss": y.sum()}, "f32[batch, 32]")
    _, of_x, of_w = loss.grad("loss", ["x", "w"])(X)
    slopes = (X @ W > 0).astype(np.float32)
    np.testing.assert_allclose(of_x, slopes @ W.T, atol=1e-4)
    np.testing.assert_allclose(of_w, X.T @ slopes, atol=1e-4)
    assert np.array_equal(layer().reverse_derivative()(X, np.ones((3, 32), np.float32)), of_x)


def test_vmap_gives_each_example_its_own_gradient():
    loss = trace(lambda x: {"loss": x.builder.einsum("i,ij->", x, x.builder.param("w", W))}, "f32[64]")
    each = loss.grad("loss", "w").vmap()
    assert each.outputs[1].type == "f32[batch, 64, 32]"
    losses, gradients = each(X)
    np.testing.assert_allclose(losses, (X @ W).sum(1), atol=1e-3)
    np.testing.assert_allclose(gradients, np.repeat(X[:, :, None], 32, 2), atol=1e-6)
    table = trace(lambda a, b: a - b, "f32[]", "f32[]").vmap("b", "columns").vmap("a", 2)
    assert table([1, 2], [10, 20, 30]).tolist() == [[-9, -19, -29], [-8, -18, -28]]
    with pytest.raises(marline.Error, match="absent"):
        loss.vmap("absent")


def test_jvp_and_checkpoint():
    square = trace(lambda x: x * x, VECTOR)
    assert square.jvp("x")([1, 3], [1, 0.5])[1].tolist() == [2, 3]
    loss = trace(lambda x: {"loss": x.builder.call(square.define("square"), x)[0].sum()}, VECTOR)
    frugal = loss.checkpoint("square")
    assert '"checkpoint": true' in frugal.to_json()
    assert frugal.grad("loss", "x")([1, 3])[1].tolist() == [2, 6]


def test_inner_wires_params_and_symbols_can_be_reached():
    assert "h" in [wire.name for wire in layer().wires]
    np.testing.assert_allclose(layer().expose("h").select_outputs("h")(X), X @ W, atol=1e-4)
    assert layer().cut("h")(-np.ones((1, 32), np.float32)).sum() == 0
    np.testing.assert_allclose(layer().params_as_inputs("w")(X, w=-W), np.maximum(X @ -W, 0), atol=1e-4)
    assert layer().substitute(batch=3).outputs[0].shape == (3, 32)
    g = marline.Builder()
    assert g.finish(y=g.arange("i64", stop="n")).run({}, sizes={"n": 3})["y"].tolist() == [0, 1, 2]


def test_rewriting(tmp_path):
    assert trace(lambda x: x * x.sigmoid(), VECTOR).rewrite().ops == ["silu"]
    rule = Rule("square", lambda x: x * x * x * x, lambda x: (x * x) ** 2, VECTOR, finite=True)
    diagram = trace(lambda x: x * x * x * x, "f64[a, b]")
    for own in [rule, pickle.loads(pickle.dumps(rule))]:
        assert "pow" in diagram.rewrite(own).ops
    with pytest.raises(marline.Error) as false:
        Rule("false", lambda x: x.abs(), lambda x: x.relu(), VECTOR)
    assert false.value.kind == "rule"
    diagram.save(tmp_path / "no-rules.json")
    with pytest.raises(marline.Error, match="states no `rules`"):
        diagram.rewrite(tmp_path / "no-rules.json")


@pytest.mark.parametrize(("to", "tolerance"), [("bf16", 0.01), ("q8", 0.02), ("q4", 0.2)])
def test_quantizing(to, tolerance):
    narrow = layer().quantize(to)
    assert not np.array_equal(narrow(X), layer()(X))
    tiny.assert_close(narrow(X), layer()(X).ravel(), tolerance)
    assert np.array_equal(pickle.loads(pickle.dumps(narrow))(X), narrow(X))


def test_it_shows_as_its_picture(tmp_path):
    picture = ElementTree.fromstring(layer()._repr_svg_())
    assert picture.tag.endswith("svg")
    assert "relu" in "".join(picture.itertext())
    layer().draw(tmp_path / "layer.dot", direction="down")
    assert "digraph" in (tmp_path / "layer.dot").read_text()
    assert "relu" in str(layer())


def test_a_published_model_is_a_diagram(checkpoint):
    entry = tiny.answers()["llama"]
    logits = Diagram.from_pretrained(checkpoint("llama"))([entry["prompt"]])
    assert logits[0, -1].argmax() == entry["greedy"][0]


def test_gradients_are_by_default_of_the_params_or_else_the_inputs():
    g = marline.Builder()
    scaled = g.finish(y=(g.input("x", "f32[n]") * g.param("w", 2.0)).sum())
    assert [port.name for port in scaled.grad("y").outputs] == ["y", "grad.w"]
    plain = marline.trace(lambda x, count: (x * count).sum(), "f32[n]", "i64[]")
    assert [port.name for port in plain.grad("y").outputs] == ["y", "grad.x"]


def test_names_come_one_by_one_or_in_a_list():
    diagram = marline.trace(lambda x: {"a": (-x).named("minus").exp(), "b": x * 2}, "f32[n]")
    assert diagram.select_outputs(["b", "a"]).outputs == diagram.outputs[::-1]
    assert diagram.select_outputs("b", "a").outputs == diagram.outputs[::-1]
    assert diagram.expose(["minus"]).outputs[-1].name == diagram.cut(["minus"]).inputs[-1].name == "minus"


def test_likely_slips_are_named_at_once():
    with pytest.raises(marline.InputError, match=r"marline\.load"):
        marline.Diagram("model.json")
    with pytest.raises(marline.InputError, match="a dict of inputs"):
        layer().run(np.zeros(3, np.float32))
    with pytest.raises(marline.InputError, match=r"`w` is .* but is given f32\[7\]"):
        layer().with_weights({"w": np.zeros(7, np.float32)})
