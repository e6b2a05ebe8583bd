//! The native kernel of non-maximum suppression against the op's definition, which `run` compares.

use marline::Tensor;

use crate::runs::{build, run};

#[test]
fn the_kernel_keeps_the_boxes_that_the_definition_does() {
    let types = ["f32[b, n, 4]", "f32[b, c, n]", "f32[]", "i64[]"];
    let diagram = build(&types, |_, x| vec![x[0].non_max_suppression(x[1], x[2], 0.1, x[3])]);
    let mut rng = fastrand::Rng::with_seed(2);
    let mut most = 0;
    for (count, overlap, limit) in
        [(0, 0.5f32, 9i64), (1, 0.5, 9), (90, 0.5, 99), (90, 0.0, 99), (40, 0.25, 3), (9, 0.5, -1)]
    {
        // Coarse values make ties, flipped corners and boxes with no area.
        let boxes = (0..2 * count * 4).map(|_| f32::from(rng.u8(..12))).collect();
        let scores =
            (0..6 * count).map(|_| if rng.u8(..20) == 0 { f32::NAN } else { f32::from(rng.u8(..8)) }).collect();
        let (boxes, scores) = (Tensor::new([2, count, 4], boxes).unwrap(), Tensor::new([2, 3, count], scores).unwrap());
        most = most.max(run(&diagram, &[boxes, scores, Tensor::scalar(overlap), Tensor::scalar(limit)])[0].shape()[0]);
    }
    assert!(most > 6 * 32, "only {most} boxes were kept, which fills few of the kernel's blocks");
}
