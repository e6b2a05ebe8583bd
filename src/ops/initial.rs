//! Where a param says that its training starts.

use serde_json::{Value, json};

use super::prelude::*;
use super::{Attribute, Definitions};

/// The values that a param takes when it is trained from scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Initial(pub(crate) Law);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Law {
    Constant(Scalar),
    Uniform([Scalar; 2]),
    Normal(Scalar),
}

impl Initial {
    /// This value everywhere.
    pub fn constant(value: f64) -> Initial {
        Initial(Law::Constant(value.into()))
    }

    /// Values spread evenly from `low` to `high`.
    pub fn uniform(low: f64, high: f64) -> Initial {
        Initial(Law::Uniform([low.into(), high.into()]))
    }

    /// Normally distributed values around zero, with this standard deviation.
    pub fn normal(deviation: f64) -> Initial {
        Initial(Law::Normal(deviation.into()))
    }

    pub(super) fn check(self) -> Result<()> {
        let [low, high] = match self.0 {
            Law::Constant(value) => [value; 2],
            Law::Uniform(bounds) => bounds,
            Law::Normal(deviation) => [0.into(), deviation],
        };
        let is_real = |bound: Scalar| bound.fits(DType::F64) && bound.to_f64().is_finite();
        let is_range = is_real(low) && is_real(high) && low.to_f64() <= high.to_f64();
        ensure!(
            is_range,
            Attribute,
            "cannot start at {}: it needs finite numbers, and no negative spread",
            self.write()
        );
        Ok(())
    }
}

impl Attribute for Initial {
    fn read(value: &Value, definitions: Definitions) -> Result<Self> {
        let entry = value.as_object().filter(|entries| entries.len() == 1).and_then(|entries| entries.iter().next());
        let law = match entry.map(|(key, numbers)| (key.as_str(), numbers)) {
            Some(("constant", value)) => Scalar::read(value, definitions).map(Law::Constant).ok(),
            Some(("uniform", bounds)) => Attribute::read(bounds, definitions).map(Law::Uniform).ok(),
            Some(("normal", deviation)) => Scalar::read(deviation, definitions).map(Law::Normal).ok(),
            _ => None,
        };
        let Some(law) = law else {
            bail!(Attribute, r#"{{"constant": VALUE}}, {{"uniform": [LOW, HIGH]}} or {{"normal": DEVIATION}}"#)
        };
        Ok(Initial(law))
    }

    fn write(&self) -> Value {
        match self.0 {
            Law::Constant(value) => json!({"constant": value.write()}),
            Law::Uniform(bounds) => json!({"uniform": bounds.write()}),
            Law::Normal(deviation) => json!({"normal": deviation.write()}),
        }
    }
}
