//! Dims as text, both ways: what prints parses back.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::dim::{Atom, Dim, Flaw};
use crate::error::{Error, Result, ensure, error};
use crate::limits;

impl Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(value) = self.constant() {
            return value.fmt(f);
        }
        if self.flaw().is_some() {
            return f.write_str("<invalid>");
        }
        let mut terms = self.shortest_terms();
        terms.sort_by_key(|term| term.coefficient < 0);
        for (index, term) in terms.iter().enumerate() {
            let (negative, magnitude) = (term.coefficient < 0, term.coefficient.unsigned_abs());
            f.write_str([["", "-"], [" + ", " - "]][usize::from(index > 0)][usize::from(negative)])?;
            let number = (magnitude != 1 || term.atoms.is_empty()).then(|| magnitude.to_string());
            let stands_alone = number.is_none() && term.atoms.len() == 1 && !(negative && index == 0);
            let atoms = term.atoms.iter().map(|atom| spell(atom, stands_alone));
            f.write_str(&number.into_iter().chain(atoms).collect::<Vec<_>>().join("*"))?;
        }
        Ok(())
    }
}

fn spell(atom: &Atom, stands_alone: bool) -> String {
    let grouped = |dim: Dim| match dim.as_symbol().is_some() || dim.constant().is_some_and(|value| value >= 0) {
        true => dim.to_string(),
        false => format!("({dim})"),
    };
    match *atom {
        Atom::Symbol(ref name) => name.to_string(),
        Atom::FloorDiv(a, b) if stands_alone => format!("{}//{}", grouped(a), grouped(b)),
        Atom::FloorDiv(a, b) => format!("({}//{})", grouped(a), grouped(b)),
        Atom::Min(a, b) => format!("min({a}, {b})"),
        Atom::Max(a, b) => format!("max({a}, {b})"),
    }
}

impl FromStr for Dim {
    type Err = Error;

    fn from_str(text: &str) -> Result<Dim> {
        let mut parser = Parser::new(text);
        let dim = parser.dim()?;
        parser.end().map(|()| dim)
    }
}

/// As `str::parse`, but arithmetic that has no value gives a dim with that flaw.
pub(super) fn unchecked(text: &str) -> Result<Dim> {
    let mut parser = Parser::new(text);
    let dim = parser.sum()?;
    parser.end().map(|()| dim)
}

/// Dims with commas between them; a last comma is allowed.
pub(super) fn dims(text: &str) -> Result<Vec<Dim>> {
    let (mut parser, mut dims) = (Parser::new(text), Vec::new());
    while !parser.rest.trim().is_empty() {
        ensure!(dims.len() < limits::RANK, Limit, "a type has more axes than the limit of {}", limits::RANK);
        dims.push(parser.dim()?);
        if !parser.eat(",") {
            break;
        }
    }
    parser.end().map(|()| dims)
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
    depth: usize,
    factors: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { whole: text, rest: text, depth: 0, factors: 0 }
    }

    fn dim(&mut self) -> Result<Dim> {
        self.factors = 0;
        let dim = self.sum()?;
        dim.flaw().map_or(Ok(dim), |flaw| Err(self.refusal(flaw)))
    }

    fn refusal(&self, flaw: Flaw) -> Error {
        error!(Limit, "the dim `{}` {flaw}", excerpt(self.whole))
    }

    fn sum(&mut self) -> Result<Dim> {
        let mut terms = vec![self.product()?];
        loop {
            match () {
                () if self.eat("+") => terms.push(self.product()?),
                () if self.eat("-") => terms.push(-self.product()?),
                () => return Ok(terms.into_iter().sum()),
            }
        }
    }

    fn product(&mut self) -> Result<Dim> {
        let mut factors = vec![self.factor()?];
        loop {
            match () {
                () if self.eat("*") => factors.push(self.factor()?),
                () if self.eat("//") => factors = vec![factors.into_iter().product::<Dim>().floor_div(self.factor()?)],
                () => return Ok(factors.into_iter().product()),
            }
        }
    }

    fn factor(&mut self) -> Result<Dim> {
        self.depth += 1;
        self.factors += 1;
        // Printing adds parentheses and coefficients, and whatever prints has to parse.
        if self.depth > 3 * limits::DIM_DEPTH + 8 {
            return Err(self.refusal(Flaw::TooDeep));
        }
        if self.factors > 4 * limits::DIM_SIZE {
            return Err(self.refusal(Flaw::TooManyTerms));
        }
        let dim = if self.eat("-") {
            -self.factor()?
        } else if self.eat("(") {
            self.sum_until(")")?
        } else {
            self.word()?
        };
        self.depth -= 1;
        Ok(dim)
    }

    fn word(&mut self) -> Result<Dim> {
        let length = self.rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(length);
        let dim = match word.parse::<i64>() {
            Ok(number) => Dim::from(number),
            Err(_) if word.starts_with(|c: char| c.is_alphabetic() || c == '_') => Dim::symbol(word),
            Err(_) => return Err(self.expected("a symbol or a 64-bit integer")),
        };
        self.rest = rest;
        if matches!(word, "min" | "max") && self.eat("(") {
            let (a, b) = (self.sum_until(",")?, self.sum_until(")")?);
            return Ok(if word == "min" { a.min(b) } else { a.max(b) });
        }
        Ok(dim)
    }

    fn sum_until(&mut self, token: &str) -> Result<Dim> {
        let dim = self.sum()?;
        if self.eat(token) { Ok(dim) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn end(&self) -> Result<()> {
        if self.rest.trim().is_empty() { Ok(()) } else { Err(self.expected("`+`, `-`, `*` or `//`")) }
    }

    fn expected(&self, what: &str) -> Error {
        let found = if self.rest.is_empty() { "the end".to_owned() } else { format!("`{}`", excerpt(self.rest)) };
        error!(Format, "cannot read the dim `{}`: expected {what} at {found}", excerpt(self.whole))
    }
}

pub(super) fn excerpt(text: &str) -> String {
    text.char_indices().nth(60).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
