//! Each rewrite against the unfused diagram, at sizes that leave tails and are shared among threads.

use super::{CLOSE, Case, input};
use crate::{Attention, Builder, Conv, DType, Native, Pool, Quantization, Tensor, Type, Window, nn, step};

#[test]
fn a_region_is_one_map_whatever_its_operands_strides() {
    Case::new(DType::F32, |g| {
        let (a, b) = (input(g, "a", &[70, 531]), input(g, "b", &[531, 70]).t());
        let (row, column) = (input(g, "row", &[531]).slice(0, step(.., -1)), g.input("column", "f16[70, 1]"));
        let gated = (a * b + row).tanh() * column.cast(DType::F32).sigmoid();
        vec![(gated.gt(0.1) & b.lt(a)).select(gated, 2.0 - b)]
    })
    .check(&["map{mul add tanh mul"], CLOSE);
}

#[test]
fn a_region_runs_inside_the_reduction_of_its_rows() {
    for shape in [[37, 3, 211], [1, 1, 70_001]] {
        Case::new(DType::F32, |g| {
            let (a, b) = (input(g, "a", &shape), input(g, "b", &shape[2..]));
            vec![(a * b).sum(-1), (a - b).abs().max([1, 2])]
        })
        .check(&["map{mul}.sum", "map{sub abs}.max"], CLOSE);
    }
}

#[test]
fn siblings_are_one_product_with_an_epilogue_each() {
    for (stored, rows) in [(DType::F32, 31), (DType::BF16, 1), (DType::BF16, 8), (DType::F16, 3), (DType::F32, 2)] {
        let linear = format!("linear.{stored}");
        Case::new(stored, |g| {
            let x = input(g, "x", &[rows, 67]);
            let (a, b) = (nn::linear(g.scope("a"), x, 83).gelu(), nn::linear(g.scope("b"), x, 83));
            vec![nn::linear_no_bias(g.scope("c"), a.concat(b, -1), 67) + x]
        })
        .check(&[&format!("{linear}{{add gelu}}+{linear}{{add}}"), &format!("= {linear}{{add}}(")], 2.0 * CLOSE);
    }
}

#[test]
fn a_product_that_is_read_twice_keeps_its_own_result() {
    Case::new(DType::F32, |g| {
        let y = input(g, "x", &[5, 1100]).matmul(input(g, "w", &[21, 1100]).t());
        vec![y.relu(), y]
    })
    .check(&["= matmul(", "map{relu}"], CLOSE);
}

#[test]
fn a_row_has_the_same_bits_among_any_number_of_rows() {
    let mut case = Case::new(DType::BF16, |g| vec![nn::linear(g.root(), input(g, "x", &[13, 1500]), 40)]);
    let all = case.run(Native::new()).remove(0);
    for rows in 1..8 {
        let g = Builder::new();
        case.diagram = g.finish([("y", nn::linear(g.root(), input(&g, "x", &[13, 1500]).index(..rows), 40))]).unwrap();
        assert!(all.as_bytes().starts_with(case.run(Native::new())[0].as_bytes()), "{rows} rows");
    }
}

#[test]
fn attention_is_tiled_under_every_kind_of_mask() {
    let cases = [
        (21, 110, None, true),
        (1, 37, None, true),
        (19, 9, None, true),
        (17, 100, Some("bool[1, 1, 100]"), false),
        (5, 7, Some("f32[5, 7]"), true),
    ];
    for (queries, keys, mask, causal) in cases {
        Case::new(DType::F32, |g| {
            let q = input(g, "q", &[1, queries, 4, 20]).swap_axes(1, 2);
            let (k, v) = (input(g, "k", &[1, 2, keys, 20]), input(g, "v", &[1, 2, keys, 9]));
            vec![q.attention(k, v, mask.map(|ty| g.input("mask", ty)), Attention::default().causal(causal))]
        })
        .check(&["attention("], CLOSE);
    }
}

#[test]
fn decoding_joins_blocks_of_keys_for_heads_that_share_them() {
    for (keys, value_size) in [(0, 9), (96, 64), (200, 85)] {
        Case::new(DType::F32, |g| {
            let (k, v) = (input(g, "k", &[2, 2, keys, 20]), input(g, "v", &[2, 2, keys, value_size]));
            vec![input(g, "q", &[2, 6, 1, 20]).attention(k, v, None, Attention::default().causal(true))]
        })
        .check(&["attention("], CLOSE);
    }
}

#[test]
fn convolutions_take_their_own_paths_with_an_epilogue() {
    let padded = || Conv::default().padding([[1, 1], [1, 0]]);
    let cases = [
        ("conv.winograd.3x3{add mul relu}", [18, 17], padded(), 10.0 * CLOSE),
        ("conv.winograd.3x3{add mul relu}", [34, 16], padded().groups(2), 10.0 * CLOSE),
        ("conv.3x3{add mul relu}", [18, 17], padded().strides([2, 1]), CLOSE),
        ("conv.3x3{add mul relu}", [6, 1], padded().groups(3).dilation([1, 2]), CLOSE),
        ("conv.depthwise.3x3{add mul relu}", [19, 1], padded().groups(19), CLOSE),
    ];
    for (kernel, [filters, channels], settings, tolerance) in cases {
        Case::new(DType::F32, |g| {
            let x = input(g, "x", &[2, channels * settings.groups as usize, 9, 7]);
            let y = x.conv(g.param("w", [filters, channels, 3, 3]), Some(g.param("b", [filters])), settings.clone());
            let y = (y * g.param("scale", [filters, 1, 1])).relu();
            vec![y.reduce_window(Pool::Max, Window::new([1, 1, 2, 2]).strides([1, 1, 2, 1])), y.mean([2, 3])]
        })
        .check(&[kernel], tolerance);
    }
}

#[test]
fn small_groups_of_filters_are_transformed_in_several_parts() {
    Case::new(DType::F32, |g| {
        let (x, residual) = (input(g, "x", &[1, 32, 27, 34]), input(g, "residual", &[1, 34, 27, 34]));
        let settings = Conv::default().padding([[1, 1]; 2]).groups(2);
        vec![(x.conv(g.param("w", [34, 16, 3, 3]), Some(g.param("b", [34])), settings) + residual).relu()]
    })
    .check(&["conv.winograd.3x3"], 10.0 * CLOSE);
}

#[test]
fn rows_have_kernels_of_their_own() {
    Case::new(DType::F16, |g| {
        let x = input(g, "x", &[3, 40, 150]).swap_axes(0, 1);
        let (weight, angle) = (g.param("weight", [150]), input(g, "angle", &[3, 75]));
        let normed = [x.layer_norm(weight, g.param("bias", [150]), 1e-5), x.rms_norm(weight, 1e-5)];
        [&normed[..], &[x.softmax(-1), x.log_softmax(-1), x.var(-1, 1), x.rotary(angle.cos(), angle.sin())]].concat()
    })
    .check(&["layer_norm(", "rms_norm(", "= softmax(", "log_softmax(", "var(", "rotary("], CLOSE);
}

#[test]
fn reductions_have_the_same_bits_along_every_axis() {
    Case::new(DType::F32, |g| {
        let x = input(g, "x", &[300, 7, 45]);
        vec![x.sum(..), x.sum(0), x.max(1), x.min([0, 2]), x.argmax(..), x.argmin(0), x.cumsum(0), x.softmax(0)]
    })
    .check(&[], CLOSE);
}

fn tied_head(rows: usize) -> Case {
    Case::new(DType::BF16, |g| {
        let table = g.param("table", [70, 96]);
        vec![table.gather(g.input("ids", Type::new(DType::I64, [rows])), 0).matmul(table.t())]
    })
}

#[test]
fn a_tied_table_is_read_from_its_packed_form() {
    tied_head(5).check(&["lookup.packed", "linear.bf16"], CLOSE);
}

#[test]
fn eight_bit_products_follow_their_definition() {
    for rows in [1, 2, 11] {
        Case::new(DType::F32, |g| {
            let param = |name, ty: &str| g.root().typed_param(name, ty.parse().unwrap());
            vec![
                input(g, "x", &[rows, 96])
                    .quantized_matmul(param("codes", "i8[83, 96]"), param("scales", "f16[83, 3]")),
            ]
        })
        .check(&["linear.q8"], CLOSE);
    }
}

#[test]
fn quantizing_keeps_results_close_and_tables_tied() {
    let mut case = tied_head(5);
    let exact: Tensor = case.run(Native::new()).remove(0);
    (case.diagram, case.weights) = case.diagram.quantize(&case.weights, Quantization::Q8).unwrap();
    assert_eq!(case.weights.names().collect::<Vec<_>>(), ["table.q8", "table.q8_scales"]);
    case.check(&["lookup.packed", "linear.q8"], CLOSE);
    for (rounded, exact) in case.run(Native::new())[0].scalars().zip(exact.scalars()) {
        assert!((rounded.to_f64() - exact.to_f64()).abs() < 0.1, "{rounded} for {exact}");
    }
}

#[test]
fn a_gather_keeps_the_operand_that_it_was_handed_alive() {
    Case::new(DType::F32, |g| vec![input(g, "x", &[6, 10, 40]).tanh().gather(g.input("indices", "i64[10]"), 1)])
        .check(&["gather("], CLOSE);
}
