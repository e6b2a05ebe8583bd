//! Symbolic sizes are sound: whatever the checker concludes holds for every value of the symbols.

use fastrand::Rng;
use marline::{DType, Diagram, Dim, ErrorKind, Ndarray, Pool, Tensor, Weights, Window, Wire, step};

use crate::runs::{build, counting, run, try_build, try_run};

const SYMBOLS: [&str; 3] = ["a", "b", "c"];

/// An expression, and its values at some points worked out with plain integers.
#[derive(Clone)]
struct Sample {
    dim: Dim,
    values: Vec<i64>,
}

fn floor_div(a: i64, b: i64) -> i64 {
    (a as f64 / b as f64).floor() as i64
}

fn points(rng: &mut Rng) -> Vec<[usize; 3]> {
    (0..24).map(|i| [(); 3].map(|()| rng.usize(..[2, 5, 20][i % 3]))).collect()
}

fn sample(rng: &mut Rng, points: &[[usize; 3]], depth: u32) -> Sample {
    let constant = |value: i64| Sample { dim: value.into(), values: vec![value; points.len()] };
    let join = |a: &Sample, b: &Sample, dim: fn(Dim, Dim) -> Dim, value: fn(i64, i64) -> i64| Sample {
        dim: dim(a.dim, b.dim),
        values: a.values.iter().zip(&b.values).map(|(&a, &b)| value(a, b)).collect(),
    };
    if depth == 0 {
        let Some(symbol) = Some(rng.usize(..5)).filter(|&i| i < 3) else { return constant(rng.i64(-3..7)) };
        return Sample {
            dim: Dim::symbol(SYMBOLS[symbol]),
            values: points.iter().map(|at| at[symbol] as i64).collect(),
        };
    }
    let other_depth = rng.u32(..depth);
    let (a, b) = (sample(rng, points, depth - 1), sample(rng, points, other_depth));
    match rng.u8(..8) {
        0 => join(&a, &b, |a, b| a + b, |a, b| a + b),
        1 => join(&a, &b, |a, b| a - b, |a, b| a - b),
        2 => join(&a, &b, |a, b| a * b, |a, b| a * b),
        3 => join(&a, &b, Dim::min, i64::min),
        4 => join(&a, &b, Dim::max, i64::max),
        5 if !b.values.contains(&0) => join(&a, &b, Dim::floor_div, floor_div),
        _ => join(&a, &constant([2, 3, 4, 6, -2][rng.usize(..5)]), Dim::floor_div, floor_div),
    }
}

fn samples(seed: u64, count: usize, depth: u32) -> (Vec<[usize; 3]>, Vec<Sample>) {
    let mut rng = Rng::with_seed(seed);
    let points = points(&mut rng);
    let samples = (0..count).map(|_| sample(&mut rng, &points, depth)).collect();
    (points, samples)
}

/// Gives each dim as an `i64[]`, and mentions every symbol.
fn evaluator(samples: &[Sample]) -> Diagram {
    let dims = samples.iter().map(|sample| sample.dim).chain(SYMBOLS.map(Dim::symbol));
    build(&[], |g, _| dims.map(|dim| g.dim(dim)).collect())
}

#[test]
fn the_normal_form_has_the_value_of_the_expression() {
    let (points, samples) = samples(1, 1500, 4);
    let program = evaluator(&samples).prepare(Ndarray::new(), &Weights::new()).unwrap();
    for (i, point) in points.iter().enumerate() {
        let sizes: Vec<_> = SYMBOLS.into_iter().zip(*point).collect();
        for (sample, value) in samples.iter().zip(program.run_with(&[], &sizes).unwrap()) {
            assert_eq!(value, Tensor::scalar(sample.values[i]), "{} at {point:?}", sample.dim);
        }
    }
}

#[test]
fn substituting_numbers_is_evaluating() {
    let (points, samples) = samples(2, 300, 4);
    let diagram = evaluator(&samples);
    for (i, point) in points.iter().enumerate().take(6) {
        let fixed = diagram.substitute(SYMBOLS.into_iter().zip(*point)).unwrap();
        for (sample, operation) in samples.iter().zip(fixed.boxes()) {
            assert_eq!(operation.attribute("value"), Some(sample.values[i].into()), "{} at {point:?}", sample.dim);
        }
    }
}

#[test]
fn a_printed_dim_parses_back() {
    for Sample { dim, .. } in samples(3, 3000, 4).1 {
        assert_eq!(dim.to_string().parse::<Dim>().unwrap(), dim);
    }
}

/// `max` drops an operand exactly when the checker proves an order.
#[test]
fn a_proved_order_holds_everywhere() {
    let (samples, mut proved) = (samples(4, 120, 3).1, 0);
    for a in &samples {
        for b in samples.iter().filter(|b| (a.dim - b.dim).constant().is_none() && a.dim.max(b.dim) == a.dim) {
            assert!(a.values.iter().zip(&b.values).all(|(a, b)| a >= b), "{} is not at least {}", a.dim, b.dim);
            proved += 1;
        }
    }
    assert!(proved > 500, "only {proved} orders were proved");
}

#[test]
fn equal_sizes_look_equal() {
    let same = [
        ("2*n", "n + n"),
        ("(n + 1)*(n - 1)", "n*n - 1"),
        ("(2*n + 1)//2", "n"),
        ("n//2//3", "n//6"),
        ("12*b*s//(b*s)", "12"),
        ("min(n, m)", "min(m, n)"),
        ("max(n + 1, n//2)", "n + 1"),
        ("min(min(n, m), n)", "min(n, m)"),
        ("n - min(n, 1)", "max(n - 1, 0)"),
        ("max(max(n - 1, 0) - 1, 0)", "max(n, 2) - 2"),
        ("b*n - b*min(n, 1)", "b*max(n - 1, 0)"),
        ("min(max(n, 2), 5)", "max(min(n, 5), 2)"),
        ("max((min(n, 5) - min(n, 1))//2, 0)", "(min(n, 5) - min(n, 1))//2"),
        ("min(n, 5)//2", "min(n//2, 2)"),
        ("(max(n - 1, 0) + 1)//2", "n//2"),
    ];
    same.into_iter().for_each(|(a, b)| assert_eq!(a.parse::<Dim>().unwrap(), b.parse().unwrap()));
    for (a, b) in [("2*(n//2)", "n"), ("max(n - 1, 0)", "n - 1"), ("n", "m")] {
        assert_ne!(a.parse::<Dim>().unwrap(), b.parse().unwrap());
    }
}

#[test]
fn a_clamp_prints_as_it_would_be_written() {
    for text in ["min(n, 512)", "max(n, 2)", "max(n - 3, 0)", "max(5 - n, 0)", "max(n - m, 0)", "min(h, 7)*min(w, 7)"] {
        assert_eq!(Dim::from(text).to_string(), text);
    }
}

/// Chains of slices are compared with Python's, by their lengths for every size that tells them apart.
#[test]
fn slices_of_equal_lengths_have_one_type() {
    let (mut rng, mut seen) = (Rng::with_seed(5), std::collections::HashMap::new());
    for _ in 0..400 {
        let bounds: Vec<_> =
            (0..rng.usize(1..4)).map(|_| rng.i64(-3..4)..[rng.i64(-3..5), i64::MAX][rng.usize(..2)]).collect();
        let sliced = build(&["f32[n]"], |_, x| vec![bounds.iter().fold(x[0], |x, range| x.slice(0, range.clone()))]);
        let length = |n: i64| {
            let place = |bound: i64, n: i64| if bound < 0 { bound + n } else { bound }.clamp(0, n);
            bounds.iter().fold(n, |n, range| (place(range.end, n) - place(range.start, n)).max(0))
        };
        let ty = sliced.outputs()[0].ty().clone();
        assert_eq!(*seen.entry(Vec::from_iter((0..40).map(length))).or_insert(ty.clone()), ty, "{bounds:?}");
    }
    let types: std::collections::HashSet<_> = seen.values().collect();
    assert_eq!(types.len(), seen.len());
}

#[test]
fn differences_of_neighbours_stay_small_whatever_the_length() {
    for length in ["n", "3*n", "n*m + 2", "(n + 1)//2", "min(n, m)", "max(n - 4, 0) + m"] {
        build(&["f32[n, m]", &format!("f32[{length}]")], |_, x| {
            let y = (0..40).fold(x[1], |x, _| x.slice(0, 1..) - x.slice(0, ..-1));
            assert_eq!(y.dim(0), (x[1].dim(0) - 40).max(0), "{length}");
            vec![y]
        });
    }
    let squares = Tensor::vector(vec![0f32, 1.0, 4.0, 9.0]);
    let twice = build(&["f32[n]"], |_, x| vec![(0..2).fold(x[0], |x, _| x.slice(0, 1..) - x.slice(0, ..-1))]);
    assert_eq!(run(&twice, &[squares]), [Tensor::vector(vec![2f32, 2.0])]);
}

#[test]
fn a_step_of_two_has_one_length_however_it_is_taken() {
    let diagram = build(&["f32[n]"], |g, x| {
        let pooled = x[0].reduce_window(Pool::Max, Window::new([3]).strides([2]).padding([[1, 1]]));
        let positions = g.arange(DType::F32, 0, x[0].dim(0), 2);
        vec![pooled + positions + x[0].slice(0, step(.., 2)) + x[0].slice(0, step(.., -2))]
    });
    assert_eq!(diagram.outputs()[0].ty().to_string(), "f32[(n + 1)//2]");
}

#[test]
fn symbolic_slices_are_pythons() {
    let python = |n: i64, start: i64, stop: i64, by: i64| {
        let (low, high) = if by > 0 { (0, n) } else { (-1, n - 1) };
        let [start, stop] = [start, stop].map(|bound| if bound < 0 { bound + n } else { bound }.clamp(low, high));
        let taken = (0..).map(|i| start + i * by.clamp(-n - 1, n + 1)).take_while(|i| (stop - i) * by.signum() > 0);
        Tensor::vector(taken.map(|i| i as f32).collect())
    };
    for by in [1, 2, 3, -1, -2, i64::MAX, i64::MIN] {
        let bounds = Dim::from("a - 4")..Dim::from("b - 4");
        let diagram = build(&["f32[n]", "f32[a]", "f32[b]"], |_, x| vec![x[0].slice(0, step(bounds, by))]);
        let program = diagram.prepare(Ndarray::new(), &Weights::new()).unwrap();
        for (n, a, b) in (0..5 * 81).map(|i| (i / 81, i / 9 % 9, i % 9)) {
            let slice = program.run(&[n, a, b].map(|size| counting([size]))).unwrap();
            assert_eq!(slice, [python(n as i64, a as i64 - 4, b as i64 - 4, by)], "{n} {a} {b} {by}");
        }
    }
}

/// An op on a matrix whose result's shape takes arithmetic.
fn resize<'g>(rng: &mut Rng, x: Wire<'g>) -> Wire<'g> {
    let (axis, g) = (rng.i64(0..2), x.builder());
    match rng.u8(..9) {
        0 => x.slice(axis, step(rng.i64(-4..4)..rng.i64(-4..9), [1, 2, -1, -3][rng.usize(..4)])),
        1 => x.slice(axis, step(rng.i64(-3..3).., rng.i64(1..4))),
        2 => x.pad([[rng.i64(0..3), 0], [0, rng.i64(0..3)]], 1).t(),
        3 => x.concat(x.slice(axis, 1..), axis),
        4 => x.reshape((-1, rng.i64(1..4))),
        5 => x.split_n::<2>(axis)[1],
        6 => x.reduce_window(Pool::Sum, Window::new([2, 1]).strides([rng.i64(1..4), 2]).padding([[1, 0], [0, 0]])),
        7 => x.sum(0) + g.arange(DType::F32, 1, x.dim(0), rng.i64(1..4)).unsqueeze(1),
        _ => x.narrow(axis, 1, x.dim(axis) - 1),
    }
}

/// The same ops are built twice: over symbols, and over the numbers that the symbols turn out to be.
#[test]
fn inferred_types_are_the_types_at_run_time() {
    let (mut ran, mut refused) = (0, 0);
    for seed in 0..150 {
        let ops = |ty: &str| {
            let mut rng = Rng::with_seed(seed);
            try_build(&[ty], |_, x| vec![(0..3).fold(x[0], |x, _| resize(&mut rng, x))])
        };
        for (n, m) in [(0, 2), (1, 1), (4, 6), (7, 3), (12, 8)] {
            let input = [counting([n, m])];
            let symbolic = ops("f32[n, m]").and_then(|diagram| try_run(&diagram, &Weights::new(), &input));
            match (ops(&format!("f32[{n}, {m}]")), symbolic) {
                (Ok(fixed), Ok(results)) => {
                    assert_eq!(*fixed.outputs()[0].ty(), results[0].ty(), "seed {seed}: {fixed}");
                    assert_eq!(run(&fixed, &input), results, "seed {seed}: {fixed}");
                    ran += 1;
                }
                (Err(_), Err(cause)) => {
                    assert!(matches!(cause.kind(), ErrorKind::Condition | ErrorKind::Shape), "seed {seed}: {cause}");
                    refused += 1;
                }
                (fixed, symbolic) => panic!("seed {seed} at [{n}, {m}]: {fixed:?}\nbut {symbolic:?}"),
            }
        }
    }
    assert!(ran > 200 && refused > 100, "{ran} ran and {refused} were refused");
}
