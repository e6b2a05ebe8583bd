//! Importing ONNX models: symbolic shapes, fusion, bodies, external data and refusals.

#[cfg(feature = "cli")]
mod commands;
mod computed;
mod export;

use std::collections::BTreeSet;

use marline::onnx::{self, Model};
use marline::{Diagram, ErrorKind, Ndarray, Tensor, Weights};

use crate::onnx_writer::{Graph, Message, assert_close, run, tensor, tensor_header};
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
fn large_tensors_are_params_and_listed_elements_are_read() {
    let small = tensor("i8[2]", "[-3, 4]");
    let graph = Graph::new("").with("large", noise(&[40])).with("unused", noise(&[41]));
    let graph = graph.initializer(tensor_header("small", &small).int(5, -3).int(5, 4)).outputs("large small");
    let imported = graph.model(18).import().unwrap();
    assert_eq!(imported.1.names().collect::<Vec<_>>(), ["large"]);
    assert_eq!(run(&imported, &[]).unwrap(), [noise(&[40]), small]);
}

#[test]
fn small_weights_and_biases_are_params_and_settings_are_not() {
    let graph = Graph::new("x: f32[1, 1, 2, 2]").with("mask", tensor("f32[2]", r#"[0, "-inf"]"#));
    let graph = graph.with("scales", tensor("f32[4]", "[1, 1, 2, 2]")).with("shape", tensor("i64[1]", "[4]"));
    let graph = graph.with("eps", noise(&[1])).with("column", noise(&[2, 1])).with("w", noise(&[1, 1, 1, 1]));
    let graph = graph.with("b", noise(&[1])).with("v", noise(&[2])).function("Shift", "y = Identity x");
    for (nodes, wanted) in [
        ("y = Conv x w b", vec!["b", "w"]),
        ("p = MatMul x column; same = local.Shift b; y = Add same p", vec!["b", "column"]),
        ("y = LayerNormalization x v", vec!["v"]),
        ("d = Div x eps; y = Mul d v", vec!["v"]),
        ("y = BatchNormalization x b b eps eps", vec!["b"]),
        ("y = Add x v", vec!["v"]),
        ("a = Add x eps; m = Mul a v; y = Add m mask", vec![]),
        ("y = Resize x _ scales", vec![]),
        ("y = Reshape x shape", vec![]),
        ("y = QuantizeLinear x v axis=2", vec![]),
    ] {
        let (_, weights) = graph.clone().nodes(nodes).outputs("y").model(18).import().unwrap();
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(weights.names())), wanted, "{nodes}");
    }
}

#[test]
fn weights_that_lack_a_small_bias_run_with_the_files_and_training_moves_it() {
    let graph = Graph::new("x: f32[n, 40]").with("w", noise(&[40, 1])).with("b", tensor("f32[1]", "[3]"));
    let graph = graph.nodes("y = Gemm x w b; loss = ReduceMean y keepdims=0").outputs("loss");
    let (diagram, _) = graph.model(18).import().unwrap();
    let old = Weights::from_iter([("w", Tensor::new([40, 1], vec![0f32; 40]).unwrap())]);
    let x = [noise(&[2, 40])];
    assert_eq!(run(&(diagram.clone(), old.clone()), &x).unwrap(), [Tensor::scalar(3f32)]);
    assert_refused(diagram.prepare(Ndarray::new(), &Weights::new()), &["lack the param w"]);

    let trainer = marline::train::Trainer::new(&diagram, "loss").optimizer(marline::train::Optimizer::sgd(0.0));
    let trained = trainer.learning_rate(1.0).epochs(1).fit(Ndarray::new(), &x, &old).unwrap();
    assert_eq!(trained.get("b").unwrap(), tensor("f32[1]", "[2]"));
}

#[test]
fn a_default_is_found_within_a_branch_and_a_scope() {
    let then = Graph::new("").with("b", tensor("f32[2]", "[1, 2]")).nodes("t = Add x b").outputs("t");
    let graph = Graph::new("x: f32[2]; c: bool[]").subgraph("T", then).nodes("y = If c then_branch=T else_branch=T");
    let diagram = graph.outputs("y").model(18).import().unwrap().0.scoped("outer").unwrap();
    assert_eq!(diagram.params()[0].name(), "outer.b");
    let inputs = [tensor("f32[2]", "[10, 20]"), Tensor::scalar(true)];
    assert_eq!(run(&(diagram, Weights::new()), &inputs).unwrap(), [tensor("f32[2]", "[11, 22]")]);
}

#[cfg(unix)]
#[test]
fn external_data_may_be_a_blob_that_a_cache_shares() {
    let (folder, w) = (Folder::new(), noise(&[40]));
    let location = Message::default().bytes(1, "location").bytes(2, "m.data");
    let graph = Graph::new("").initializer(tensor_header("w", &w).int(14, 1).bytes(13, location)).outputs("w");
    let model = folder.with("hub/models--a--b/snapshots/0123/onnx/m.onnx", graph.file(18));
    let blob = folder.path("hub/models--a--b/blobs/etag");
    std::fs::create_dir(blob.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(&blob, model.with_file_name("m.data")).unwrap();
    let import = |target: &str| {
        std::os::unix::fs::symlink(folder.with(target, w.as_bytes()), &blob).unwrap();
        let read = Model::open(&model).unwrap().import().and_then(|(_, weights)| weights.get("w"));
        std::fs::remove_file(&blob).unwrap();
        read
    };
    assert_eq!(import("hub/blobs/ab/abcd").unwrap(), w);
    assert_refused(import("hub/other"), &["outside the model's folder"]);
}

#[test]
fn external_data_is_read_from_inside_the_models_folder_only() {
    let (folder, w) = (Folder::new(), noise(&[40]));
    std::fs::create_dir(folder.path("model")).unwrap();
    let data = [&[0; 3], w.as_bytes()].concat();
    let (outside, _) = (folder.with("outside.bin", &data), folder.with("model/inside.bin", &data));
    let import = |location: &str, offset: &str| {
        let entry = |key, value| Message::default().bytes(1, key).bytes(2, value);
        let tensor =
            tensor_header("w", &w).int(14, 1).bytes(13, entry("location", location)).bytes(13, entry("offset", offset));
        Model::open(folder.with("model/m.onnx", Graph::new("").initializer(tensor).outputs("w").file(18)))?.import()
    };
    assert_eq!(import("./inside.bin", "3").unwrap().1.get("w").unwrap(), w);
    assert_refused(import("inside.bin", "4"), &["`w`", "past the end"]);
    assert_refused(import("absent.bin", "0"), &["absent.bin"]);
    assert_refused(import("../outside.bin", "3"), &["outside the model's folder"]);
    assert_refused(import(outside.to_str().unwrap(), "3"), &["outside the model's folder"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.path("model/link.bin")).unwrap();
        assert_refused(import("link.bin", "3"), &["outside the model's folder"]);
    }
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

#[cfg(feature = "cli")]
#[test]
fn the_commands_take_onnx_files() {
    let folder = Folder::new();
    let graph = Graph::new("x: i64[n]").with("w", Tensor::vector(Vec::from_iter(100..140i64)));
    folder.with("m.ONNX", graph.nodes("y = Gather w x").outputs("y").file(18));
    folder.with("ones.onnx", Graph::new("x: i64[1]").nodes("y = Expand 1 x").outputs("y").file(18));
    folder.stdout("import m.ONNX -o m.json");
    for (graph, wanted) in [("m.ONNX", vec![102]), ("m.json", vec![102]), ("ones.onnx", vec![1, 1])] {
        assert_eq!(folder.json(&format!("run {graph} --input x=[2]"))["y"]["data"], serde_json::json!(wanted));
    }
    folder.with("axis.onnx", Graph::new("x: i64[1]").nodes("y = Unsqueeze 1 x").outputs("y").file(18));
    folder.assert_fails("import axis.onnx -o axis.json", 1, &["Unsqueeze", "`x`"]);
    folder.assert_fails("import m.ONNX -o m.ONNX", 2, &["would replace"]);
    assert!(!folder.path("axis.json").exists());
}

#[cfg(feature = "cli")]
#[test]
fn import_fixes_the_sizes_that_it_is_given() {
    let folder = Folder::new();
    let graph = Graph::new("x: f32[b, n]").subgraph("T", Graph::new("").nodes("t = Squeeze x [1]").outputs("t"));
    let graph = graph.subgraph("E", Graph::new("").nodes("e = Identity x").outputs("e"));
    let nodes = "s = Shape x start=1; c = Equal s 1; y = If c then_branch=T else_branch=E";
    folder.with("m.onnx", graph.nodes(nodes).outputs("y").file(18));
    folder.assert_fails("import m.onnx -o m.json", 1, &["If"]);
    folder.stdout("import m.onnx --dim n=1 -o m.json");
    assert_eq!(Diagram::load(folder.path("m.json")).unwrap().outputs()[0].ty().to_string(), "f32[b]");
    folder.assert_fails("import m.onnx --dim m=1 -o m.json", 1, &["no symbol `m`", "b, n"]);
    folder.assert_fails("import m.onnx --dim n=1,n=2 -o m.json", 2, &["twice"]);
    folder.with("ones.onnx", Graph::new("count: i64[1]").nodes("y = Expand 1 count").outputs("y").file(18));
    folder.with("axis.onnx", Graph::new("axis: i64[1]").nodes("y = Unsqueeze 1 axis").outputs("y").file(18));
    folder.assert_fails("import axis.onnx -o m.json", 1, &["--dim axis=N"]);
    folder.stdout("import ones.onnx --dim count=2 -o m.json");
    assert_eq!(folder.json("run m.json")["y"]["data"].to_string(), "[1,1]");
}

#[cfg(feature = "cli")]
#[test]
fn a_run_takes_a_rank_that_the_file_omits_from_the_tensor() {
    let folder = Folder::new();
    folder.with("m.onnx", Graph::new("").unranked("x").nodes("y = Shape x").outputs("y").file(18));
    for (x, shape) in [("5", "[]"), ("[1,2]", "[2]"), ("[[[1,2]]]", "[1,1,2]")] {
        assert_eq!(folder.json(&format!("run m.onnx --input x={x}"))["y"]["data"].to_string(), shape);
    }
    folder.assert_fails("import m.onnx -o m.json", 1, &["`x`", "number of axes"]);
}
