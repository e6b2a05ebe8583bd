//! Each way of computing a Fourier transform, against the sum that defines it.

use std::f64::consts::TAU;

use marline::{Native, Tensor, Weights};

use crate::runs::build;

fn defining_sum(x: &[f64]) -> Vec<f64> {
    let length = x.len() / 2;
    let bin = |k: usize| {
        x.chunks(2).enumerate().fold([0.0; 2], |[re, im], (j, pair)| {
            let (sin, cos) = (-TAU * (j * k % length) as f64 / length as f64).sin_cos();
            [re + pair[0] * cos - pair[1] * sin, im + pair[0] * sin + pair[1] * cos]
        })
    };
    (0..length).flat_map(bin).collect()
}

#[test]
fn transforms_of_any_length_are_right_and_invert() {
    let mut rng = fastrand::Rng::with_seed(1);
    // Empty, one factor, several, a middling prime, and primes that need a convolution.
    for length in [0, 1, 2, 31, 400, 2048, 2 * 101, 257, 3 * 263] {
        let x: Vec<f64> = (0..4 * length).map(|_| rng.f64() - 0.5).collect();
        let wanted = [defining_sum(&x[..2 * length]), defining_sum(&x[2 * length..])].concat();
        for ty in [format!("f64[2, {length}, 2]"), "f64[b, n, 2]".to_owned()] {
            let diagram = build(&[&ty], |_, x| vec![x[0].fft(), x[0].fft().ifft()]);
            let program = diagram.prepare(Native::new(), &Weights::new()).unwrap();
            let results = program.run(&[Tensor::new([2, length, 2], x.clone()).unwrap()]).unwrap();
            for (got, wanted) in results.iter().zip([&wanted, &x]) {
                let errors = got.as_slice::<f64>().unwrap().iter().zip(wanted).map(|(a, b)| (a - b).abs());
                assert!(got.len() == wanted.len() && errors.into_iter().all(|error| error < 1e-11), "{length} as {ty}");
            }
        }
    }
}
