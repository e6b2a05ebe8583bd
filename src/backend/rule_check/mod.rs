//! Testing a rule of rewriting: both of its sides on the reference backend, at many types and values.

mod operands;

use fastrand::Rng;

use self::operands::Values;
use super::Ndarray;
use super::verify::relative_error;
use crate::diagram::Diagram;
use crate::error::{Error, Result, error, listed};
use crate::tensor::Tensor;
use crate::transform::{Fidelity, Given, Rewrite, Sides};
use crate::types::{DType, Scalar};
use crate::weights::Weights;

/// How many guesses at the operands' types are made, and how many of those that fit are run.
const ATTEMPTS: usize = 2000;
const CASES: usize = 24;
/// The same, for each example.
const EXAMPLE_ATTEMPTS: usize = 100;
const EXAMPLE_CASES: usize = 8;
/// Elements of an operand in a counterexample.
const MOST_SHOWN: usize = 130;

type Visit<'a> = &'a mut dyn FnMut(&mut Rng, &[Given], Sides) -> Result<bool>;

impl Rewrite {
    /// Runs both sides on random operands of several dtypes, ranks and sizes, NaN and the infinities among them. A
    /// false rule gives an error of the kind [`Rule`](crate::ErrorKind::Rule) with a counterexample. It is seeded, so
    /// it gives the same every time; it is a test and no proof.
    ///
    /// The sides may differ by rounding. Where an infinite operand makes the left side NaN, the right may have the
    /// limit instead, as `silu` has at `-inf`.
    pub fn check(&self) -> Result<()> {
        self.for_cases(&mut |rng, given, sides| self.check_case(rng, given, &sides).map(|()| true))
    }

    /// The two sides as diagrams of the same inputs: at the rule's first [example](Self::example), or else at types
    /// that are guessed.
    pub fn sides(&self) -> Result<[Diagram; 2]> {
        let as_declared = self.examples()?.first().map(|types| Vec::from_iter(types.iter().cloned().map(Given::Input)));
        let mut found = as_declared.and_then(|given| self.sides_at(&given).ok().flatten());
        if found.is_none() {
            self.for_cases(&mut |_, _, sides| {
                found = Some(sides);
                Ok(false)
            })?;
        }
        let Sides { left, right } = found.ok_or_else(|| self.never_applies(None))?;
        Ok([left, right.diagram().clone()])
    }

    /// Gives `visit` some operands at which the rule applies, while that asks for more. It is an error to find none.
    fn for_cases(&self, visit: Visit) -> Result<()> {
        self.validate()?;
        let examples = self.examples()?;
        let rng = &mut Rng::with_seed(1);
        let mut objection = None;
        let mut has_applied = false;
        for example in examples.iter().map(Some).chain([None]) {
            let (attempts, mut cases) =
                if example.is_some() { (EXAMPLE_ATTEMPTS, EXAMPLE_CASES) } else { (ATTEMPTS, CASES) };
            for attempt in 0..attempts {
                let types = match example {
                    Some(types) => operands::with_sizes(rng, types),
                    None => operands::guess_types(rng, self.arity(), attempt),
                };
                let given: Vec<Given> = types.into_iter().map(|ty| operands::guess_kind(rng, ty)).collect();
                let sides = self.sides_at(&given).unwrap_or_else(|cause| {
                    objection.get_or_insert(cause);
                    None
                });
                let Some(sides) = sides else { continue };
                has_applied = true;
                cases -= 1;
                if !visit(rng, &given, sides)? {
                    return Ok(());
                }
                if cases == 0 {
                    break;
                }
            }
        }
        if has_applied { Ok(()) } else { Err(self.never_applies(objection)) }
    }

    fn never_applies(&self, objection: Option<Error>) -> Error {
        let error = error!(Rule, "the rule `{}` applies at none of the types that were tried", self.name());
        error.note(objection.map_or_else(
            || "give an example of its operands' types".to_owned(),
            |objection| format!("where its left side checks: {objection}"),
        ))
    }

    fn check_case(&self, rng: &mut Rng, given: &[Given], sides: &Sides) -> Result<()> {
        let special: &[Values] = if self.fidelity == Fidelity::Equal { &Values::SPECIAL } else { &[] };
        let rounds = Values::FINITE.iter().chain(special).filter(|_| self.fidelity != Fidelity::Unrelated);
        for values in rounds {
            let mut named = Weights::new();
            for (index, given) in given.iter().enumerate() {
                let tensor = match given {
                    Given::Input(ty) | Given::Param(ty) => values.draw(rng, ty)?,
                    Given::Literal(ty, value) => Tensor::from_scalars(ty.dtype(), [], &[*value])?,
                };
                named.insert(self.operand_name(index), tensor);
            }
            let operands = named.names().map(|name| named.get(name)).collect::<Result<Vec<_>>>()?;
            let is_finite = operands.iter().flat_map(Tensor::scalars).all(|value| value.to_f64().is_finite());
            let run = |side: &Diagram, weights| side.prepare(Ndarray::new(), weights)?.run_named(&named)?.get("result");
            // An index out of range, say: the left side has no value to keep.
            let Ok(left) = run(&sides.left, &named) else { continue };
            if !is_finite && self.fidelity != Fidelity::Equal {
                continue;
            }
            let weights = sides.right.weights(&named)?;
            let difference = match run(sides.right.diagram(), &weights) {
                Ok(right) => self.difference(&operands, &left, &right),
                Err(cause) => Some(format!("only the right side fails: {}", cause.headline())),
            };
            if let Some(difference) = difference {
                return Err(self.refutation(&named, &operands, &difference, is_finite));
            }
        }
        Ok(())
    }

    /// How the results differ by more than the rule allows, in words.
    fn difference(&self, operands: &[Tensor], left: &Tensor, right: &Tensor) -> Option<String> {
        let pairs = || left.scalars().zip(right.scalars());
        if let Fidelity::Close(allowed) = self.fidelity {
            let finite = || pairs().map(|(a, b)| (a.to_f64(), b.to_f64())).filter(|(a, _)| a.is_finite());
            let distance = finite().map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
            let size = finite().map(|(a, _)| a * a).sum::<f64>().sqrt();
            let error = distance / size.max(1.0);
            return (error.is_nan() || error > allowed)
                .then(|| format!("the relative error is {error:.1e}, over {allowed:.1e}"));
        }
        let elements = || operands.iter().flat_map(Tensor::scalars).map(Scalar::to_f64);
        let may_take_limits = elements().any(f64::is_infinite) && !elements().any(f64::is_nan);
        let is_excused = |value: Scalar| match self.fidelity {
            Fidelity::EqualIfFinite => !value.to_f64().is_finite(),
            _ => may_take_limits && value.to_f64().is_nan(),
        };
        let coarsest = operands.iter().chain([left]).map(|tensor| rounding(tensor.dtype())).fold(0.0, f64::max);
        let differs = |&(_, (a, b)): &(usize, (Scalar, Scalar))| !is_excused(a) && relative_error(b, a, 1.0) > coarsest;
        let (position, (a, b)) = pairs().enumerate().find(differs)?;
        let place = if left.len() == 1 { String::new() } else { format!("at element {position}, ") };
        Some(format!("{place}the left side gives {a} and the right side {b}"))
    }

    fn refutation(&self, named: &Weights, operands: &[Tensor], difference: &str, is_finite: bool) -> Error {
        let mut error = error!(Rule, "the rule `{}` is false: {difference}", self.name());
        for (name, tensor) in named.names().zip(operands) {
            let (shown, more) = (tensor.scalars().take(MOST_SHOWN), if tensor.len() > MOST_SHOWN { ", …" } else { "" });
            error = error.note(format!("{name}: {} = [{}{more}]", tensor.ty(), listed(shown)));
        }
        if is_finite { error } else { error.note("a rule that holds for finite values alone has to say so") }
    }
}

/// How far two ways to compute one value may differ.
fn rounding(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => 3e-2,
        DType::F16 => 4e-3,
        DType::F32 | DType::C64 => 1e-4,
        DType::F64 => 1e-10,
        _ => 0.0,
    }
}
