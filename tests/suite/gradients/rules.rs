//! Each op's rule, to the second order, and where its definition's would give NaN.

use marline::{Attention, Combine, Conv, DType, Dim, Pool, Tensor, Weights, Window, Wire, keepdims, step};
use serde_json::json;

use super::{assert_two_orders, diagram, numbers, run_both};

/// `check!(["f64[n]", "f64[]"], |a, b| a * b)`
macro_rules! check {
    ($types:expr, |$($x:ident),*| $body:expr) => {
        assert_two_orders(&diagram(&$types, |_, inputs| {
            let &[$($x),*] = inputs else { panic!("one type for each operand") };
            vec![$body]
        }), 1)
    };
}

#[test]
fn functions_of_one_element() {
    let anywhere = "identity neg abs sign floor ceil round relu exp expm1 sin cos tanh erf atan sigmoid silu gelu";
    for (names, shift) in [(anywhere, 0.0), ("log log1p sqrt rsqrt", 1.5)] {
        for name in names.split(' ') {
            check!(["f64[n, 4]"], |x| x.builder().op(name, json!({}), &[x + shift])[0]);
        }
    }
    check!(["f64[n, 4]"], |x| (x * 3.0).gelu_tanh());
}

#[test]
fn functions_of_several_elements_broadcast_and_promote() {
    for name in "add sub mul div pow floor_div mod maximum minimum".split(' ') {
        check!(["f64[n, 1, 2]", "f64[m, 1]"], |a, b| a.builder().op(name, json!({}), &[a + 2.0, b + 2.0])[0]);
    }
    check!(["f64[n]", "i32[m, n]"], |a, b| a * b + a.pow(b * b));
    check!(["bool[n, 1]", "f64[n, m]", "f64[]"], |c, a, b| c.select(a, b));
}

#[test]
fn reductions() {
    for name in "sum prod max min mean norm var std".split(' ') {
        for attributes in [json!({}), json!({"axes": [2, 0]}), json!({"axes": [-2], "keepdims": true})] {
            check!(["f64[n, 2, m]"], |x| x.builder().op(name, attributes.clone(), &[x])[0]);
        }
    }
    check!(["f64[n, m]"], |x| x.std(1, 1) + x.var(1, 2) + x.sum([]).sum(1));
    check!(["f64[n, m]"], |x| x.cumsum(0) + x.cumsum(-1));
    check!(["f64[n, m]"], |x| x.top_k(2, -1)[0]);
}

#[test]
fn structure() {
    check!(["f64[n, m, 2]"], |x| x.transpose([-1, 0, 1]).reshape((-1, 4)).unsqueeze(1).broadcast((2, "n*m//2", 3, 4)));
    check!(["f64[n, 2]", "f64[m]"], |a, b| a.index((.., 0)) * b.index(1..).assume(["n"]));
    check!(["f64[n, m]", "f64[n, 2]"], |a, b| a.builder().concat(&[a, b, a], 1).split_n::<2>(1)[1]);
    check!(["f64[n, m]"], |x| x.pad([[0, 2], [1, 0]], 7).narrow(1, 1, 3));
    for by in [1, 2, -1, -3] {
        check!(["f64[2, t]"], |x| x.builder().concat(
            &[
                x.slice(1, step(.., by)),
                x.slice(1, step(-2.., by)),
                x.slice(1, step(Dim::from(1)..Dim::from(-1), by)),
                x.slice(1, step(9.., by))
            ],
            1
        ));
    }
}

#[test]
fn indexing() {
    check!(["f64[2, n]", "i64[m, 2]"], |x, at| x.gather(at, 1));
    check!(["f64[n, 2]", "i32[t]", "f64[2]"], |x, at, updates| x.scatter_add(at, updates, 0));
    check!(["f64[1, n]", "i64[2, t]"], |x, at| x.take_along_axis(at, 1));
    for combine in [Combine::Replace, Combine::Add, Combine::Mul, Combine::Max, Combine::Min] {
        check!(["f64[2, n]", "i64[2, t]", "f64[t]"], |x, at, updates| x.scatter_along_axis(at, updates, 1, combine));
    }
}

#[test]
fn windows() {
    let window = || Window::new([1, 2, 3]).strides([1, 2, 1]).dilation([1, 1, 2]).padding([[0, 0], [1, 1], [0, 2]]);
    for pool in [Pool::Max, Pool::Min, Pool::Sum, Pool::Mean] {
        check!(["f64[2, m, t]"], |x| x.reduce_window(pool, window()));
        check!(["f64[n]"], |x| x.reduce_window(pool, Window::new([1])));
    }
    check!(["f64[2, m, t]"], |x| x.mean_window_unpadded(window()));
    check!(["f64[2, m, t]"], |x| x.unfold(window()).sin().fold(window(), x.shape()));
}

#[test]
fn products() {
    let lefts = ["f64[m]", "f64[n, m]", "f64[t, n, m]", "f64[2, 1, n, m]"];
    for (left, right) in
        lefts.into_iter().flat_map(|left| ["f64[m]", "f64[m, 2]", "f64[t, m, 2]"].map(|right| (left, right)))
    {
        check!([left, right], |a, b| a.matmul(b));
    }
    check!(["f64[t, n, m]", "f64[2, m]"], |x, w| x.matmul(w.t()));
    let strided = Conv::default().groups(2).strides([2, 1]).dilation([1, 2]).padding([[1, 1], [0, 1]]);
    check!(["f64[n, 4, m, t]", "f64[6, 2, 3, 2]", "f64[6]"], |x, w, bias| x.conv(w, Some(bias), strided.clone()));
    check!(["f64[2, n, t]", "f64[m, n, 2]"], |x, w| x.conv(w, None, Conv::default()));
    check!(["f64[1, 2, 3, 3, t]", "f64[2, 2, 2, 1, 2]"], |x, w| x.conv(w, None, Conv::default()));
}

#[test]
fn layers() {
    check!(["f64[n, m]"], |x| x.softmax(0) + x.log_softmax(-1));
    check!(["f64[2, n, m]", "f64[m]", "f64[m]"], |x, w, b| x.layer_norm(w, b, 1e-3) + x.rms_norm(w, 1e-3));
    check!(["f64[n, 4]", "f64[n, 2]", "f64[2]"], |x, cos, sin| x.rotary(cos, sin));
    let causal = || Attention::default().causal(true);
    for mask in ["f64[n, t]", "bool[2, 1, n, 1]"] {
        check!(["f64[2, 4, n, m]", "f64[2, 2, t, m]", "f64[2, 2, t, 3]", mask], |q, k, v, mask| {
            q.attention(k, v, Some(mask), causal())
        });
    }
    // The first queries see no key.
    check!(["f64[1, m, t, 2]", "f64[1, 2, n, 2]"], |q, k| q.attention(k, k, None, causal().scale(0.7)));
}

/// The gradient of the sum of `f(x)`.
fn slopes(x: &[f32], f: impl for<'g> Fn(Wire<'g>) -> Wire<'g>) -> Vec<f64> {
    let gradient = diagram(&["f32[n]"], |_, x| vec![f(x[0]).sum(..)]).grad("y0", &["x0"]).unwrap();
    numbers(&run_both(&gradient, &[Tensor::vector(x.to_vec())], &Weights::new())[1])
}

#[test]
fn saturated_gates_have_finite_slopes() {
    let far = [f32::NEG_INFINITY, -1e30, -200.0, 200.0, 1e30, f32::INFINITY];
    assert_eq!(slopes(&far, |x| x.sigmoid()), [0.0; 6]);
    for gate in [slopes(&far, |x| x.silu()), slopes(&far, |x| x.gelu()), slopes(&far, |x| x.gelu_tanh())] {
        assert_eq!(gate, [0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
    }
    assert_eq!(slopes(&[f32::NEG_INFINITY, 1e30, 0.0], |x| x.log_softmax(0).index(2)), [0.0, -1.0, 1.0]);
    assert_eq!(slopes(&[f32::NEG_INFINITY, 5.0, 5.0], |x| x.softmax(0).index(2)), [0.0, -0.25, 0.25]);
}

#[test]
fn zeros_and_ties() {
    assert_eq!(slopes(&[0.0, 0.0], |x| x.norm(..) + x.std(.., 0) + x.abs() + x.relu()), [0.0, 0.0]);
    assert_eq!(slopes(&[2.0, 0.0, 3.0], |x| x.prod(..)), [0.0, 6.0, 0.0]);
    assert_eq!(slopes(&[2.0, 0.0, 0.0], |x| x.prod(..)), [0.0; 3]);
    assert_eq!(slopes(&[0.0, -3.0], |x| x.pow(0) + x.pow(2) + x.full_like(0).pow(x * x + 1.0)), [0.0, -6.0]);
    assert_eq!(slopes(&[1.0, 1.0, 0.0], |x| x.max(keepdims(0))), [0.5, 0.5, 0.0]);
    assert_eq!(slopes(&[1.0, 2.0], |x| x.maximum(1.0)), [0.5, 1.0]);
    assert_eq!(slopes(&[0.0, -1.0], |x| x.reduce_window(Pool::Max, Window::new([2]).padding([[1, 0]]))), [2.0, 0.0]);
    assert_eq!(slopes(&[3.0], |x| x * x.stop_gradient() + x.cast(DType::I32)), [3.0]);
}

#[test]
fn a_gradient_has_its_wires_dtype() {
    let mixed = diagram(&["f16[]", "bf16[]", "f64[]"], |_, x| vec![(x[0] * x[0]).relu() * x[1] * x[2]]);
    let inputs = [
        Tensor::scalar(marline::f16::from_f32(3.0)),
        Tensor::scalar(marline::bf16::from_f32(2.0)),
        Tensor::scalar(0.5),
    ];
    let outputs = run_both(&mixed.grad("y0", &["x0", "x1", "x2"]).unwrap(), &inputs, &Weights::new());
    let got: Vec<_> = outputs[1..].iter().map(|output| (output.dtype(), numbers(output)[0])).collect();
    assert_eq!(got, [(DType::F16, 6.0), (DType::BF16, 4.5), (DType::F64, 18.0)]);
}

#[test]
fn a_quantized_product_has_the_slope_of_the_exact_one() {
    let got = slopes(&[0.3, -0.7], |x| {
        let codes = x.builder().constant(Tensor::new([2, 2], vec![10i8, 20, -4, 8]).unwrap());
        x.assume([2]).quantized_matmul(codes, x.builder().full(DType::F16, (2, 1), 0.5))
    });
    assert_eq!(got, [3.0, 14.0]);
}

#[test]
fn so_has_a_product_with_blocks() {
    let got = slopes(&[0.3; 32], |x| {
        let block = [0, 0x38].into_iter().chain(0..32u8).collect();
        let blocks = x.builder().constant(Tensor::new([1, 34], block).unwrap());
        x.builder().op("block_matmul", serde_json::json!({"format": "q8_0"}), &[x.assume([32]), blocks])[0]
    });
    assert_eq!(got, Vec::from_iter((0..32).map(|code| f64::from(code) / 2.0)));
}

#[test]
fn routed_products_and_recurrent_layers() {
    fn numbers<'g>(like: Wire<'g>, values: &[i64]) -> Wire<'g> {
        like.builder().constant(Tensor::vector(values.to_vec()))
    }
    fn through_cells<'g>(op: &str, cells: Wire<'g>, others: &[Wire<'g>]) -> Wire<'g> {
        let operands = [&[cells, numbers(cells, &[0, 1, 0]), numbers(cells, &[1, 1, 0])], others].concat();
        let results = cells.builder().op(op, json!({}), &operands);
        results[1] + results[0].sum(..)
    }
    for input in ["f64[3, 1, 4]", "f64[3, 2, 4]"] {
        check!([input, "f64[3, 5, 4]"], |x, stack| x
            .routed_matmul(stack, numbers(x, &[0, 2, 2, 2, -2, 0]).reshape((3, 2))));
    }
    check!(["f64[2, 2, 4]", "f64[3, 4]", "f64[3, 4]"], |cells, x, filters| through_cells(
        "recurrent_conv",
        cells,
        &[x, filters]
    ));
    check!(["f64[2, 2, 3, 2]", "f64[3, 1, 3]", "f64[3, 2, 2]", "f64[3, 2]"], |cells, k, v, gate| {
        through_cells("recurrent_attention", cells, &[k.cos(), k, v, gate, gate.sin()])
    });
}
