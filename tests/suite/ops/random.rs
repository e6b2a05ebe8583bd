//! Draws have the same bits on both backends, which `run` checks, and the right distributions.

use marline::{DType, Tensor};

use crate::runs::{build, run};

const COUNT: usize = 20_000;

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.scalars().map(|number| number.to_f64()).collect()
}

/// Kolmogorov and Smirnov's distance from the uniform distribution, which exceeds 2 once in 1,500 samples.
fn distance_from_uniform(mut draws: Vec<f64>) -> f64 {
    draws.sort_by(f64::total_cmp);
    let gaps = draws.iter().enumerate().map(|(rank, draw)| (draw - rank as f64 / COUNT as f64).abs());
    gaps.fold(0.0, f64::max) * (COUNT as f64).sqrt()
}

#[test]
fn draws_are_distributed_as_they_should_be() {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let diagram = build(&["u64[]"], |_, key| {
            let [first, second] = key[0].split_key();
            vec![first.random_uniform(dtype, [COUNT]), second.random_normal(dtype, [COUNT])]
        });
        let draws = run(&diagram, &[Tensor::scalar(7u64)]);
        let (uniform, normal) = (numbers(&draws[0]), numbers(&draws[1]));
        assert!(uniform.iter().all(|draw| (0.0..1.0).contains(draw)));
        let correlation = uniform.iter().zip(&normal).map(|(a, b)| (a - 0.5) * b).sum::<f64>() / COUNT as f64;
        assert!(correlation.abs() < 0.01, "{dtype}: {correlation}");
        let quantiles = normal.iter().map(|draw| 0.5 + 0.5 * libm::erf(draw / 2f64.sqrt())).collect();
        assert!(distance_from_uniform(uniform) < 2.0 && distance_from_uniform(quantiles) < 2.0, "{dtype}");
        assert_ne!(draws, run(&diagram, &[Tensor::scalar(8u64)]));
    }
}

#[test]
fn a_normal_draw_is_the_box_muller_transform_of_its_bits() {
    for (dtype, tolerance) in [(DType::F32, 2e-5), (DType::F64, 1e-13)] {
        let diagram =
            build(&["u64[]"], |_, key| vec![key[0].random_bits([COUNT]), key[0].random_normal(dtype, [COUNT])]);
        let results = run(&diagram, &[Tensor::scalar(u64::MAX)]);
        for (&bits, draw) in results[0].as_slice::<u64>().unwrap().iter().zip(numbers(&results[1])) {
            let [radial, angular] =
                [bits as u32, (bits >> 32) as u32].map(|word| (f64::from(word) + 0.5) / 2f64.powi(32));
            let exact = (-2.0 * radial.ln()).sqrt() * ((angular - 0.5) * std::f64::consts::PI).sin();
            assert!((draw - exact).abs() < tolerance, "{draw} is not {exact}");
        }
    }
}
