//! `einsum` against the sum that it stands for.

use std::collections::BTreeMap;

use super::*;

/// Adds up one product for each value of all the letters. An axis of size one stretches.
fn spelt_out(equation: &str, operands: &[Tensor]) -> Tensor {
    let (terms, output) = equation.split_once("->").unwrap();
    let mut sizes = BTreeMap::new();
    for (letter, &size) in terms.split(',').zip(operands).flat_map(|(term, x)| term.chars().zip(x.shape())) {
        sizes.entry(letter).and_modify(|known: &mut usize| *known = size.max(*known)).or_insert(size);
    }
    let shape = Vec::from_iter(output.chars().map(|letter| sizes[&letter]));
    let mut sums = vec![0.0; shape.iter().product()];
    for mut rest in 0..sizes.values().product() {
        let mut at = BTreeMap::new();
        for (&letter, size) in &sizes {
            at.insert(letter, rest % size);
            rest /= size;
        }
        let place = |term: &str, shape: &[usize]| {
            term.chars().zip(shape).fold(0, |place, (letter, size)| place * size + at[&letter] % size)
        };
        let factors = terms.split(',').zip(operands).map(|(term, x)| numbers(x)[place(term, x.shape())]);
        sums[place(output, &shape)] += factors.product::<f64>();
    }
    Tensor::new(shape, sums).unwrap()
}

fn of(equation: &str, operands: &[Tensor]) -> Diagram {
    let types = Vec::from_iter(operands.iter().map(|x| x.ty().to_string()));
    diagram(&Vec::from_iter(types.iter().map(String::as_str)), |g, x| vec![g.einsum(equation, x)])
}

#[test]
fn random_equations_are_their_sums() {
    let rng = &mut Rng::with_seed(0);
    for _ in 0..200 {
        let terms = Vec::from_iter(
            (0..rng.usize(1..4)).map(|_| String::from_iter((0..rng.usize(..4)).map(|_| rng.char('a'..='d')))),
        );
        let mut output = Vec::from_iter(('a'..='d').filter(|&letter| terms.concat().contains(letter) && rng.bool()));
        rng.shuffle(&mut output);
        let equation = format!("{}->{}", terms.join(","), String::from_iter(output));
        let operand = |term: &String| {
            let size = |letter: char| if rng.u8(..8) == 0 { 1 } else { letter as usize - 'a' as usize + 2 };
            let shape = Vec::from_iter(term.chars().map(size));
            random(rng, DType::F64, &shape)
        };
        let operands = Vec::from_iter(terms.iter().map(operand));
        let sum = of(&equation, &operands);
        assert_close(&run(&sum, &Weights::new(), &operands), &[spelt_out(&equation, &operands)], &sum);
    }
}

#[test]
fn an_ellipsis_and_a_missing_output_mean_what_they_do_in_numpy() {
    let rng = &mut Rng::with_seed(0);
    let operands = [random(rng, DType::F64, &[2, 3, 4, 5]), random(rng, DType::F64, &[3, 5, 2])];
    for (short, long) in [("...kj, ...ji", "abkj,bji->abik"), ("...ij,...jk->i...k", "abij,bjk->iabk")] {
        let sum = of(short, &operands);
        assert_close(&run(&sum, &Weights::new(), &operands), &[spelt_out(long, &operands)], &sum);
    }
}

#[test]
fn a_projection_is_one_kernel_with_what_follows_it() {
    let model =
        diagram(&["f32[b, t, 16]"], |g, x| vec![g.einsum("btd,ed->bte", &[x[0], g.param("w", (32, 16))]).relu()]);
    assert_eq!(kernels(&model, &random_weights(&mut Rng::with_seed(0), &model)).len(), 1);
    let halves = diagram(&["f16[n, 2]", "f16[2]"], |g, x| vec![g.einsum("ij,j", x)]);
    assert_eq!(halves.outputs()[0].to_string(), "y0: f16[n]");
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (equation, words) in [
        ("ij,ij", "einsum has the sizes n and 3 for `i`"),
        ("ij", "einsum needs an input for each term"),
        ("i,jk", "einsum cannot label f32[n, 3] with `i`"),
        ("ij,jk->iz", "einsum has an unknown or repeated result axis"),
        ("i1,jk", "einsum cannot read the subscripts `i1`"),
    ] {
        let g = Builder::new();
        let y = g.einsum(equation, &[g.input("a", "f32[n, 3]"), g.input("b", "f32[3, 3]")]);
        let mistake = g.finish([("y", y)]).unwrap_err();
        assert!(mistake.to_string().starts_with(words), "{mistake}");
        assert_eq!(mistake.location().unwrap().file(), file!());
    }
}
