//! Rules in graph files.

use marline::draw::{Drawing, Format};
use marline::{Diagram, Result};
use serde_json::{Value, json};

use super::ops;
use crate::runs::build;
use crate::scratch::{assert_refused, body};

fn file(rule: Value) -> String {
    let op = |name: &str, operands: &[&str], result: &str| json!({"op": name, "in": operands, "out": [result]});
    let two = json!({"op": "full", "type": "f32[]", "value": 2, "out": ["two"]});
    let definitions = json!({
        "gated": body("f32[n]", json!([op("sigmoid", &["x"], "gate"), op("mul", &["x", "gate"], "y")])),
        "silu": body("f32[n]", json!([op("silu", &["x"], "y")])),
        "relu": body("f32[n]", json!([op("relu", &["x"], "y")])),
        "twice": body("f32[n]", json!([two, op("mul", &["x", "two"], "y")])),
        "sum": body("f32[n]", json!([op("add", &["x", "x"], "y")])),
        "first": body("f32[n]", json!([{"op": "softmax", "axis": 0, "in": ["x"], "out": ["y"]}])),
        "last": body("f32[n]", json!([op("softmax", &["x"], "y")])),
        "total": body("f32[n]", json!([op("sum", &["x"], "y")])),
    });
    json!({"format": "marline", "version": 1, "rules": [rule], "definitions": definitions}).to_string()
}

fn rule(left: &str, right: &str) -> Value {
    json!({"name": "mine", "left": left, "right": right})
}

#[test]
fn a_stated_rule_holds_at_other_ranks_and_floats_and_survives_saving() -> Result<()> {
    let rules = Diagram::from_json(&Diagram::from_json(&file(rule("twice", "sum")))?.to_json()?)?.rules();
    rules[0].check()?;
    let diagram = build(&["f16[a, b]", "f64[]", "i64[n]"], |_, x| x.iter().map(|&x| 2 * x).collect());
    assert_eq!(ops(&diagram.rewrite(&rules)?), ["add", "add", "mul"]);
    Ok(())
}

#[test]
fn a_rule_can_keep_to_its_declared_types() -> Result<()> {
    assert_refused(Diagram::from_json(&file(rule("first", "last")))?.rules()[0].check(), &["is false", "x: f"]);
    let narrow = json!({"name": "mine", "left": "first", "right": "last", "declared_types": true});
    let rules = Diagram::from_json(&file(narrow))?.rules();
    rules[0].check()?;
    let diagram = build(&["f32[7]", "f32[7, 7]"], |_, x| x.iter().map(|x| x.softmax(0)).collect());
    assert_eq!(diagram.rewrite_with_report(&rules)?.firings().len(), 1);
    Ok(())
}

#[test]
fn a_malformed_rule_names_its_place() {
    assert_refused(Diagram::from_json(&file(rule("gated", "sliu"))), &["no definition `sliu`", "`silu`", "rule 1"]);
    assert_refused(Diagram::from_json(&file(rule("gated", "total"))), &["(f32[n]) to f32[n]", "to f32[]"]);
    assert_refused(Diagram::from_json(&file(json!({"name": "mine", "left": "gated"}))), &["lacks the key `right`"]);
}

#[test]
fn a_rule_draws_as_its_two_sides() -> Result<()> {
    let drawing = Drawing::of_rule(&Diagram::from_json(&file(rule("gated", "silu")))?.rules()[0])?;
    let svg = drawing.render(Format::Svg)?;
    assert!([">sigmoid<", ">=<", ">silu<"].iter().all(|text| svg.contains(text)), "{svg}");
    assert!(drawing.render(Format::Dot)?.contains("silu"));
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn the_command_checks_applies_and_reports() -> Result<()> {
    let folder = crate::scratch::Folder::new();
    build(&["f32[b, 4]"], |_, x| vec![(x[0].sigmoid() * x[0]).named("gate") + 1.0]).save(folder.path("g.json"))?;
    folder.with("true.json", file(rule("gated", "silu")));
    folder.with("false.json", file(rule("gated", "relu")));
    let report = folder.json("rewrite g.json --rules true.json -o h.json");
    assert_eq!(
        report["firings"],
        json!([{"rule": "mine", "definition": null, "wire": "gate", "location": "g.json, main, op 2"}])
    );
    assert_eq!(ops(&Diagram::load(folder.path("h.json"))?), ["silu", "add"]);
    assert!(folder.stdout("rewrite g.json -o h.json").starts_with("silu at `gate`"));

    folder.assert_fails("rewrite g.json --rules false.json -o i.json", 1, &["`mine` is false", "x: f32["]);
    folder.assert_fails("rewrite g.json --rules g.json -o i.json", 1, &["states no `rules`"]);
    folder.assert_fails("rewrite g.json --rules true.json -o true.json", 2, &["the rules"]);
    assert!(!folder.path("i.json").exists());
    folder.stdout("draw true.json --rule mine -o rule.svg");
    folder.assert_fails("draw true.json --rule yours -o rule.svg", 1, &["no rule `yours`", "mine"]);
    Ok(())
}
