import pickle

import marline
import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(2, 6)).astype(np.float32)
FLOAT = 1
INT64 = 7


def message(*fields):
    """Protobuf, from pairs of a field's number and a small integer, a string or a message."""
    encoded = b""
    for number, value in fields:
        value = value.encode() if isinstance(value, str) else value
        size = value if isinstance(value, int) else len(value)
        varint = bytes([size] if size < 128 else [size & 127 | 128, size >> 7])
        encoded += (
            bytes([number << 3]) + varint if isinstance(value, int) else bytes([number << 3 | 2]) + varint + value
        )
    return encoded


def port(name, dtype, dims=None):
    sizes = [(1, message((1 if isinstance(dim, int) else 2, dim)) if dim else b"") for dim in dims or []]
    shape = [] if dims is None else [(2, message(*sizes))]
    return message((1, name), (2, message((1, message((1, dtype), *shape)))))


def one_op(op, inputs, output):
    node = message(*((1, name) for name, *_ in inputs), (2, output[0]), (4, op))
    graph = message((1, node), (2, "graph"), *((11, port(*own)) for own in inputs), (12, port(*output)))
    return message((1, 9), (7, graph), (8, message((2, 18))))


@pytest.fixture
def path(tmp_path):
    diagram = marline.trace(lambda x: {"total": x.sum(1), "best": x.argmax(1)}, "f32[batch, 6]")
    diagram.save(tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_ordinary_code_runs(path):
    options = marline.SessionOptions()
    options.intra_op_num_threads = 2
    options.graph_optimization_level = marline.GraphOptimizationLevel.ORT_ENABLE_ALL
    for source in [path, str(path), path.read_bytes()]:
        session = marline.InferenceSession(source, sess_options=options, providers=["CPUExecutionProvider"])
        assert session.get_inputs() == [marline.NodeArg("x", "tensor(float)", ["batch", 6])]
        assert [(own.name, own.type) for own in session.get_outputs()] == [
            ("total", "tensor(float)"),
            ("best", "tensor(int64)"),
        ]
        total, best = session.run(None, {"x": X})
        np.testing.assert_allclose(total, X.sum(1), atol=1e-5)
        again = pickle.loads(pickle.dumps(session))
        assert again.get_session_options().intra_op_num_threads == 2
        np.testing.assert_equal(again.run(["best", "total"], {"x": X.tolist()}), [best, total])


def test_what_is_wrong_is_named(path):
    with pytest.warns(marline.ModelWarning, match="CUDA"):
        session = marline.InferenceSession(path, providers=[("CUDAExecutionProvider", {})])
    for outputs, feed, cause in [
        (["y"], {"x": X}, "no output `y`"),
        (None, {}, "`x` is not given"),
        (None, {"x": X.T}, "x"),
    ]:
        with pytest.raises(ValueError, match=cause):
            session.run(outputs, feed)
    with pytest.raises(marline.Error, match="Frobnicate"):
        marline.InferenceSession(one_op("Frobnicate", [("x", FLOAT, [1])], ("y", FLOAT, [1])))
    with pytest.raises(marline.Error, match="not an ONNX model"):
        marline.InferenceSession(b"no model")


def test_a_model_that_needs_its_inputs_ranks_and_values_is_imported_for_them():
    session = marline.InferenceSession(one_op("ReduceSum", [("x", FLOAT), ("axes", INT64, [None])], ("y", FLOAT)))
    assert [own.shape for own in session.get_inputs()] == [[], [None]]
    for x, axis in [(X, 0), (X, 1), (2 * X, 0), (X[0], 0)]:
        (total,) = session.run(None, {"x": x, "axes": [axis]})
        np.testing.assert_allclose(total, x.sum(axis, keepdims=True), atol=1e-5)


def test_it_answers_as_onnx_runtime_does(path):
    theirs = pytest.importorskip("onnxruntime", reason="ONNX Runtime is not installed")
    options = theirs.SessionOptions()
    options.intra_op_num_threads = 1
    for source in [path, one_op("Relu", [("x", FLOAT, [None, "a + b"])], ("y", FLOAT, [None, "a + b"]))]:
        sessions = [module.InferenceSession(source, options) for module in [marline, theirs]]
        ports = [[(own.name, own.type, own.shape) for own in one.get_inputs() + one.get_outputs()] for one in sessions]
        assert ports[0] == ports[1]
        for got, wanted in zip(*(one.run(None, {"x": X}) for one in sessions), strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-5, strict=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_from_torch():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    nn = torch.nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.features = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.Dropout())
            self.head = nn.Linear(8, 4)

        def forward(self, pixels, bias):
            return self.head(self.features(pixels).mean((2, 3))) + bias

    torch.manual_seed(0)
    net = Net()
    net.head.eval()
    pixels, bias = torch.randn(5, 3, 8, 8), torch.randn(4)
    examples = [(pixels[:2], bias), {"bias": bias, "pixels": pixels[:2]}]
    diagrams = [marline.from_torch(net, example, dynamic_axes={"pixels": {0: "batch"}}) for example in examples]
    assert net.training
    assert not net.head.training
    for diagram in diagrams:
        assert list(map(repr, diagram.inputs)) == ["pixels: f32[batch, 3, 8, 8]", "bias: f32[4]"]
        np.testing.assert_allclose(diagram(pixels, bias=bias), net.eval()(pixels, bias).detach().numpy(), atol=1e-5)
