//! The normal form of clamps.
//!
//! Slices, and `min` and `max` with numbers, make a size a piecewise linear function of some *core*, such as `n` or
//! `(n + 1)//2`. On the integers, such a function is a line plus multiples of *hinges*, `max(core - knee, 0)`, in exactly
//! one way. So `n - min(n, 1)` is `max(n - 1, 0)`, and a clamp of a clamp is no larger than either.

use std::collections::{BTreeMap, BTreeSet};

use super::division::gcd;
use super::{Atom, Dim, Term};

impl Atom {
    /// The `x` of `max(x, 0)`.
    fn hinged(&self) -> Option<Dim> {
        if let Atom::Max(inner, Dim::ZERO) = *self { Some(inner) } else { None }
    }
}

impl Term {
    /// The `x` of `coefficient * max(x, 0)`.
    fn hinged(&self) -> Option<Dim> {
        if let [atom] = &self.atoms[..] { atom.hinged() } else { None }
    }
}

impl Dim {
    /// The terms that have symbols, and the number that is added to them.
    fn variable_and_constant(self) -> (&'static [Term], i64) {
        match self.symbolic_terms() {
            [variable @ .., last] if last.atoms.is_empty() => (variable, last.coefficient),
            variable => (variable, self.constant().unwrap_or(0)),
        }
    }

    /// The terms that have symbols, scaled to have no common factor and to start with a positive one.
    fn core(self) -> Option<Vec<Term>> {
        let (terms, _) = self.variable_and_constant();
        let sign = terms.first()?.coefficient.signum();
        let factor = sign * terms.iter().fold(0, |common, term| gcd(common, term.coefficient.abs()));
        Some(terms.iter().map(|term| Term { coefficient: term.coefficient / factor, ..term.clone() }).collect())
    }

    /// `max(self - other, 0)` in normal form, if both are piecewise linear in one core.
    pub(super) fn excess_over(self, other: Dim) -> Option<Dim> {
        let core = Piecewise::common_core(&[self, other])?;
        Piecewise::over(self - other, core)?.positive_part()
    }

    /// `self // divisor` with a clamp moved out of the division, so that `x[2::2]` is as long as `x[::2][1:]`. Every
    /// coefficient of `self` must lie in `0..divisor`.
    pub(super) fn floor_div_within_clamp(self, divisor: i64) -> Option<Dim> {
        self.symbolic_terms().iter().find_map(|term| {
            let inner = term.hinged()?;
            let rest = self - Dim::from_terms([term.clone()]);
            if rest.constant().is_some() {
                return Some((rest + inner * term.coefficient).floor_div(divisor).max(0));
            }
            // `self` is also `divisor * hinge + min(rest, capped)`.
            let rising = inner * (divisor - term.coefficient);
            let capped = (rest - rising).validate().ok()?;
            let (variable, constant) = capped.variable_and_constant();
            variable.iter().all(|term| term.coefficient % divisor == 0).then(|| {
                let shortfall = (rising + constant.rem_euclid(divisor)).floor_div(divisor).min(0);
                Dim::atom(term.atoms[0].clone()) + capped.floor_div(divisor) + shortfall
            })
        })
    }

    /// The terms as a person would write them: `min(n, 512)` for `n - max(n - 512, 0)`. They are not in normal form.
    pub(in crate::types) fn shortest_terms(self) -> Vec<Term> {
        let mut sum: Sum = self.terms().into_iter().map(|term| (term.atoms, term.coefficient)).collect();
        let mut length = usize::MAX;
        while sum.len() < length {
            length = sum.len();
            Vec::from_iter(sum.keys().cloned()).into_iter().for_each(|atoms| shorten(&mut sum, atoms));
        }
        let mut terms: Vec<Term> = sum.into_iter().map(|(atoms, coefficient)| Term { atoms, coefficient }).collect();
        terms.sort_by_key(|term| term.atoms.is_empty());
        terms
    }
}

/// The coefficient of each product of atoms.
type Sum = BTreeMap<Vec<Atom>, i64>;

/// Respells the term of these atoms, if that leaves the sum with fewer.
fn shorten(sum: &mut Sum, atoms: Vec<Atom>) {
    let Some(&coefficient) = sum.get(&atoms) else { return };
    let term = Term { atoms, coefficient };
    let choices = (0..term.atoms.len()).flat_map(|index| respellings(&term, index).unwrap_or_default());
    let choices = choices.filter_map(|choice| Some((terms_gained(sum, &choice)?, choice)));
    let Some((..=0, shorter)) = choices.min_by_key(|(gained, _)| *gained) else { return };
    sum.remove(&term.atoms);
    for Term { atoms, coefficient } in shorter {
        let total = sum.remove(&atoms).unwrap_or(0) + coefficient;
        sum.extend((total != 0).then_some((atoms, total)));
    }
}

/// How many more terms the sum has once these are added; `None` if a coefficient would be too large to print.
fn terms_gained(sum: &Sum, terms: &[Term]) -> Option<i64> {
    let gained = |term: &Term| {
        let before = sum.get(&term.atoms).copied().unwrap_or(0);
        let after = before.checked_add(term.coefficient)?.checked_abs()?;
        Some(i64::from(after != 0) - i64::from(before != 0))
    };
    terms.iter().map(gained).sum()
}

/// Other ways to write a term, if its atom at `index` is a hinge: with `max(knee - core, 0)`, `min(core, knee)` or
/// `max(core, knee)`.
fn respellings(term: &Term, index: usize) -> Option<Vec<Vec<Term>>> {
    let inner = term.atoms[index].hinged()?;
    let knee = Dim::from(-inner.variable_and_constant().1);
    let (core, opposite) = ((inner + knee).validate().ok()?, (-inner).validate().ok()?);
    let mut cofactor = term.clone();
    cofactor.atoms.remove(index);
    let spell = |(atom, sign, rest): (Atom, i64, Dim)| {
        let parts = rest.terms().into_iter().chain([Term { atoms: vec![atom], coefficient: sign }]);
        parts.map(|part| part.times(&cofactor)).collect()
    };
    let forms = [
        (Atom::Max(opposite, Dim::ZERO), 1, inner),
        (Atom::Min(core, knee), -1, core),
        (Atom::Max(core, knee), 1, -knee),
    ];
    forms.into_iter().filter(|(atom, ..)| *atom != term.atoms[index]).map(spell).collect()
}

/// `offset + slope * core`, with a change of slope at each knee.
pub(in crate::types) struct Piecewise {
    core: Dim,
    offset: i128,
    slope: i128,
    bends: BTreeMap<i128, i128>,
}

impl Piecewise {
    /// A dim as a function of the core of its hinges.
    pub fn of(dim: Dim) -> Option<Piecewise> {
        dim.symbolic_terms().iter().find_map(Term::hinged)?;
        Piecewise::over(dim, Piecewise::common_core(&[dim])?).filter(|piecewise| !piecewise.bends.is_empty())
    }

    pub fn core(&self) -> Dim {
        self.core
    }

    /// The core of a hinge if that will do, and else one of the dims itself.
    fn common_core(dims: &[Dim]) -> Option<Dim> {
        let hinged = dims.iter().flat_map(|dim| dim.symbolic_terms()).filter_map(Term::hinged);
        let mut cores = hinged.chain(dims.iter().copied()).filter_map(Dim::core).map(Dim::from_terms);
        cores.find(|&core| dims.iter().all(|&dim| Piecewise::over(dim, core).is_some()))
    }

    fn over(dim: Dim, core: Dim) -> Option<Piecewise> {
        let (variable, offset) = dim.validate().ok()?.variable_and_constant();
        let own = core.symbolic_terms();
        let mut bends = BTreeMap::new();
        let mut line = Vec::new();
        for term in variable {
            match term.hinged().map(Dim::variable_and_constant) {
                Some((inner, shift)) if inner == own => {
                    bends.insert(-i128::from(shift), term.coefficient.into());
                }
                _ => line.push(term),
            }
        }
        let slope = i128::from(line.first().map_or(0, |term| term.coefficient) / own.first()?.coefficient);
        let is_multiple = |(term, own): (&&Term, &Term)| {
            term.atoms == own.atoms && i128::from(term.coefficient) == slope * i128::from(own.coefficient)
        };
        let fits = line.is_empty() || line.len() == own.len() && line.iter().zip(own).all(is_multiple);
        fits.then_some(Piecewise { core, offset: offset.into(), slope, bends })
    }

    /// The value where the core is `x`; `None` on overflow.
    fn at(&self, x: i128) -> Option<i128> {
        let line = self.slope.checked_mul(x)?.checked_add(self.offset)?;
        self.bends.range(..x).try_fold(line, |sum, (knee, change)| sum.checked_add(change.checked_mul(x - knee)?))
    }

    /// Whether no core of 0 or more makes it negative.
    pub fn is_never_negative(&self) -> bool {
        let mut corners = self.bends.range(0..).map(|(knee, _)| *knee).chain([0]);
        self.slope + self.bends.values().sum::<i128>() >= 0 && corners.all(|x| self.at(x) >= Some(0))
    }

    /// Every place where `max(self, 0)` may bend: the knees, and the integers on both sides of each line's zero.
    fn corners(&self) -> Option<BTreeSet<i128>> {
        let mut corners: BTreeSet<i128> = self.bends.keys().copied().chain([0]).collect();
        let first = *corners.first()?;
        for start in corners.clone().into_iter().chain([first - 1]) {
            let height = self.at(start)?;
            let slope = self.at(start + 1)?.checked_sub(height)?;
            if let Some(run) = height.checked_div(slope) {
                let zero = i128::from(i64::try_from(start.checked_sub(run)?).ok()?);
                corners.extend([zero - 1, zero, zero + 1]);
            }
        }
        Some(corners)
    }

    /// `max(self, 0)`; `None` if its numbers do not fit 64 bits.
    fn positive_part(&self) -> Option<Dim> {
        let height = |x: i128| Some(self.at(x)?.max(0));
        let slope_after = |x: i128| Some(height(x + 1)? - height(x)?);
        let small = |number: i128| i64::try_from(number).ok();
        let corners = self.corners()?;
        let first = *corners.first()?;
        let slope = slope_after(first - 1)?;
        let offset = height(first)?.checked_sub(slope.checked_mul(first)?)?;
        let mut parts = vec![self.core * small(slope)?, small(offset)?.into()];
        for knee in corners {
            let change = slope_after(knee)?.checked_sub(slope_after(knee - 1)?)?;
            if change != 0 {
                parts.push(hinge(self.core - small(knee)?) * small(change)?);
            }
        }
        Some(parts.into_iter().sum())
    }
}

/// `max(inner, 0)`, which needs no atom if the core never crosses the knee.
fn hinge(inner: Dim) -> Dim {
    inner.ordered(Dim::ZERO).map_or_else(|| Dim::atom(Atom::Max(inner, Dim::ZERO)), |(_, high)| high)
}
