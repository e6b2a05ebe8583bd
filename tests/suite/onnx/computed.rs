//! Models whose sizes come from data, and random ones.

use marline::{Diagram, ErrorKind, Tensor, Weights};

use crate::onnx_writer::{Graph, run, tensor};

fn import(graph: Graph) -> (Diagram, Weights) {
    graph.outputs("y").model(18).import().unwrap()
}

#[test]
fn only_the_computed_elements_of_a_shape_are_bound() {
    let nodes = "s = Shape x; n = ReduceSum counts; all = Concat n s [1] axis=0; ones = Equal all [-1]; \
                 shape = Where ones [1] all; column = Unsqueeze x [1]; y = Expand column shape";
    let imported = import(Graph::new("x: f32[b]; counts: i64[k]").nodes(nodes));
    assert_eq!(imported.0.outputs()[0].ty().to_string(), "f32[_1, b, 1]");
    let outputs = run(&imported, &[tensor("f32[1]", "[7]"), tensor("i64[2]", "[1, 2]")]).unwrap();
    assert_eq!(outputs, [tensor("f32[3, 1, 1]", "[7, 7, 7]")]);
}

#[test]
fn a_branch_may_give_nothing_where_the_other_selects() {
    let graph = Graph::new("x: f32[n]")
        .subgraph("NOTHING", Graph::new("").nodes("t = Slice [0.0] [0] [0]").outputs("t"))
        .subgraph(
            "PEAKS",
            Graph::new("").nodes("top = ReduceMax some; m = Equal some top; e = Compress some m").outputs("e"),
        )
        .nodes("big = Greater x 1.0; some = Compress x big; n = Size some; none = Equal n 0")
        .nodes("y = If none then_branch=NOTHING else_branch=PEAKS");
    let imported = import(graph);
    assert_eq!(run(&imported, &[tensor("f32[4]", "[3, 0, 2, 3]")]).unwrap(), [tensor("f32[2]", "[3, 3]")]);
    assert_eq!(run(&imported, &[tensor("f32[1]", "[0]")]).unwrap(), [tensor("f32[0]", "[]")]);
}

#[test]
fn a_sequence_of_any_length_is_read_at_fixed_places() {
    let imported = import(Graph::new("x: f32[n]").nodes("s = SplitToSequence x 2; y = SequenceAt s 1"));
    assert_eq!(run(&imported, &[tensor("f32[3]", "[1, 2, 3]")]).unwrap(), [tensor("f32[1]", "[3]")]);
    assert_eq!(run(&imported, &[tensor("f32[2]", "[1, 2]")]).unwrap_err().kind(), ErrorKind::Condition);
}

#[test]
fn random_ops_follow_the_seed() {
    let nodes = "a = RandomNormalLike x; b = RandomNormalLike x; on = Cast 1 to=9; c = Dropout x 0.75 on";
    let graph = Graph::new("x: f32[n]").nodes(nodes).outputs("a b c");
    let inputs = [Tensor::vector(vec![1f32; 400])];
    let with_seed = |seed| graph.model(18).with_seed(seed).import().unwrap();
    let draws = run(&with_seed(1), &inputs).unwrap();
    assert_ne!(draws[0], draws[1]);
    let kept = draws[2].as_slice::<f32>().unwrap().iter().filter(|&&x| x == 4.0).count();
    assert!((70..130).contains(&kept), "{kept} of 400 were kept");

    let (diagram, mut weights) = with_seed(2);
    assert_ne!(run(&(diagram.clone(), weights.clone()), &inputs).unwrap()[0], draws[0]);
    weights.insert("random_seed", Tensor::scalar(1u64));
    assert_eq!(run(&(diagram, weights), &inputs).unwrap(), draws);
}

#[test]
fn the_exported_phase_of_a_real_bin_is_as_in_pytorch() {
    let nodes = "s = STFT x 3 _ 3; re = Gather s 0 axis=3; im = Gather s 1 axis=3; slope = Div im re; angle = Atan slope; \
                 above = Greater im 0.0; up = Add angle 3.0; down = Sub angle 3.0; turned = Where above up down; \
                 behind = Less re 0.0; y = Where behind turned angle";
    let imported = import(Graph::new("x: f32[1, n]").nodes(nodes));
    let phases = run(&imported, &[tensor("f32[1, 6]", "[-1, -2, -1, 0, 0, 0]")]).unwrap()[0].to_vec::<f32>().unwrap();
    assert!(phases[0] == 3.0 && phases.iter().all(|phase| phase.is_finite()), "{phases:?}");
}

#[test]
fn a_tree_that_is_no_tree_is_refused() {
    let refusal = |children: &str| {
        let node = format!(
            "y = ai.onnx.ml.TreeEnsembleRegressor x n_targets=1 nodes_treeids=[0,0] nodes_nodeids=[0,1] \
             nodes_featureids=[0,0] nodes_values=[0.5,0.5] nodes_modes=[\"BRANCH_LT\",\"LEAF\"] nodes_truenodeids=[1,0] \
             nodes_falsenodeids={children} target_treeids=[0] target_nodeids=[1] target_ids=[0] target_weights=[1.0]"
        );
        Graph::new("x: f32[n, 1]").nodes(&node).outputs("y").model(18).import().unwrap_err().to_string()
    };
    assert!(refusal("[0,0]").contains("a cycle"));
    assert!(refusal("[5,0]").contains("no node 5 in tree 0"));
    assert!(refusal("[1]").contains("needs 2 numbers in `nodes_falsenodeids`"));
}
