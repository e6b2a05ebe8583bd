//! `Rewrite::check` passes true rules, and refutes false ones.

use marline::{Attention, DType, ErrorKind, Result, Rewrite};

use super::silu;
use crate::scratch::assert_refused;

#[test]
fn true_rules_pass() -> Result<()> {
    silu().check()?;
    Rewrite::new("distributive", |[a, b, c]| a * b + a * c, |[a, b, c]| a * (b + c)).for_finite_values().check()?;
    Rewrite::new("product", |[a, b]| a.matmul(b).t(), |[a, b]| b.t().matmul(a.t())).check()
}

#[test]
fn a_false_rule_comes_with_a_counterexample() {
    let refusal = Rewrite::new("linear", |[a, b]| (a + b).relu(), |[a, b]| a.relu() + b.relu()).check();
    assert_eq!(refusal.as_ref().unwrap_err().kind(), ErrorKind::Rule);
    assert_refused(refusal, &["`linear` is false", "the left side gives", "x1: f32[", "x2: "]);
}

#[test]
fn rules_that_fail_only_in_a_corner_are_caught() {
    let cancel = Rewrite::new("cancel", |[x]| x - x, |[x]| x.full_like(0));
    assert_refused(cancel.check(), &["NaN", "finite values alone"]);
    cancel.for_finite_values().check().unwrap();
    assert_refused(Rewrite::new("root", |[x]| x.sqrt() * x.sqrt(), |[x]| x).check(), &["is false", "NaN"]);
    assert_refused(Rewrite::new("abs", |[x]| x.abs(), |[x]| x.maximum(-x)).check(), &["is false", "u8["]);
    assert_refused(Rewrite::new("axis", |[x]| x.softmax(0), |[x]| x.softmax(-1)).check(), &["is false"]);
    assert_refused(Rewrite::new("commute", |[a, b]| a.matmul(b), |[a, b]| b.matmul(a)).check(), &["is false"]);
}

#[test]
fn adding_a_mask_is_not_filling_with_it() {
    let rule = Rewrite::new(
        "masked",
        |[q, k, v, sees]| sees.select(q.matmul(k.t()), -3e38).softmax(-1).matmul(v),
        |[q, k, v, sees]| q.attention(k, v, Some(sees.select(0.0, -3e38)), Attention::default().scale(1.0)),
    );
    let rule = rule.example(["f32[1, 1, 3, 2]", "f32[1, 1, 3, 2]", "f32[1, 1, 3, 2]", "bool[3, 3]"]);
    assert_refused(rule.check(), &["is false", "finite values alone"]);
}

#[test]
fn an_approximation_is_held_to_its_error() {
    let rounded = Rewrite::new("bf16", |[x]| x.exp(), |[x]| x.exp().cast(DType::BF16).cast(DType::F32));
    assert_refused(rounded.check(), &["is false"]);
    rounded.clone().approximate(1e-2).check().unwrap();
    assert_refused(rounded.approximate(1e-5).check(), &["relative error"]);
}

#[test]
fn a_rule_that_never_applies_is_no_pass() {
    assert_refused(
        Rewrite::new("shrink", |[x]| x.exp(), |[x]| x.unsqueeze(0)).check(),
        &["applies at none", "right side"],
    );
    let wide = Rewrite::new("wide", |[x]| x.narrow(0, 0, 70).narrow(0, 1, 9), |[x]| x.narrow(0, 1, 9));
    assert_refused(wide.check(), &["applies at none", "example"]);
    wide.example(["f32[80]"]).check().unwrap();
}

#[test]
fn a_claim_that_could_not_be_kept_is_refused() {
    let blind = Rewrite::new("blind", |[x]| x.softmax(-1).log(), |[x]| x.log_softmax(-1)).for_any("softmax");
    assert_refused(blind.check(), &["`blind`", "`with_match`"]);
    let diagram = crate::runs::build(&["f32[2, 2]"], |_, x| vec![x[0].softmax(0).log()]);
    assert_refused(diagram.rewrite(&[blind]), &["`with_match`"]);
    let misspelt = Rewrite::with_match("misspelt", |[x]| x.softmax(-1), |_, [x]| Some(x)).for_any("sofmax");
    assert_refused(misspelt.check(), &["`sofmax`", "no such op"]);
    assert_refused(silu().approximate(f64::NAN).check(), &["an error of NaN"]);
}

#[test]
fn mistakes_cite_the_callers_source() {
    let rule = Rewrite::with_match("unknown", |[x]| x.exp(), |found, [x]| Some(found.apply("conv", &[x])));
    assert_refused(rule.check(), &["cannot apply `conv`", file!()]);
    let diagram = crate::runs::build(&["f32[2]"], |_, x| vec![x[0].exp()]);
    let negative = diagram.vmap(&["x0"], -1).unwrap_err();
    assert_eq!((negative.kind(), negative.location()), (ErrorKind::Shape, None));
    assert_eq!(diagram.jvp(&["x0", "x0"]).unwrap_err().to_string(), "`x0` is named twice");
}
