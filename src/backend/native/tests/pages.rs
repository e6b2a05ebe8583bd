//! The paged cache and recurrent cells against their definitions.

use serde_json::json;

use super::{CLOSE, Case, input};
use crate::{DType, Tensor, Type};

#[test]
fn queries_of_several_texts_attend_to_their_own_pages() {
    let cases = [(DType::F32, 6, 21, None, 30), (DType::F16, 2, 80, Some(270), 1), (DType::F16, 10, 16, Some(3), 4)];
    for (dtype, heads, size, window, run) in cases {
        Case::new(DType::F32, |g| {
            let numbers = |values: Vec<i64>| g.constant(Tensor::new([values.len()], values).unwrap());
            let keys = g.input("keys", Type::new(dtype, [41, 2, 5, 16]));
            let values = g.input("values", Type::new(dtype, [41, 2, 16, size]));
            let new = [input(g, "k", &[3, 2, 5]), input(g, "v", &[3, 2, size]), numbers(vec![7, 655, -20])];
            let cache = g.op("write_pages", json!({}), &[&[keys, values], &new[..]].concat());

            let pages = numbers((0..72).map(|index| index * 7 % 41).collect()).reshape((2, 36));
            let texts = numbers([vec![1; run], vec![0, 1]].concat());
            let positions = numbers((500..500 + run as i64).chain([575, -1]).collect());
            let operands = [input(g, "q", &[run + 2, heads, 5]), cache[0], cache[1], pages, texts, positions];
            [g.op("paged_attention", json!({"window": window}), &operands), cache].concat()
        })
        .check(&["write_pages(", "paged_attention("], CLOSE);
    }
}

#[test]
fn scores_can_be_capped_and_share_their_weight_with_sinks() {
    for (cap, has_sinks) in [(Some(0.5), false), (None, true), (Some(2.0), true)] {
        Case::new(DType::F32, |g| {
            let numbers = |values: Vec<i64>| g.constant(Tensor::vector(values));
            let (q, keys, values) =
                (input(g, "q", &[3, 4, 5]), input(g, "k", &[20, 2, 5, 16]), input(g, "v", &[20, 2, 16, 7]));
            let pages = numbers((0..20).collect()).reshape((1, 20));
            let mut operands = vec![q, keys, values, pages, numbers(vec![0; 3]), numbers(vec![300, 4, -1])];
            operands.extend(has_sinks.then(|| input(g, "sinks", &[4])));
            g.op("paged_attention", json!({"cap": cap}), &operands)
        })
        .check(&["paged_attention("], CLOSE);
    }
}

#[test]
fn scores_can_have_a_bias_by_distance() {
    for (window, distances) in [(None, 1), (None, 290), (Some(40), 9)] {
        Case::new(DType::F32, |g| {
            let numbers = |values: Vec<i64>| g.constant(Tensor::vector(values));
            let (keys, values) = (input(g, "k", &[40, 2, 5, 16]), input(g, "v", &[40, 2, 16, 7]));
            let pages = numbers((0..40).collect()).reshape((2, 20));
            let tokens = [numbers(vec![1, 1, 0, 0]), numbers(vec![300, 330, 4, -1])];
            let (q, biases) = (input(g, "q", &[4, 4, 5]), input(g, "biases", &[4, distances]));
            g.op("paged_attention", json!({"window": window}), &[q, keys, values, pages, tokens[0], tokens[1], biases])
        })
        .check(&["paged_attention("], CLOSE);
    }
}

#[test]
fn tokens_go_through_their_cells_in_order() {
    for (size, taps, has_rates) in [(5, 1, false), (53, 4, true), (64, 3, false)] {
        Case::new(DType::F32, |g| {
            let [reads, writes] =
                [[0, 1, 2, 2, -1], [1, 2, 2, 3, 0]].map(|own| g.constant(Tensor::vector::<i64>(own.into())));
            let (x, filters) = (input(g, "x", &[5, size]), input(g, "filters", &[taps, size]));
            let convolved =
                g.op("recurrent_conv", json!({}), &[input(g, "a", &[4, taps - 1, size]), reads, writes, x, filters]);
            let [q, k] = ["q", "k"].map(|name| input(g, name, &[5, 2, 3]));
            let mut operands = vec![input(g, "b", &[4, 6, 3, size]), reads, writes, q, k, input(g, "v", &[5, 6, size])];
            operands
                .extend(["decays", "rates"][..1 + usize::from(has_rates)].iter().map(|name| input(g, name, &[5, 6])));
            [convolved, g.op("recurrent_attention", json!({}), &operands)].concat()
        })
        .check(&["recurrent_conv(", "recurrent_attention("], CLOSE);
    }
}
