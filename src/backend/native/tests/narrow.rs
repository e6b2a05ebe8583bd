//! Arithmetic on bytes and halves.

use std::sync::Arc;

use super::{CLOSE, Case, input};
use crate::backend::native::kernels::Cpu;
use crate::backend::native::kernels::matmul::pairs::Pairing;
use crate::backend::native::simd::Isa;
use crate::{Conv, DType, Native, Quantization, Type, nn};

#[test]
fn integer_products_are_exact() {
    let cases: [(&[usize], &[usize]); 6] = [
        (&[1, 67], &[67, 83]),
        (&[2, 19, 5], &[5, 130]),
        (&[70], &[70, 3]),
        (&[3, 0], &[0, 4]),
        (&[9, 6], &[2, 6, 17]),
        (&[6], &[2, 6, 3]),
    ];
    for (index, (a, b)) in cases.into_iter().cycle().take(24).enumerate() {
        let [left, right] = [index / 6 % 2, index / 12].map(|signed| [DType::U8, DType::I8][signed]);
        Case::new(DType::F32, |g| {
            let stored = g.root().typed_param("w", Type::new(right, b));
            let columns = &b[b.len() - index / 6 % 2..];
            let zeros = [g.input("zero", Type::new(left, ())), g.input("zeros", Type::new(right, columns))];
            let x = g.input("x", Type::new(left, a));
            let requantized =
                (x.integer_matmul(g.input("v", Type::new(right, b)), zeros).cast(DType::F32) / 64.0).round().cast(left);
            vec![x.integer_matmul(stored, zeros), requantized]
        })
        .check(&["linear.integer(", "linear.integer{div round}"], 0.0);
    }
}

#[test]
fn roundings_stay_inside_a_region() {
    Case::new(DType::F32, |g| {
        let x = input(g, "x", &[37, 41]) * 300.0;
        let through = |dtype| x.cast(dtype).cast(DType::F32);
        vec![through(DType::F16) + through(DType::BF16) + through(DType::U8) - through(DType::I8)]
    })
    .check(&["map{mul f16 bf16 add u8 add i8 sub}"], 0.0);
}

#[test]
fn a_graph_in_halves_has_no_casts_between_its_kernels() {
    let case = Case::new(DType::F32, |g| {
        let param = |name, ty: &str| g.root().typed_param(name, ty.parse().unwrap());
        let hidden = (g.input("x", "f16[9, 80]").matmul(param("w", "f16[80, 70]")) + param("b", "f16[70]")).relu();
        vec![hidden.matmul(param("v", "f16[70, 90]")).tanh()]
    });
    case.check(&["linear.f16{f16 add f16 relu f16}", "linear.f16{f16 tanh}"], 4e-3);
}

fn in_bf16() -> Case {
    let mut case = Case::new(DType::F32, |g| {
        let (rows, pixels) = (input(g, "rows", &[29, 1100]), input(g, "pixels", &[2, 6, 9, 8]));
        let settings = Conv::default().padding([[1, 0], [1, 1]]);
        let filtered = pixels.conv(g.param("filters", [20, 6, 2, 3]), Some(g.param("bias", [20])), settings);
        vec![nn::linear(g.scope("a"), rows, 83).relu(), filtered]
    });
    (case.diagram, case.weights) = case.diagram.quantize(&case.weights, Quantization::Bf16).unwrap();
    case
}

#[test]
fn bf16_products_follow_their_diagram() {
    in_bf16().check(&["linear.bf16{add relu}", "conv.2x3{add}", "map{bf16}"], CLOSE);
}

#[test]
fn multiplying_pairs_gives_the_bits_of_plain_multiply_adds() {
    let on = |pairing| {
        let mut cpu = Cpu::new(Isa::available()[0], 2);
        cpu.pairing = pairing;
        Native { cpu: Arc::new(cpu), setup: Ok(()) }
    };
    let case = in_bf16();
    assert!(case.run(on(Some(Pairing::Emulated))) == case.run(on(None)));
}
