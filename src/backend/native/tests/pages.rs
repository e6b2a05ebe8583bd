//! The paged cache against its definition.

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
