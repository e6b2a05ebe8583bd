//! The meaning of ONNX ops where it differs from that of marline's, on values small enough to work out by hand.

use marline::Tensor;

use crate::onnx_writer::{Graph, assert_close, run, tensor};

/// A tensor written as its type, a space and its flat elements.
pub fn parse(text: &str) -> Tensor {
    let (ty, elements) = text.split_at(text.find("] ").unwrap() + 1);
    tensor(ty, elements)
}

/// Each case is an input `x`, nodes, and the output `y`. It is imported for its shape, and with a symbol for each axis
/// after the first two.
#[track_caller]
fn check(opset: i64, cases: &[[&str; 3]]) {
    for [x, nodes, y] in cases {
        let x = parse(x);
        let dims = x
            .shape()
            .iter()
            .enumerate()
            .map(|(axis, size)| if axis < 2 { size.to_string() } else { format!("n{axis}") });
        let graph = Graph::new(&format!("x: {}[{}]", x.dtype(), dims.collect::<Vec<_>>().join(", ")));
        let model = graph.nodes(nodes).outputs("y").model(opset);
        for imported in [model.import(), model.import_for(&[("x", x.clone())])] {
            let results = imported.and_then(|imported| run(&imported, std::slice::from_ref(&x)));
            assert_close(&results.unwrap_or_else(|cause| panic!("{nodes}: {cause}"))[0], &parse(y), nodes);
        }
    }
}

const ROW: &str = "f32[1, 1, 5] [1, 2, 3, 4, 5]";
const SQUARE: &str = "f32[2, 2] [1, 2, 3, 4]";

#[test]
fn an_op_has_the_meaning_of_its_opset() {
    let zeros = "f32[1, 2, 2] [0, 0, 0, 0]";
    check(11, &[[zeros, "y = Softmax x axis=1", "f32[1, 2, 2] [0.25, 0.25, 0.25, 0.25]"]]);
    check(13, &[[zeros, "y = Softmax x axis=1", "f32[1, 2, 2] [0.5, 0.5, 0.5, 0.5]"]]);
    check(9, &[[SQUARE, "y = Clip x min=2.0 max=3.0", "f32[2, 2] [2, 2, 3, 3]"]]);
    check(11, &[[SQUARE, "y = ReduceSum x axes=[0] keepdims=0", "f32[2] [4, 6]"]]);
    check(13, &[[SQUARE, "y = ReduceSum x noop_with_empty_axes=1", SQUARE]]);
    let channels = "f32[1, 2, 1] [0, 2]";
    check(18, &[[channels, "y = GroupNormalization x [2.0] [1.0] num_groups=1", "f32[1, 2, 1] [-0.99999, 2.99999]"]]);
    check(21, &[[channels, "y = GroupNormalization x [2.0,0.0] [1.0,5.0] num_groups=1", "f32[1, 2, 1] [-0.99999, 5]"]]);
}

#[test]
fn arithmetic() {
    let signed = "i64[3] [-7, 7, -6]";
    check(
        28,
        &[
            [signed, "y = Div x [2,-2,3]", "i64[3] [-3, -3, -2]"],
            [signed, "y = Mod x [2,-2,3] fmod=1", "i64[3] [-1, 1, 0]"],
            [signed, "y = Mod x [2,-2,3]", "i64[3] [1, -1, 0]"],
            [signed, "y = BitShift x [1,64,63] direction=RIGHT", "i64[3] [-4, 0, -1]"],
            [signed, "y = Pow x 3.0", "i64[3] [-343, 343, -216]"],
            ["f32[2] [-1, 0.5]", "y = Acos x", "f32[2] [3.1415927, 1.0471976]"],
            ["f32[2] [-200, 200]", "y = Softplus x", "f32[2] [0, 200]"],
            [SQUARE, "y = Einsum x x equation=ij,kj", "f32[2, 2] [5, 11, 11, 25]"],
            [SQUARE, "y = Einsum x equation=ii->", "f32[] [5]"],
            [SQUARE, "y = Gemm x x [1.0,0.0] transA=1 alpha=2.0 beta=3.0", "f32[2, 2] [23, 28, 31, 40]"],
            [SQUARE, "q = QuantizeLinear x [2.0,0.0125] axis=0; y = Identity q", "u8[2, 2] [0, 1, 240, 255]"],
        ],
    );
}

#[test]
fn orderings_and_indices() {
    check(
        29,
        &[
            ["i8[3] [5, -128, 5]", "v y = TopK x [2] largest=0", "i64[2] [1, 0]"],
            ["i8[3] [5, -128, 5]", "y = ArgMax x select_last_index=1", "i64[1] [2]"],
            [ROW, "y = CumSum x 2 exclusive=1 reverse=1", "f32[1, 1, 5] [14, 12, 9, 5, 0]"],
            [ROW, "y = Slice x [-9] [-9] [2] [-1]", "f32[1, 1, 1] [1]"],
            [ROW, "y = Pad x [0,0,2,0,0,-1] mode=reflect", "f32[1, 1, 6] [3, 2, 1, 2, 3, 4]"],
            ["i64[3] [1, 2, 3]", "y = Pad x [-4,2] 9", "i64[1] [9]"],
            [ROW, "a y = Split x axis=2 num_outputs=2", "f32[1, 1, 2] [4, 5]"],
            [SQUARE, "y = GatherND x [-1,0]", "f32[] [3]"],
            [SQUARE, "y = ScatterND x [1] [5.0,6.0] reduction=mean", "f32[2, 2] [1, 2, 4, 5]"],
            [SQUARE, "i = Reshape [1] [1,1]; u = Cast i to=1; y = ScatterElements x i u", "f32[2, 2] [1, 2, 1, 4]"],
            [SQUARE, "y = Trilu x -1 upper=0", "f32[2, 2] [0, 0, 3, 0]"],
        ],
    );
}

#[test]
fn windows() {
    let filter = |node: &str| format!("w = Reshape [1.0,10.0] [1,1,2]; {node}");
    check(
        22,
        &[
            [ROW, &filter("y = Conv x w auto_pad=SAME_LOWER strides=[2]"), "f32[1, 1, 3] [10, 32, 54]"],
            [ROW, &filter("y = ConvTranspose x w strides=[2] pads=[5,1]"), "f32[1, 1, 4] [30, 4, 40, 5]"],
            [ROW, "y = MaxPool x kernel_shape=[2] strides=[2] ceil_mode=1", "f32[1, 1, 3] [2, 4, 5]"],
            [ROW, "v y = MaxPool x kernel_shape=[2] strides=[2] pads=[1,0]", "i64[1, 1, 3] [0, 2, 4]"],
            [
                ROW,
                "y = AveragePool x kernel_shape=[3] strides=[2] pads=[1,0] ceil_mode=1",
                "f32[1, 1, 3] [1.5, 3, 4.5]",
            ],
            [
                ROW,
                "y = AveragePool x kernel_shape=[3] strides=[2] auto_pad=SAME_UPPER count_include_pad=1",
                "f32[1, 1, 3] [1, 3, 3]",
            ],
            [ROW, "y = Resize x _ [0.5] axes=[2] mode=linear", "f32[1, 1, 2] [1.5, 3.5]"],
            [
                ROW,
                "y = Resize x _ _ [1,1,3] mode=linear coordinate_transformation_mode=align_corners",
                "f32[1, 1, 3] [1, 3, 5]",
            ],
        ],
    );
}

#[test]
fn sequences() {
    // tanh(1) = 0.761594, tanh(2 + tanh(1)) = 0.992046, tanh(2) = 0.964028 and tanh(1 + tanh(2)) = 0.961395.
    let rnn = "w = Reshape [1.0,1.0] [2,1,1]; y = RNN x w w _ [2] direction=bidirectional";
    let gates = |count: usize, op: &str| format!("w = Expand 1.0 [1,{count},1]; all y = {op} x w w");
    let steps = "f32[3, 1, 1] [1, 2, 3]";
    check(
        23,
        &[
            [steps, rnn, "f32[3, 2, 1, 1] [0.761594, 0.961395, 0.992046, 0.964028, 0, 0]"],
            // With s = sigmoid(1): (1 - s) * tanh(1), and s * tanh(s * tanh(1)).
            ["f32[1, 1, 1] [1]", &gates(3, "GRU"), "f32[1, 1, 1] [0.204824]"],
            ["f32[1, 1, 1] [1]", &gates(4, "LSTM"), "f32[1, 1, 1] [0.369606]"],
            [
                "f32[1, 1, 3, 1] [1, 2, 6]",
                "q = Sub x x; y = Attention q x x is_causal=1",
                "f32[1, 1, 3, 1] [1, 1.5, 3]",
            ],
        ],
    );
}
