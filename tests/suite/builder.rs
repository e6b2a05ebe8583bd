//! The builder's conveniences, and its errors: a kind, the op and the caller's line.

use marline::{Attention, Builder, Conv, DType, Dim, ErrorKind, Pool, Tensor, Window, keepdims, step};
use serde_json::json;

use crate::runs::{build, counting, floats, run};

/// The expression, on `x: f32[n, 6]`, must fail with this kind in this op, at the line that it is written on.
macro_rules! refused {
    ($kind:ident, $op:expr, |$g:ident, $x:ident| $mistake:expr) => {{
        let $g = Builder::new();
        let $x = $g.input("x", "f32[n, 6]");
        let later = ($mistake).exp().matmul($x).sum(5);
        let error = $g.finish([("y", later)]).unwrap_err();
        assert_eq!((error.kind(), error.op()), (ErrorKind::$kind, Option::from($op)), "{error}");
        let location = error.location().unwrap();
        assert_eq!(location.file(), file!(), "{error}");
        assert_eq!(location.line(), Some(line!()), "{error}");
    }};
}

#[test]
fn the_first_mistake_comes_out_with_its_kind_op_and_line() {
    refused!(Shape, "matmul", |g, x| x.matmul(x));
    refused!(Shape, "add", |g, x| x + x.t());
    refused!(Shape, "mul", |g, x| x * g.input("other", "f32[m, 6]"));
    refused!(Shape, "reshape", |g, x| x.reshape(("n", 5)));
    refused!(Shape, "squeeze", |g, x| x.squeeze(0));
    refused!(Shape, "split", |g, x| x.split_n::<4>(1)[3]);
    refused!(Shape, "narrow", |g, x| x.index((.., 6)));
    refused!(Shape, "concat", |g, x| g.concat(&[x, x.t()], 0));
    refused!(Shape, "max", |g, x| x.narrow(1, 0, 0).max(1));
    refused!(Shape, "top_k", |g, x| x.top_k(7, 1)[0]);
    refused!(Shape, "layer_norm", |g, x| x.layer_norm(x, x, 1e-5));
    refused!(Shape, "attention", |g, x| x.attention(x, x, None, Attention::default()));
    refused!(Shape, "conv", |g, x| x.conv(x, None, Conv::default()));
    refused!(Shape, "reduce_window", |g, x| x.reduce_window(Pool::Max, Window::new([1, 7])));
    refused!(Shape, None::<&str>, |g, x| g.dim(x.shape_n::<3>()[2]));
    refused!(Axis, "sum", |g, x| x.sum([1, -1]));
    refused!(Axis, "softmax", |g, x| x.softmax(2));
    refused!(Axis, "transpose", |g, x| x.swap_axes(0, 2));
    refused!(Axis, "argmax", |g, x| x.argmax([0, 1]));
    refused!(Axis, "slice", |g, x| x.index((.., .., 1..)));
    refused!(Axis, "dim", |g, x| g.dim(x.dim(-3)));
    refused!(DType, "and", |g, x| x & x);
    refused!(DType, "neg", |g, x| -x.gt(0));
    refused!(DType, "gather", |g, x| x.gather(x, 0));
    refused!(DType, "lt", |g, x| x.cast(DType::C64).lt(1));
    refused!(Attribute, "slice", |g, x| x.slice(0, step(.., 0)));
    refused!(Attribute, "reshape", |g, x| x.reshape((-1, -1)));
    refused!(Attribute, "full", |g, x| g.full(DType::U8, (), 256));
    refused!(Attribute, "arange", |g, x| g.arange(DType::F32, 0, 1, 0));
    refused!(Attribute, "sum", |g, x| *g.op("sum", json!({"axis": 0}), &[x]).first().unwrap_or(&x));
    refused!(Arity, "concat", |g, x| g.concat(&[], 0));
    refused!(Graph, None::<&str>, |g, x| g.param("w", [2]) + g.param("w", [3]));
    refused!(Format, None::<&str>, |g, x| g.input("z", "f23[n]"));
    refused!(Limit, "broadcast", |g, x| x.broadcast((1i64 << 62, "n", 6)));
}

#[test]
fn an_error_shows_the_operands_by_name() {
    let g = Builder::new();
    let h = g.input("x", "f32[batch, 64]").relu().named("h");
    let message = g.finish([("y", h.matmul(g.scope("head").param("weight", (32, 10))))]).unwrap_err().to_string();
    let lines: Vec<&str> = message.lines().map(str::trim).collect();
    assert_eq!(lines[0], "matmul cannot contract 64 with 32");
    assert!(lines[1].ends_with("matmul(h, head.weight)"), "{message}");
    assert_eq!(lines[2..], ["h           : f32[batch, 64]", "head.weight : f32[32, 10]"]);
}

#[test]
fn wires_and_names_cannot_be_mixed_up() {
    let (g, other) = (Builder::new(), Builder::new());
    let mixed = g.input("x", "f32[]") + other.input("x", "f32[]");
    assert!(g.finish([("y", mixed)]).unwrap_err().to_string().contains("another builder"));

    let g = Builder::new();
    let x = g.input("x", "f32[]");
    assert!(g.finish([("y", x), ("y", -x)]).unwrap_err().to_string().contains("two outputs are named `y`"));
    assert_eq!(g.finish([("y", x)]).unwrap_err().kind(), ErrorKind::Graph);
}

#[test]
fn a_literal_takes_its_wires_dtype_where_it_fits() {
    let g = Builder::new();
    let [half, byte, truth] = ["f16[]", "u8[]", "bool[]"].map(|ty| g.input(ty, ty));
    let results = [half * 0.5, 1.0 - half, byte + 255, byte + 256, byte * 0.5, byte - -1, truth + 1, truth & true];
    assert_eq!(results.map(|wire| wire.dtype().name()), ["f16", "f16", "u8", "i32", "f32", "i32", "i32", "bool"]);
}

#[test]
fn indexing_reads_as_in_python() {
    let diagram = build(&["f32[n, 4]"], |_, x| {
        let x = x[0];
        vec![x.index(-1), x.index((1.., 0)), x.index((..2, step(1.., 2))), x.index((0, step(.., -1))), x.index((1, -2))]
    });
    let wanted = [
        floats([4], &[8.0, 9.0, 10.0, 11.0]),
        floats([2], &[4.0, 8.0]),
        floats([2, 2], &[1.0, 3.0, 5.0, 7.0]),
        floats([4], &[3.0, 2.0, 1.0, 0.0]),
        Tensor::scalar(6f32),
    ];
    assert_eq!(run(&diagram, &[counting([3, 4])]), wanted);
}

#[test]
fn shapes_are_known_while_building() {
    let g = Builder::new();
    let x = g.input("x", "f32[b, s, 12]");
    let ([b, s, _], [first, _]) = (x.shape_n(), x.split_n(-1));
    let types = [first, x.reshape((b * s, -1)), x.concat(x, 1), x.mean(keepdims([0, 2])), x.slice(1, step(.., 2))];
    let wanted = ["f32[b, s, 6]", "f32[b*s, 12]", "f32[b, 2*s, 12]", "f32[1, s, 1]", "f32[b, (s + 1)//2, 12]"];
    assert_eq!(types.map(|wire| wire.ty()), wanted.map(|ty| ty.parse().unwrap()));
    assert_eq!(x.dim(-1), Dim::from(12));
}

#[test]
fn scopes_nest_and_a_name_is_one_param() {
    let layer = build(&["f32[n]"], |g, x| vec![x[0] * g.param("gain", ())]).define("layer");
    let diagram = build(&["f32[n]"], |g, x| {
        let layers = g.scope("layers");
        let y = (0..2).fold(x[0], |x, i| layers.at(i).call(&layer, &[x])[0]);
        vec![y + layers.at(0).param("gain", ())]
    });
    let params = diagram.params();
    assert_eq!(Vec::from_iter(params.iter().map(|param| param.name())), ["layers.0.gain", "layers.1.gain"]);
}

#[test]
fn a_literal_never_rounds_to_infinity() {
    let greatest = [(DType::F16, 65504.0), (DType::BF16, marline::bf16::MAX.to_f64()), (DType::F32, f32::MAX.into())];
    for (dtype, greatest) in greatest {
        let held = |value: f64| Tensor::from_scalars(dtype, [], &[value.into()]);
        assert_eq!(held(-greatest * (1.0 + 1e-9)).unwrap().scalars().next().unwrap().to_f64(), -greatest);
        assert_eq!(held(f64::INFINITY).unwrap().scalars().next().unwrap().to_f64(), f64::INFINITY);
        assert_eq!(held(greatest * 1.01).unwrap_err().kind(), ErrorKind::Value);
        let g = Builder::new();
        assert_eq!(g.finish([("y", g.full(dtype, (), greatest * 1.01))]).unwrap_err().kind(), ErrorKind::Attribute);
    }
    let g = Builder::new();
    let x = g.input("x", "f16[]");
    let products = [x * 65519.0, x * 65520.0, x * 70000, x * 1e39];
    assert_eq!(products.map(|wire| wire.dtype()), [DType::F16, DType::F32, DType::F32, DType::F64]);
}

#[test]
fn wires_of_one_name_have_numbers_of_their_own() {
    let g = Builder::new();
    let x = g.input("x", "f32[]");
    let diagram = g.finish([("y", x.sin().named("h").cos().named("h")), ("same", x)]).unwrap();
    let [sin, cos] = diagram.boxes().collect::<Vec<_>>()[..] else { panic!("{diagram}") };
    assert_eq!((sin.operand_wires(), sin.result_wires()), (diagram.input_wires(), cos.operand_wires()));
    assert_ne!(sin.result_wires(), cos.result_wires());
    assert_eq!(diagram.output_wires(), [cos.result_wires(), diagram.input_wires()].concat());
}

#[test]
fn code_that_goes_on_after_a_mistake_can_index_what_it_is_given() {
    let g = Builder::new();
    let x = g.input("x", "f32[n, 6]");
    let failed = x.matmul(x);
    let (width, last) = (failed.shape()[1], failed.shape()[failed.rank() - 1]);
    let order = g.op("top_k", serde_json::json!({"k": 1}), &[failed.reshape((width, last))])[1];
    let y = g.op("no such op", serde_json::json!({}), &[order])[0];
    assert_eq!(g.finish([("y", y)]).unwrap_err().op(), Some("matmul"));
}
