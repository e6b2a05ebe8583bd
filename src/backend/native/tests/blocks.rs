//! Weights in block formats.

use serde_json::json;

use super::{CLOSE, Case, input};
use crate::blocks::{Block, Format, Reader, Unit, formats};
use crate::{DType, Tensor, Type, f16};

/// Any codes and multiples, with units that keep the weights small.
fn random_blocks(format: &'static Format, rows: usize, each: usize) -> Tensor {
    let (mut random, reader, mut block) = (fastrand::Rng::with_seed(7), Reader::new(format), Block::default());
    let mut bytes: Vec<u8> = (0..rows * each * format.bytes).map(|_| random.u8(..)).collect();
    for bytes in bytes.chunks_exact_mut(format.bytes) {
        reader.read(bytes, &mut block);
        block.units = [0; 2].map(|_| match format.scale.unit {
            Unit::F16(_) => f16::from_f32((random.f32() - 0.5) / 64.0).to_bits(),
            Unit::Exponent(_) => random.u16(0..125),
        });
        reader.write(&block, bytes);
    }
    Tensor::new([rows, each * format.bytes], bytes).unwrap()
}

#[test]
fn every_format_multiplies_and_is_looked_up_where_it_is_packed() {
    for &format in formats::ALL {
        let (name, depth) = (format.name, 2 * format.weights);
        Case::new(DType::F32, |g| {
            let blocks = g.constant(random_blocks(format, 21, 2));
            let products =
                [1, 2, 11].map(|rows| input(g, &format!("x{rows}"), &[rows, depth]).block_matmul(blocks, name));
            let rows = blocks.gather(g.input("ids", "i64[7]"), 0).unpack_blocks(name);
            [&products[..], &[rows]].concat()
        })
        .check(&[&format!("linear.{name}("), "lookup.packed", "unpack_blocks"], CLOSE);
    }
}

#[test]
fn the_largest_sums_do_not_overflow() {
    for &format in formats::ALL {
        let (mut block, mut bytes) = (Block::default(), vec![0; format.bytes]);
        let largest = format.codes.values().max_by_key(|value| value.unsigned_abs()).unwrap();
        let code =
            if format.codes.bits() == 8 { format.codes.bits_of(largest) } else { (1 << format.codes.bits()) - 1 };
        (block.codes, block.units, block.multiples[1]) = ([code; 256], [128, 0], [0; 16]);
        Reader::new(format).write(&block, &mut bytes);
        Case::new(DType::F32, |g| {
            let blocks = g.constant(Tensor::new([1, format.bytes], bytes.clone()).unwrap());
            // Whole numbers, so that the order of the sums hardly matters.
            let alike = input(g, "x", &[5, 1]).sign().broadcast([5, format.weights]) * 127.0;
            vec![alike.block_matmul(blocks, format.name)]
        })
        .check(&["linear"], CLOSE);
    }
}

#[test]
fn rows_meet_the_matrices_that_they_choose() {
    for (stored, rows, own) in [(DType::F32, 1, 1), (DType::BF16, 40, 1), (DType::F16, 9, 3)] {
        let mut case = Case::new(stored, |g| {
            let (x, choices) = (input(g, "x", &[rows, own, 64]), g.input("choices", Type::new(DType::I64, [rows, 3])));
            let blocks = g.constant(random_blocks(&formats::q5_1::FORMAT, 5 * 21, 2)).reshape((5, 21, 48));
            let products = [
                x.routed_matmul(g.param("stack", [5, 21, 64]), choices),
                x.routed_matmul(input(g, "live", &[5, 21, 64]), choices),
                g.op("routed_matmul", json!({"format": "q5_1"}), &[x, blocks, choices])[0],
            ];
            [&products[..], &[(products[0] * products[1]).sum(..)]].concat()
        });
        case.check(&["routed(", "routed.q5_1("], 10.0 * CLOSE);
        case.differentiate("y3");
        case.check(&["routed("], 10.0 * CLOSE);
    }
}
