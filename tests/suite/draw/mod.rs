//! Drawings: what they show, their geometry, the manual's pictures, and the page in a browser.

#[cfg(unix)]
mod browser;
mod geometry;
#[cfg(feature = "pretrained")]
mod pictures;

use marline::draw::{Drawing, Format};
use marline::{Builder, Definition, Diagram, ErrorKind, nn};
use serde_json::json;

use crate::scratch::{Folder, assert_refused, body, graph_file};

/// Means something to XML, to a script, to TeX and to DOT.
const AWKWARD: &str = r#"</script><b a="1">&amp; \N $x_1^{2}$ 100% #~ 東京"#;

fn svg(drawing: &Drawing) -> String {
    drawing.render(Format::Svg).unwrap()
}

/// The contents of each `text` element.
fn texts(svg: &str) -> Vec<&str> {
    svg.split("<text ").skip(1).map(|rest| &rest[rest.find('>').unwrap() + 1..rest.find("</text>").unwrap()]).collect()
}

fn count(svg: &str, text: &str) -> usize {
    texts(svg).iter().filter(|found| **found == text).count()
}

/// `y = x + tanh(x @ weight.T)`.
fn block() -> Definition {
    let g = Builder::new();
    let x = g.input("x", "f32[n, 8]");
    g.finish([("y", x + nn::linear_no_bias(g.root(), x, 8).tanh().named("update"))]).unwrap().define("block")
}

/// Four blocks in a row; the second's result is an output too if it is `tapped`.
fn tower(input: &str, tapped: bool) -> Diagram {
    let (g, block) = (Builder::new(), block());
    let mut wires = vec![g.input(input, "f32[batch, 8]")];
    for layer in 0..4 {
        wires.extend(g.scope("layers").at(layer).call(&block, &wires[layer..]));
    }
    g.finish([("top", wires[4].relu())].into_iter().chain(tapped.then_some(("tap", wires[2])))).unwrap()
}

#[test]
fn copies_and_discards_are_dots() {
    let types = ["f32[n]".parse().unwrap(), "i64[]".parse().unwrap()];
    let dots = |diagram: marline::Result<Diagram>| svg(&Drawing::new(&diagram.unwrap())).matches("<circle").count();
    assert_eq!(dots(Diagram::identity(&types)), 0);
    assert_eq!(dots(Diagram::copy(&types)), 2);
    assert_eq!(dots(Diagram::wiring(&types, &[0])), 1);
    assert_eq!(dots(Diagram::identity(&[])), 0);
}

#[test]
fn calls_stay_folded_until_depth_opens_them_in_the_callers_symbols() {
    let drawing = Drawing::new(&tower("x", false));
    let folded = svg(&drawing);
    assert_eq!(["block × 4", "layers.0 … 3", "tanh"].map(|text| count(&folded, text)), [1, 1, 0]);
    let open = svg(&drawing.clone().depth(1));
    assert_eq!(["tanh", "weightᵀ", "f32[n, 8]"].map(|text| count(&open, text)), [1, 1, 0]);
    assert_eq!(count(&svg(&drawing.clone().depth(1).unrolled(true)), "tanh"), 4);
    let alone = svg(&drawing.clone().definition("block").unwrap());
    assert_eq!(["tanh", "relu", "f32[n, 8]"].map(|text| count(&alone, text)), [1, 0, 4]);
    assert_refused(drawing.definition("blok"), &["no definition `blok`", "did you mean `block`"]);
}

#[test]
fn a_param_is_a_pill_at_each_use_transposed_or_not() {
    let g = Builder::new();
    let (x, w) = (g.input("x", "f32[n, 2]"), g.param("w", (3, 2)));
    let picture = svg(&Drawing::new(&g.finish([("y", x.matmul(w.t()).matmul(w.t().t()).matmul(w.t()).t())]).unwrap()));
    assert_eq!(["wᵀ", "w", "transpose"].map(|text| count(&picture, text)), [2, 1, 1]);
}

#[test]
fn a_chain_is_not_stacked_over_a_wire_that_something_else_reads() {
    assert_eq!(count(&svg(&Drawing::new(&tower("x", true))), "block"), 4);
}

#[test]
fn each_layers_own_inputs_and_outputs_are_bundled_under_all_their_names() {
    let g = Builder::new();
    let (x, past) = (g.input("x", "f32[8]"), g.input("past", "f32[8]"));
    let layer = g.finish([("y", x * past), ("present", x + past)]).unwrap().define("layer");
    let g = Builder::new();
    let (mut x, mut outputs) = (g.input("x", "f32[8]"), Vec::new());
    for index in 0..3 {
        let [y, present] = g.root().call_n(&layer, &[x, g.input(&format!("past.{index}"), "f32[8]")]);
        outputs.push((format!("present.{index}"), present));
        x = y;
    }
    outputs.push(("y".into(), x));
    let picture = svg(&Drawing::new(&g.finish(outputs).unwrap()));
    for text in ["layer × 3", "past.0", "past.1", "past.2", "present.0", "present.1", "present.2"] {
        assert_eq!(count(&picture, text), 1, "{text}");
    }
    assert_eq!(count(&picture, "3 × f32[8]"), 2);
}

#[test]
fn names_stay_text_in_every_format() {
    let drawing = Drawing::new(&tower(&format!("{AWKWARD}\u{0}"), false));
    let xml = r"&lt;/script&gt;&lt;b a=&quot;1&quot;&gt;&amp;amp; \N $x_1^{2}$ 100% #~ 東京\u{0}";
    let tex = r"<62>\&amp; <92>N <36>x\_1<94><123>2<125><36> 100\% \#<126> 東京";
    let tex = &*tex.replace('<', r"{\normalfont\ttfamily\char").replace('>', "}");
    let dot = r#""</script><b a=\"1\">&amp;amp; \\N $x_1^{2}$ 100% #~ 東京\\u{0}""#;
    for (format, spelling) in [(Format::Svg, xml), (Format::Html, xml), (Format::Tikz, tex), (Format::Dot, dot)] {
        let file = drawing.render(format).unwrap();
        assert!(file.contains(spelling) && !file.contains(AWKWARD) && !file.contains('\0'), "{format:?}: {file}");
    }
}

#[test]
fn dot_numbers_operands_and_makes_clusters_of_open_calls() {
    let dot = Drawing::new(&tower("x", false)).depth(1).render(Format::Dot).unwrap();
    assert_eq!(dot.matches("subgraph cluster").count(), 1);
    assert!(dot.contains(r#"[label="update: f32[batch, 8]", headlabel=1]"#), "{dot}");
}

#[test]
fn an_ill_typed_graph_is_drawn_as_far_as_it_checks() {
    let folder = Folder::new();
    let with_second_operand = |name: &str| {
        let ops = json!([
            {"op": "exp", "in": ["x"], "out": ["e"]},
            {"op": "matmul", "in": ["e", name], "out": ["m"]},
            {"op": "relu", "in": ["m"], "out": ["y"]},
        ]);
        Drawing::load(folder.with("graph.json", graph_file(body("f32[2, 3]", ops), json!({})).to_string())).unwrap()
    };
    let drawing = with_second_operand("x");
    assert_eq!(drawing.fault().unwrap().kind(), ErrorKind::Shape);
    let picture = svg(&drawing);
    let shown = ["exp", "relu", "error: matmul cannot contract 3 with 2"].map(|text| count(&picture, text));
    assert_eq!(shown, [1, 0, 1]);
    let marked: Vec<&str> = picture.lines().filter(|line| line.contains(r#"<rect class="fault""#)).collect();
    assert_eq!(texts(&marked.concat()), ["matmul"]);
    assert_eq!(count(&svg(&with_second_operand("absent")), "absent: ?"), 1);
    assert_refused(Drawing::load(folder.with("graph.json", "{")), &["graph.json"]);
}

#[test]
fn the_extension_chooses_the_format() {
    assert_eq!(Format::of_path("a b/Model.SVG").unwrap(), Format::Svg);
    assert_refused(Format::of_path("model.png"), &["model.png", ".svg"]);
}

#[test]
fn a_long_chain_draws_and_a_vast_picture_is_refused() {
    let chain = |reads_back: bool| {
        let g = Builder::new();
        let mut forward = vec![g.input("x", "f32[]")];
        (0..5000).for_each(|step| forward.push(forward[step].sin()));
        let back = forward.iter().rev().filter(|_| reads_back).fold(forward[5000], |y, &x| y * x);
        Drawing::new(&g.finish([("y", back)]).unwrap())
    };
    assert_eq!(count(&svg(&chain(false)), "sin"), 5000);
    assert_eq!(chain(true).render(Format::Svg).unwrap_err().kind(), ErrorKind::Limit);
}
