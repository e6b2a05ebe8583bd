//! Params that rules derive keep their own values, whatever their names.

use marline::{Diagram, Result, Rewrite, Tensor, Weights, Wire};

use crate::runs::{build, try_run};

fn number(tensor: &Tensor) -> f32 {
    tensor.item().unwrap()
}

/// Checks the outputs against the diagram's own, and gives the names of the new weights.
fn names_after(diagram: &Diagram, rules: &[Rewrite]) -> Result<Vec<String>> {
    let params = diagram.params();
    let weights: Weights =
        params.iter().zip([2f32, 3.0, 5.0]).map(|(param, value)| (param.name(), Tensor::scalar(value))).collect();
    let report = diagram.rewrite_with_report(rules)?;
    let derived = report.weights(&weights)?;
    assert_eq!(try_run(report.diagram(), &derived, &[])?, try_run(diagram, &weights, &[])?);
    let mut names = Vec::from_iter(derived.names().map(String::from));
    names.sort();
    Ok(names)
}

/// Computes a function of a param ahead of time.
fn folding(left: for<'g> fn([Wire<'g>; 1]) -> Wire<'g>, function: fn(f32) -> f32) -> Rewrite {
    Rewrite::with_match("folding", left, move |found, [w]| {
        found.derive_param(&[w], ".folded", w.ty(), move |w| Ok(Tensor::scalar(function(number(&w[0])))))
    })
}

#[test]
fn matches_with_one_first_source_share_only_what_is_the_same() -> Result<()> {
    let rule = Rewrite::with_match(
        "difference",
        |[a, b]| a - b,
        |found, [a, b]| {
            found.derive_param(&[a, b], ".less", a.ty(), |w| Ok(Tensor::scalar(number(&w[0]) - number(&w[1]))))
        },
    );
    let diagram = build(&[], |g, _| {
        let [a, b, c] = ["a", "b", "c"].map(|name| g.param(name, ()));
        vec![a - b, a - c, a - b]
    });
    assert_eq!(names_after(&diagram, &[rule])?, ["a.less", "a.less_2"]);
    Ok(())
}

#[test]
fn two_rules_may_have_one_suffix() -> Result<()> {
    let diagram = build(&[], |g, _| vec![-g.param("w", ()), g.param("w", ()).abs()]);
    let rules = [folding(|[w]| -w, |w| -w), folding(|[w]| w.abs(), f32::abs)];
    assert_eq!(names_after(&diagram, &rules)?, ["w.folded", "w.folded_2"]);
    Ok(())
}

#[test]
fn a_param_that_has_the_name_stays_as_it_is() -> Result<()> {
    let diagram = build(&[], |g, _| vec![-g.param("w", ()), g.param("w.folded", ())]);
    assert_eq!(names_after(&diagram, &[folding(|[w]| -w, |w| -w)])?, ["w.folded", "w.folded_2"]);
    Ok(())
}
