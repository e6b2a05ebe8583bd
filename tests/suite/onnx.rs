//! Importing ONNX models: symbolic shapes, fusion, bodies and refusals.

#[cfg(feature = "cli")]
mod commands;
mod computed;
mod export;
#[cfg(feature = "cli")]
mod importing;
mod weights;

use std::collections::BTreeSet;

use marline::onnx::{self, Model};
use marline::{Diagram, ErrorKind, Tensor};

use crate::onnx_writer::{Graph, assert_close, run, tensor};
use crate::scratch::{Folder, assert_refused};

fn noise(shape: &[usize]) -> Tensor {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    Tensor::new(shape, (0..shape.iter().product()).map(|_| rng.f32() * 4.0 - 2.0).collect()).unwrap()
}

fn ops(diagram: &Diagram) -> Vec<&'static str> {
    diagram.boxes().map(|each| each.name()).collect()
}

fn output_type(inputs: &str, nodes: &str) -> String {
    let (diagram, _) = Graph::new(inputs).nodes(nodes).outputs("y").model(18).import().unwrap();
    diagram.outputs()[0].ty().to_string()
}

#[test]
fn the_manual_lists_exactly_the_supported_ops() {
    let table = include_str!("../../docs/onnx.md").split("## ").find(|section| section.starts_with("Ops")).unwrap();
    let quoted = |cell: &'static str| cell.split('`').skip(1).step_by(2);
    let mut listed = BTreeSet::new();
    for row in table.lines().filter(|line| line.starts_with('|')) {
        let cells: Vec<&str> = row.split('|').collect();
        let domain = quoted(cells[1]).next().map_or(String::new(), |domain| format!("{domain}."));
        listed.extend(quoted(cells[2]).map(|op| format!("{domain}{op}")));
    }
    assert_eq!(Vec::from_iter(listed), onnx::supported_ops());
}

#[test]
fn computed_shapes_become_dims() {
    let sizes = "s = Shape x; b = Gather s 0; n = Gather s 1; b1 = Unsqueeze b [0]; n1 = Unsqueeze n [0]";
    for (nodes, wanted) in [
        ("t = Concat b1 n1 [3,-1] axis=0; y = Reshape x t", "f32[b, n, 3, 2]"),
        ("m = Mul b1 n1; t = Concat m [6] axis=0; y = Reshape x t", "f32[b*n, 6]"),
        ("h = Div n 2; y = Range 0 h 1", "i64[n//2]"),
        ("f = Cast n1 to=1; g = Mul f 1.5; h = Floor g; t = Cast h to=7; y = ConstantOfShape t", "f32[n + n//2]"),
        ("t = Concat b1 [-1,1] axis=0; e = Equal t -1; u = Where e 1 t; y = Expand x u", "f32[b, n, 6]"),
        ("p = ReduceProd s; y = Reshape x p", "f32[6*b*n]"),
        ("y = Slice x [0] [9223372036854775807] [1]", "f32[b, n, 6]"),
    ] {
        let wanted: marline::Type = wanted.parse().unwrap();
        assert_eq!(output_type("x: f32[b, n, 6]", &format!("{sizes}; {nodes}")), wanted.to_string(), "{nodes}");
    }
}

#[test]
fn the_arithmetic_on_shapes_leaves_no_boxes() {
    let graph = Graph::new("x: f32[b, 6]").nodes("s = Shape x end=1; t = Concat s [2,3] axis=0; y = Reshape x t");
    assert_eq!(ops(&graph.outputs("y").model(18).import().unwrap().0), ["reshape"]);
}

#[test]
fn names_of_sizes_become_distinct_symbols() {
    let ty = output_type("x: f32[batch size, past + 1, past - 1, ?, 3d]", "y = Relu x");
    assert_eq!(ty, "f32[batch_size, past_1, past_1_2, x_3, _3d]");
}

#[test]
fn two_names_for_one_size_are_a_condition() {
    let imported = Graph::new("a: f32[n]; b: f32[m]").nodes("y = Add a b").outputs("y").model(18).import().unwrap();
    let two = tensor("f32[2]", "[1, 2]");
    assert_eq!(run(&imported, &[two.clone(), two.clone()]).unwrap(), [tensor("f32[2]", "[2, 4]")]);
    assert_eq!(run(&imported, &[two, noise(&[3])]).unwrap_err().kind(), ErrorKind::Condition);
}

#[test]
fn a_size_divides_toward_zero_and_a_long_chain_of_divisions_is_a_condition() {
    let halved = |times: usize| {
        let steps: String = (0..times).map(|i| format!("a{i} = Sub n{i} 3; n{} = Div a{i} 2;", i + 1)).collect();
        let nodes = format!("n0 = Size x; {steps} end = Add n{times} 2; y = Range 0 end 1");
        Graph::new("x: f32[n]").nodes(&nodes).outputs("y").model(18).import().unwrap()
    };
    let length = |imported, n: usize| run(imported, &[noise(&[n])]).map(|results| results[0].len());
    let (once, often) = (halved(1), halved(7));
    assert_eq!([0, 2, 9].map(|n| length(&once, n).unwrap()), [1, 2, 5]);
    assert_eq!(length(&often, 1000).unwrap(), 6);
    assert_eq!(length(&often, 2).unwrap_err().kind(), ErrorKind::Condition);
}

#[test]
fn one_sliced_column_broadcasts() {
    let x = tensor("f32[1, 3]", "[1, 2, 4]");
    for (nodes, wanted) in [
        ("c = Slice x [-1] [9223372036854775807] [1]; y = Div x c", "[0.25, 0.5, 1]"),
        ("c = Slice x [0] [1] [1]; y = Sub c x", "[0, -1, -3]"),
        ("c = Slice x [1] [2] [1]; s = Shape x; y = Expand c s", "[2, 2, 2]"),
        ("c = Slice x [0] [1] [1]; s = Shape c; y = Expand x s", "[1, 2, 4]"),
    ] {
        let imported = Graph::new("x: f32[b, n]").nodes(nodes).outputs("y").model(18).import().unwrap();
        assert_eq!(run(&imported, std::slice::from_ref(&x)).unwrap(), [tensor("f32[1, 3]", wanted)], "{nodes}");
    }
}

#[test]
fn a_table_too_short_is_a_condition_even_if_only_its_shape_is_read() {
    let graph = Graph::new("x: f32[n]").with("table", noise(&[40]));
    let graph = graph.nodes("s = Shape x; rows = Slice table [0] s; y = Shape rows").outputs("y");
    let imported = graph.model(18).import().unwrap();
    assert_eq!(run(&imported, &[noise(&[7])]).unwrap(), [tensor("i64[1]", "[7]")]);
    assert_refused(run(&imported, &[noise(&[41])]), &["40 >= n"]);
}

#[test]
fn squeezing_every_unit_axis_needs_symbols_not_to_be_one() {
    let model = Graph::new("x: f32[n, 1]").nodes("y = Squeeze x").outputs("y").model(18);
    let (imported, one) = (model.import().unwrap(), noise(&[1, 1]));
    assert_eq!(run(&imported, &[noise(&[3, 1])]).unwrap()[0].shape(), [3]);
    assert_eq!(run(&imported, std::slice::from_ref(&one)).unwrap_err().kind(), ErrorKind::Condition);
    assert_eq!(model.import_for(&[("x", one)]).unwrap().0.outputs()[0].ty().rank(), 0);
}

#[test]
fn a_shape_from_an_inputs_value_is_bound_or_built_in() {
    let graph = Graph::new("x: f32[6]; shape: i64[2]; k: f32[]").nodes("r = Reshape x shape; y = Mul r k");
    let model = graph.outputs("y").model(18);
    for (shape, wanted) in [("[3, -1]", [3, 2]), ("[0, -1]", [6, 1]), ("[2, 3]", [2, 3])] {
        let inputs = [noise(&[6]), tensor("i64[2]", shape), noise(&[])];
        assert_eq!(run(&model.import().unwrap(), &inputs).unwrap()[0].shape(), wanted);
    }
    let summing = Graph::new("x: f32[6]; axes: i64[1]").nodes("y = ReduceSum x axes").outputs("y");
    assert_refused(summing.model(18).import(), &["ReduceSum", "value of `axes`"]);
    let given = [("x", noise(&[6])), ("shape", tensor("i64[2]", "[3, -1]")), ("k", noise(&[]))];
    let (diagram, _) = model.import_for(&given).unwrap();
    assert_eq!(diagram.inputs().iter().map(|port| port.name()).collect::<Vec<_>>(), ["x", "k"]);
    assert_eq!(diagram.outputs()[0].ty().to_string(), "f32[3, 2]");
    assert_refused(model.import_for(&[("x", noise(&[5]))]), &["`x` must be f32[6]"]);
}

/// The import of these nodes has `op` or lacks it, and agrees with the same nodes in `f64`, where nothing is fused.
#[track_caller]
fn assert_fusion(nodes: &str, op: &str, fuses: bool, mask: Tensor) {
    let inputs = [noise(&[2, 2, 3, 4]), noise(&[4]), mask];
    let import = |dtype: i64| {
        let operand = |word: &str| match word.parse::<f64>() {
            Ok(_) => (format!("c{word} = Cast {word} to={dtype};"), format!("c{word}")),
            Err(_) => (String::new(), word.to_owned()),
        };
        let (casts, words): (String, Vec<String>) = nodes.replace(';', " ;").split_whitespace().map(operand).unzip();
        let ports = format!("x = Cast x0 to={dtype}; w = Cast w0 to={dtype}; m = Cast m0 to={dtype}");
        let all = format!("{ports}; {casts} {}; out = Cast y to=1", words.join(" "));
        Graph::new("x0: f32[b, 2, s, 4]; w0: f32[4]; m0: f32[s, s]")
            .nodes(&all)
            .outputs("out")
            .model(17)
            .import()
            .unwrap()
    };
    let (single, double) = (import(1), import(11));
    assert_eq!((ops(&single.0).contains(&op), ops(&double.0).contains(&op)), (fuses, false), "{}", single.0);
    assert_close(&run(&single, &inputs).unwrap()[0], &run(&double, &inputs).unwrap()[0], nodes);
}

#[test]
fn norms_and_gates_are_fused_only_where_they_mean_the_same() {
    let norm =
        "p = Pow d 2.0; v = ReduceMean p axes=[-1]; e = Add v 0.01; r = Sqrt e; n = Div d r; g = Mul w n; y = Add g w";
    let gelu = |root: &str| format!("a = Div x {root}; e = Erf a; g = Add e 1.0; p = Mul x g; y = Mul p 0.5");
    let cubic = "h = Mul x 0.5; c = Pow x 3.0; k = Mul c 0.044715; s = Add x k; a = Mul s 0.7978846; t = Tanh a";
    for (nodes, op, fuses) in [
        (format!("u = ReduceMean x axes=[-1]; d = Sub x u; {norm}"), "layer_norm", true),
        (format!("u = ReduceMean x axes=[2]; d = Sub x u; {norm}"), "layer_norm", false),
        (format!("d = Identity x; {norm}"), "rms_norm", true),
        (format!("d = Identity x; {}", norm.replace("[-1]", "[1]")), "rms_norm", false),
        (
            format!(
                "u = ReduceMean x axes=[3]; d = Sub x u; {}",
                norm.replace("g = Mul w n", "o = Add n w; g = Mul o w")
            ),
            "layer_norm",
            true,
        ),
        (gelu("1.4142135"), "gelu", true),
        (gelu("1.41"), "gelu", false),
        (format!("{cubic}; g = Add t 1.0; y = Mul h g"), "gelu", true),
        ("g = Sigmoid x; y = Mul g x".to_owned(), "silu", true),
    ] {
        assert_fusion(&nodes, op, fuses, noise(&[3, 3]));
    }
}

#[test]
fn fused_attention_keeps_its_meaning_where_a_row_sees_nothing() {
    let scores = "v = Mul x w; k = Transpose v perm=[0,1,3,2]; p = MatMul x k; s = Div p 2.0";
    let masks = [noise(&[3, 3]), tensor("f32[3, 3]", r#"[0, "-inf", 0, "-inf", "-inf", "-inf", 0, 0, -1]"#)];
    for (logits, axis, fuses) in [
        ("l = Add m s", 3, true),
        ("l = Identity s", -1, true),
        ("h = Less m 0.0; l = Where h -3.4e38 s", -1, true),
        ("h = Less m 0.0; l = Where h -5.0 s", -1, true),
        ("l = Add m s", 2, false),
    ] {
        for mask in masks.clone() {
            assert_fusion(
                &format!("{scores}; {logits}; a = Softmax l axis={axis}; y = MatMul a v"),
                "attention",
                fuses,
                mask,
            );
        }
    }
}

#[test]
fn an_integer_product_is_exact_past_the_range_of_f32() {
    let weights = Tensor::new([1001, 1], vec![-128i8; 1001]).unwrap();
    let graph = Graph::new("x: u8[n, 1001]").with("w", weights).with("zero", Tensor::scalar(127i8));
    let imported = graph.nodes("y = MatMulInteger x w _ zero").outputs("y").model(11).import().unwrap();
    let x = Tensor::new([1, 1001], vec![255u8; 1001]).unwrap();
    assert_eq!(run(&imported, &[x]).unwrap()[0].as_slice::<i32>().unwrap(), [-255 * 255 * 1001]);
}

#[test]
fn branches_read_outer_wires_params_and_sizes() {
    let then = Graph::new("").nodes("a = Reshape twice s; b = Gather w 39; t = Add a b").outputs("t");
    let otherwise = Graph::new("").nodes("e = ConstantOfShape s").outputs("e");
    let graph = Graph::new("x: f32[n]; c: bool[1]").with("w", Tensor::vector(vec![10f32; 40]));
    let graph = graph.subgraph("T", then).subgraph("E", otherwise);
    let nodes = "twice = Concat x x axis=0; s = Shape twice; y = If c then_branch=T else_branch=E";
    let imported = graph.nodes(nodes).outputs("y").model(18).import().unwrap();
    for (condition, wanted) in [("[true]", "[11, 12, 11, 12]"), ("[false]", "[0, 0, 0, 0]")] {
        let inputs = [tensor("f32[2]", "[1, 2]"), tensor("bool[1]", condition)];
        assert_eq!(run(&imported, &inputs).unwrap(), [tensor("f32[4]", wanted)]);
    }
}

#[test]
fn a_scan_follows_its_axes_and_directions() {
    let body =
        Graph::new("sum: f32[1]; row: f32[1]").nodes("part = Mul row k; next = Add sum part").outputs("next next");
    let scan = "last all = Scan [0.0] x body=B num_scan_inputs=1 scan_input_axes=[1] scan_input_directions=[1] scan_output_axes=[-1]";
    let graph = Graph::new("x: f32[1, n]; k: f32[]").subgraph("B", body).nodes(scan).outputs("last all");
    let results = run(&graph.model(18).import().unwrap(), &[tensor("f32[1, 3]", "[1, 2, 3]"), Tensor::scalar(2f32)]);
    assert_eq!(results.unwrap(), [tensor("f32[1]", "[12]"), tensor("f32[1, 3]", "[6, 10, 12]")]);
}

#[test]
fn functions_are_inlined_with_their_callers_attributes() {
    let graph = Graph::new("x: f32[2]").function("Inner", "y = LeakyRelu x alpha=@slope");
    let graph =
        graph.function("Outer", "a = local.Inner x slope=@by; y = local.Inner a").nodes("y = local.Outer x by=0.5");
    let results = run(&graph.outputs("y").model(18).import().unwrap(), &[tensor("f32[2]", "[-200, 3]")]).unwrap();
    assert_close(&results[0], &tensor("f32[2]", "[-1, 3]"), "0.5, then the default 0.01");
}

#[test]
fn functions_that_recurse_or_multiply_are_refused() {
    let calling = |graph: Graph| graph.nodes("y = local.F0 x").outputs("y").model(18).import();
    assert_refused(calling(Graph::new("x: f32[]").function("F0", "y = local.F0 x")), &["recurse"]);
    let doubling = (0..40).fold(Graph::new("x: f32[]"), |graph, level| {
        graph.function(&format!("F{level}"), &format!("a = local.F{0} x; y = local.F{0} a", level + 1))
    });
    assert_refused(calling(doubling), &["4000000 nodes"]);
}

#[test]
fn a_refusal_lists_every_blocker() {
    let nodes =
        "a = Det x; b = Det a; c = BitCast b; d = vendor.Magic x; e = Relu x novel=1; f = MatMul x x; g = Add x z";
    let refused = Graph::new("x: f32[2, 3]").nodes(nodes).outputs("c d e f g").model(18).import();
    let words =
        ["Det (2 times, first `a`)", "BitCast (`c`)", "vendor.Magic", "`novel`", "contract 3 with 2", "reads `z`"];
    assert_refused(refused, &words);
}

#[test]
fn other_opsets_and_other_files_are_refused() {
    let graph = Graph::new("x: f32[2]").nodes("y = Relu x").outputs("y");
    assert_refused(graph.model(30).import(), &["opset 30"]);
    assert_refused(graph.model(6).import(), &["opset 6"]);
    let (folder, whole) = (Folder::new(), graph.file(18).0);
    for (contents, word) in [(&b""[..], "no graph"), (&whole[..20], "not an ONNX"), (b"version https://git-lfs", "LFS")]
    {
        assert_refused(Model::open(folder.with("m.onnx", contents)), &[word]);
    }
}

#[test]
fn no_op_panics_on_operands_or_attributes_that_do_not_fit() {
    let inputs = "a: f32[]; b: f32[n]; c: f32[2, 3]; d: f32[n, 2, 4]; e: f32[1, 2, m, 4]; i: i64[n, 2]; u: u8[2, 2]";
    let operands = "a b c d e i u _ 0 [1] [-1] [0,2] [2,2,1,1] [0.5] [9223372036854775807] [-9223372036854775808,1]";
    let attributes = "axis=-1 axis=7 axes=[0,0] kernel_shape=[2,2] kernel_shape=[] strides=[9223372036854775807,1] group=0 \
                      blocksize=0 equation=...ii,j num_groups=-2 size=3 to=9 batch_dims=-1 q_num_heads=0 ceil_mode=1";
    let [operands, attributes]: [Vec<&str>; 2] = [operands, attributes].map(|words| words.split_whitespace().collect());
    let (mut rng, mut imported) = (fastrand::Rng::with_seed(8), 0);
    for op in onnx::supported_ops() {
        for _ in 0..30 {
            let mut some = |words: &[&str], most| {
                Vec::from_iter((0..rng.usize(..=most)).map(|_| words[rng.usize(..words.len())])).join(" ")
            };
            let node = format!("y z = {op} {} {}", some(&operands, 5), some(&attributes, 2));
            let node = &node.replacen("y z", if rng.u8(..4) == 0 { "y z" } else { "y" }, 1);
            imported += usize::from(Graph::new(inputs).nodes(node).outputs("y").model(rng.i64(7..30)).import().is_ok());
        }
    }
    assert!(imported > 100, "only {imported} of the nodes were valid");
}
