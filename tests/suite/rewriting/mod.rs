//! Rules of rewriting, as another crate writes them.

mod checking;
mod deriving;
mod files;
mod standard;

use marline::{Builder, Conv, DType, Diagram, ErrorKind, Result, Rewrite, Tensor, Type, Weights, keepdims, nn};

use crate::runs::{build, floats, try_run};
use crate::scratch::assert_refused;

fn ops(diagram: &Diagram) -> Vec<&'static str> {
    diagram.boxes().map(|op| op.name()).filter(|name| !["full", "param"].contains(name)).collect()
}

fn silu() -> Rewrite {
    Rewrite::new("silu", |[x]| x * x.sigmoid(), |[x]| x.silu())
}

#[test]
fn a_rule_matches_at_any_type_and_in_either_order() -> Result<()> {
    for ty in ["f32[]", "f16[n, 3]", "f64[a, b, c, d, e]", "i32[n]"] {
        let diagram = build(&[ty], |_, x| vec![x[0] * x[0].sigmoid(), x[0].sigmoid() * x[0]]);
        assert_eq!(ops(&diagram.rewrite(&[silu()])?), ["silu", "silu"], "{ty}");
    }
    let apart = build(&["f32[n]", "f32[n]"], |_, x| vec![x[0] * x[1].sigmoid(), x[0] / x[0].sigmoid()]);
    assert!(apart.rewrite_with_report(&[silu()])?.firings().is_empty());
    let repeated = build(&["f32[n]"], |_, x| vec![(x[0] + 1.0) * (x[0] + 1.0).sigmoid()]);
    assert_eq!(ops(&repeated.rewrite(&[silu()])?), ["add", "silu"]);
    Ok(())
}

#[test]
fn literals_match_within_their_rounding_and_axes_however_they_are_counted() -> Result<()> {
    let rule = [Rewrite::new("third", |[x]| (x / 3.0).sum(keepdims(-1)), |[x]| x.sum(keepdims(-1)) / 3.0)];
    let fires = |factor: f64, axis: i64| {
        let diagram = build(&["f32[3, 3]"], |_, x| vec![(factor * x[0]).sum(keepdims(axis))]);
        diagram.rewrite_with_report(&rule).unwrap().firings().len()
    };
    assert_eq!([fires(0.3333333, 1), fires(1.0 / 3.0, -1), fires(0.3333, 1), fires(1.0 / 3.0, 0)], [1, 1, 0, 0]);
    Ok(())
}

#[test]
fn wires_that_others_read_stay_with_their_names_and_places() -> Result<()> {
    let g = Builder::new();
    let x = g.input("x", "f32[n]");
    let gate = x.sigmoid().named("gate");
    x.exp().named("unread");
    let (product, line) = ((x * gate).named("product"), line!());
    let diagram = g.finish([("y", product + gate)])?.rewrite(&[silu()])?;
    assert_eq!(ops(&diagram), ["sigmoid", "exp", "silu", "add"]);
    let silu = diagram.boxes().find(|op| op.name() == "silu").unwrap();
    assert_eq!((silu.results()[0].name(), silu.location().line()), ("product", Some(line)));

    let thrifty =
        Rewrite::with_match("silu", |[x]| x * x.sigmoid(), |found, [x]| (!found.is_shared()).then(|| x.silu()));
    let shared = build(&["f32[n]"], |_, x| [x[0].sigmoid()].iter().flat_map(|&gate| [x[0] * gate, gate]).collect());
    assert!(shared.rewrite_with_report(&[thrifty])?.firings().is_empty());
    Ok(())
}

#[test]
fn rules_go_on_within_their_results_and_end() -> Result<()> {
    let inwards = Rewrite::new("inwards", |[a, b]| -(a + b), |[a, b]| -a + -b);
    let twice = Rewrite::new("twice", |[x]| -(-x), |[x]| x);
    let diagram = build(&["f32[n]"; 3], |_, x| vec![-(-x[0] + (-x[1] + -x[2]))]);
    assert_eq!(ops(&diagram.rewrite(&[inwards, twice])?), ["add", "add"]);

    let sum = build(&["f32[n]"; 2], |_, x| vec![x[0] + x[1]]);
    assert_eq!(sum.rewrite_with_report(&[Rewrite::new("swap", |[a, b]| a + b, |[a, b]| b + a)])?.firings().len(), 1);
    let endless = Rewrite::new("endless", |[a, b]| a + b, |[a, b]| (a + b) * 1.0);
    assert_eq!(sum.rewrite(std::slice::from_ref(&endless)).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(ops(&sum.rewrite(&[endless.changing_meaning()])?), ["add", "mul"]);
    Ok(())
}

#[test]
fn a_rule_changes_no_type_and_adds_no_condition() -> Result<()> {
    let one = [Rewrite::new("one", |[x]| x * 1.0, |[x]| x)];
    let diagram = build(&["f32[n]", "i64[n]"], |_, x| vec![x[0] * 1.0, x[1] * 1.0]);
    assert_eq!(ops(&diagram.rewrite(&one)?), ["mul"]);
    let any = [Rewrite::new("any", |[x]| x.any(..), |[x]| x.cast(DType::Bool).max(..))];
    let fires = |ty| build(&[ty], |_, x| vec![x[0].any(..)]).rewrite_with_report(&any).unwrap().firings().len();
    assert_eq!([fires("bool[3]"), fires("f32[3]"), fires("bool[n]")], [1, 1, 0]);
    Ok(())
}

#[test]
fn an_op_can_match_whatever_its_attributes() -> Result<()> {
    let rule = Rewrite::with_match(
        "negation",
        |[x, w]| (-x).conv(w, None, Conv::default()),
        |found, [x, w]| (found.attribute("conv", "groups")? == 2).then(|| -found.apply("conv", &[x, w])),
    );
    let diagram = build(&["f32[1, 4, 9]", "f32[2, 2, 3]"], |_, x| {
        vec![(-x[0]).conv(x[1], None, Conv::default().groups(2).strides([2]))]
    });
    assert_eq!(ops(&diagram.rewrite(std::slice::from_ref(&rule))?), ["neg", "conv"]);
    let rewritten = diagram.rewrite(&[rule.for_any("conv")])?;
    assert_eq!(ops(&rewritten), ["conv", "neg"]);
    assert_eq!(rewritten.outputs(), diagram.outputs());
    Ok(())
}

fn three_layers() -> Result<Diagram> {
    let g = Builder::new();
    let y = nn::linear_no_bias(g.scope("dense"), g.input("x", "f32[n, 1]"), 1);
    let layer = g.finish([("y", y * y.sigmoid())])?.define("layer");
    Ok(build(&["f32[n, 1]"], |g, x| {
        vec![(0..3).fold(x[0], |x, index| g.scope("layers").at(index).call(&layer, &[x])[0])]
    }))
}

#[test]
fn a_definition_is_rewritten_once_and_stays_one() -> Result<()> {
    let rewritten = three_layers()?.rewrite_with_report(&[silu()])?;
    let [firing] = rewritten.firings() else { panic!("{:?}", rewritten.firings()) };
    assert_eq!((firing.definition.as_deref(), firing.wire.as_str()), (Some("layer"), "y"));
    let [layer] = &rewritten.diagram().definitions()[..] else { panic!() };
    assert_eq!(ops(layer.diagram()), ["transpose", "matmul", "silu"]);
    Ok(())
}

#[test]
fn a_rule_chooses_by_name_and_derives_params() -> Result<()> {
    let doubled = Rewrite::with_match(
        "doubled",
        |[x, w]| x.matmul(w.t()),
        |found, [x, w]| {
            found.param(w).filter(|name| name != "layers.1.dense.weight" && found.scope().starts_with("layers."))?;
            let twice = |w: &[Tensor]| Tensor::new([1, 1], vec![2.0 * w[0].as_slice::<f32>()?[0]]);
            Some(x.matmul(found.derive_param(&[w], ".doubled", Type::new(DType::F32, [1, 1]), twice)?))
        },
    );
    let diagram = three_layers()?;
    let weights = |values: [f32; 3]| -> Weights {
        diagram.params().iter().zip(values).map(|(param, value)| (param.name(), floats([1, 1], &[value]))).collect()
    };
    let rewritten = diagram.rewrite_with_report(&[doubled.changing_meaning()])?;
    let derived = rewritten.weights(&weights([1.0, 2.0, 3.0]))?;
    let names = ["layers.0.dense.weight.doubled", "layers.1.dense.weight", "layers.2.dense.weight.doubled"];
    assert_eq!(derived.names().collect::<Vec<_>>(), names);
    assert_eq!(rewritten.diagram().definitions().len(), 2);
    let run =
        |diagram: &Diagram, weights| diagram.prepare(marline::Ndarray::new(), weights)?.run(&[floats([1, 1], &[0.5])]);
    assert_eq!(run(rewritten.diagram(), &derived)?, run(&diagram, &weights([2.0, 2.0, 6.0]))?);
    Ok(())
}

#[test]
fn rules_reach_into_branches_and_loops() -> Result<()> {
    let step = build(&["i64[]", "i64[]"], |_, x| vec![x[0] + (x[1] + x[1])]).define("step");
    let diagram = build(&["i64[]", "i64[n]"], |g, x| g.root().scan(&step, &x[..1], &x[1..]));
    let rewritten = diagram.rewrite(&[Rewrite::new("double", |[x]| x + x, |[x]| x * 2)])?;
    assert_eq!(ops(rewritten.definitions()[0].diagram()), ["mul", "add"]);
    let inputs = [Tensor::scalar(1i64), Tensor::vector(vec![2i64, 3])];
    assert_eq!(try_run(&rewritten, &Weights::new(), &inputs)?, [Tensor::scalar(11i64)]);
    Ok(())
}

#[test]
fn a_malformed_rule_is_refused_by_name() {
    let diagram = build(&["f32[n]"], |_, x| vec![-x[0]]);
    assert_refused(diagram.rewrite(&[Rewrite::new("bare", |[x]| x, |[x]| -(-x))]), &["`bare`", "has no op"]);
    assert_refused(diagram.rewrite(&[Rewrite::new("loose", |[x, _]| -x, |[_, y]| y)]), &["`loose`", "operand 2"]);
    assert_refused(diagram.rewrite(&[silu().example(["f32[", "f32[]"])]), &["rule `silu`", "f32["]);
}
