//! The kernels that only gradients use, against their definitions.

use super::{CLOSE, Case, input};
use crate::ops::dropout::Dropout;
use crate::{Attention, DType};

#[test]
fn attention_passes_gradients_back_under_every_kind_of_mask() {
    let causal = || Attention::default().causal(true);
    let cases = [
        (100, 210, None, causal()),
        (19, 9, None, causal()),
        (17, 40, Some("bool[17, 40]"), Attention::default()),
        (6, 2, Some("bool[6, 2]"), Attention::default().fill(-3.0)),
        (5, 7, Some("f32[4, 1, 7]"), causal().scale(0.7)),
    ];
    for (queries, keys, mask, settings) in cases {
        let mut case = Case::new(DType::F32, |g| {
            let q = input(g, "q", &[1, queries, 4, 6]).swap_axes(1, 2);
            let (k, v) = (input(g, "k", &[1, 2, keys, 6]), input(g, "v", &[1, 2, keys, 17]));
            vec![q.attention(k, v, mask.map(|ty| g.input("mask", ty)), settings.clone()).sin().sum(..)]
        });
        case.differentiate("y0");
        case.check(&["attention_gradient("], 4.0 * CLOSE);
    }
}

#[test]
fn dropout_draws_the_same_masks_in_every_kernel() {
    for (queries, keys, mask) in [(100, 210, None), (1, 9, None), (17, 40, Some("bool[17, 40]"))] {
        let mut case = Case::new(DType::F32, |g| {
            let seeds = |key: u64| g.full(DType::U64, (), key).random_bits([1, 4, queries, 1]);
            let q = input(g, "q", &[1, queries, 4, 6]).swap_axes(1, 2);
            let (k, v) = (input(g, "k", &[1, 2, keys, 6]), input(g, "v", &[1, 2, keys, 17]));
            let rest = [k, v].into_iter().chain(mask.map(|ty| g.input("mask", ty))).chain([seeds(1)]);
            let y = q.then(Attention::default().causal(true).dropout(0.3), &Vec::from_iter(rest));
            vec![y.then(Dropout { rate: 0.4.into() }, &[seeds(2)]).sin().sum(..)]
        });
        case.differentiate("y0");
        case.check(&["attention(", "attention_gradient(", "dropout("], 4.0 * CLOSE);
    }
}

#[test]
fn norms_pass_gradients_back_a_row_at_a_time() {
    let mut case = Case::new(DType::F32, |g| {
        let (x, weight) = (input(g, "x", &[3, 7, 45]).swap_axes(0, 1), input(g, "weight", &[45]));
        vec![(x.layer_norm(weight, weight, 1e-5).sin() * x.rms_norm(weight, 1e-3)).sum(..)]
    });
    case.differentiate("y0");
    case.check(&["layer_norm_gradient(", "rms_norm_gradient("], 4.0 * CLOSE);
}
