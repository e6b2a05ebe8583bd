//! FLOPs and parameter bytes as formulas.

use marline::{Attention, Builder, Conv, DType, Definition, Diagram, Dim, Type, nn};

use crate::scratch::assert_refused;

#[track_caller]
fn assert_flops(diagram: &Diagram, formula: &str) {
    let cost = diagram.cost().unwrap();
    assert_eq!(cost.flops(), formula.parse().unwrap());
    assert_eq!(cost.flops_by_op().map(|(_, flops)| flops).sum::<Dim>(), cost.flops());
}

/// `f32[n, 8]` to the same, in `128*n` FLOPs.
fn dense() -> Definition {
    let g = Builder::new();
    let y = g.input("x", "f32[n, 8]").matmul(g.param("weight", (8, 8)));
    g.finish([("y", y)]).unwrap().define("dense")
}

#[test]
fn a_linear_layer_costs_its_multiply_adds_and_its_bias() {
    let g = Builder::new();
    let y = nn::linear(g.root(), g.input("x", "f32[b, s, 64]"), 10).reshape((-1, 5));
    let diagram = g.finish([("y", y)]).unwrap();
    assert_flops(&diagram, "2*b*s*64*10 + b*s*10");
    let cost = diagram.cost().unwrap();
    assert_eq!(Vec::from_iter(cost.flops_by_op().map(|(op, _)| op)), ["matmul", "add"]);
    assert_eq!((cost.param_count(), cost.param_bytes()), (650.into(), 2600.into()));
}

#[test]
fn attention_and_conv_follow_their_textbook_formulas() {
    let g = Builder::new();
    let (q, k, v) =
        (g.input("q", "f32[b, 4, s, 16]"), g.input("k", "f32[b, 2, t, 16]"), g.input("v", "f32[b, 2, t, 8]"));
    let y = q.attention(k, v, None, Attention::default());
    assert_flops(&g.finish([("y", y)]).unwrap(), "b*4*s*t*(2*16 + 2*8 + 6)");

    let g = Builder::new();
    let (x, filters) = (g.input("x", "f32[n, 6, 10, 10]"), g.param("filters", (4, 3, 3, 3)));
    let y = x.conv(filters, Some(g.param("bias", [4])), Conv::default().groups(2));
    assert_flops(&g.finish([("y", y)]).unwrap(), "n*4*8*8*(2*3*3*3 + 1)");
}

#[test]
fn each_call_binds_its_own_symbols_and_a_shared_param_counts_once() {
    let (g, dense) = (Builder::new(), dense());
    let (x, y) = (g.input("x", "f32[n, 8]"), g.input("y", "f32[m, 8]"));
    let [a] = g.scope("shared").call_n(&dense, &[x.concat(y, 0)]);
    let [b] = g.scope("shared").call_n(&dense, &[y]);
    let codes = g.root().typed_param("codes", Type::new(DType::I8, ["m"]));
    let diagram = g.finish([("a", a), ("b", b), ("codes", codes)]).unwrap();
    assert_flops(&diagram, "128*(n + m) + 128*m");
    assert_eq!(diagram.cost().unwrap().param_bytes(), "256 + m".parse().unwrap());
    assert_eq!(diagram.inline().unwrap().cost().unwrap().flops(), diagram.cost().unwrap().flops());
}

#[test]
fn a_scan_counts_every_step_and_an_if_its_dearer_branch() {
    let g = Builder::new();
    let rows = g.root().scan(&dense(), &[], &[g.input("xs", "f32[steps, k, 8]")]);
    assert_flops(&g.finish([("rows", rows[0])]).unwrap(), "steps*128*k");

    let g = Builder::new();
    let cheap = g.finish([("y", g.input("x", "f32[n, 8]").exp())]).unwrap().define("cheap");
    for (then, otherwise) in [(&cheap, &dense()), (&dense(), &cheap)] {
        let g = Builder::new();
        let y = g.root().branch(g.input("flag", "bool[]"), then, otherwise, &[g.input("x", "f32[k, 8]")]);
        assert_flops(&g.finish([("y", y[0])]).unwrap(), "128*k");
    }
}

#[test]
fn a_cost_past_64_bits_is_refused() {
    let g = Builder::new();
    let x = g.input("x", "f32[1000000000, 1000000000]");
    assert_refused(g.finish([("y", x.matmul(x))]).unwrap().cost(), &["the cost", "overflows"]);
}
