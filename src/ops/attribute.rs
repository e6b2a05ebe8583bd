//! Ops' attributes as graph files spell them, and the macros that declare an op's.

use serde_json::{Map, Value, json};

use crate::diagram::Definition;
use crate::error::{Result, bail, error, listed, suggest};
use crate::types::{DType, Dim, Scalar, Type};

/// Gives the new dim for a symbol, or `None` to leave it.
pub(crate) type Substitution<'a> = &'a dyn Fn(&str) -> Option<Dim>;
/// Finds a definition by its name.
pub(crate) type Definitions<'a> = &'a dyn Fn(&str) -> Result<Definition>;

/// The type of an op's field.
pub(crate) trait Attribute: Clone + PartialEq {
    /// An error's message says what was expected, and follows "`axis` must be".
    fn read(value: &Value, definitions: Definitions) -> Result<Self>;

    fn write(&self) -> Value;

    fn substitute(&self, _by: Substitution) -> Self {
        self.clone()
    }
}

/// An op's name and attributes. [`op!`] implements it.
pub(crate) trait Spelling: Sized {
    const NAMES: &[&str];
    const KEYS: &[&str];

    fn name(&self) -> &'static str;
    fn read(name: &str, fields: &Fields) -> Result<Self>;
    /// Each attribute, and whether it has its default value.
    fn attributes(&self) -> Vec<(&'static str, Value, bool)>;
    fn substitute(&self, by: Substitution) -> Self;
}

/// The attributes given for one op.
pub(crate) struct Fields<'a> {
    pub values: &'a Map<String, Value>,
    pub definitions: Definitions<'a>,
}

impl Fields<'_> {
    pub fn get<T: Attribute>(&self, key: &str, default: Option<T>) -> Result<T> {
        let Some(value) = self.values.get(key) else {
            return default.ok_or_else(|| error!(Attribute, "needs the attribute `{key}`"));
        };
        T::read(value, self.definitions).map_err(|cause| {
            let found: String = value.to_string().chars().take(60).collect();
            match cause.kind() {
                crate::ErrorKind::Attribute => {
                    error!(Attribute, "needs `{key}` to be {}, not {found}", cause.headline())
                }
                _ if cause.location().is_some() => cause,
                kind => crate::Error::new(kind, format!("has a bad `{key}`: {}", cause.headline())),
            }
        })
    }

    pub fn refuse_unknown(&self, known: &[&str]) -> Result<()> {
        let Some(key) = self.values.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
        let takes = if known.is_empty() { "none".to_owned() } else { listed(known) };
        let unknown = error!(Attribute, "has no attribute `{key}`{}", suggest(key, known.iter().copied()));
        Err(unknown.note(format!("its attributes: {takes}")))
    }
}

macro_rules! plain_attributes {
    ($($rust:ty, $expected:literal, $read:expr, $write:expr;)*) => {$(
        impl Attribute for $rust {
            fn read(value: &Value, _: Definitions) -> Result<Self> {
                $read(value).ok_or_else(|| error!(Attribute, $expected))
            }

            fn write(&self) -> Value {
                $write(self.clone())
            }
        }
    )*};
}

plain_attributes! {
    bool, "true or false", Value::as_bool, Value::from;
    i64, "an integer", Value::as_i64, Value::from;
    String, "a string", |value: &Value| value.as_str().map(str::to_owned), Value::from;
    Scalar, "a number", read_scalar, write_scalar;
}

fn read_scalar(value: &Value) -> Option<Scalar> {
    match value {
        Value::Bool(truth) => Some(Scalar::Bool(*truth)),
        Value::Number(number) => number.as_i128().map(Scalar::Int).or(number.as_f64().map(Scalar::Float)),
        Value::String(word) if ["nan", "inf", "-inf"].contains(&word.as_str()) => word.parse().ok().map(Scalar::Float),
        Value::Array(parts) if parts.len() == 2 && !parts.iter().any(Value::is_array) => {
            Some(Scalar::Complex(read_scalar(&parts[0])?.to_f64(), read_scalar(&parts[1])?.to_f64()))
        }
        _ => None,
    }
}

fn write_scalar(scalar: Scalar) -> Value {
    let real = |value: f64| if value.is_finite() { json!(value) } else { json!(value.to_string().to_lowercase()) };
    match scalar {
        Scalar::Bool(truth) => json!(truth),
        Scalar::Int(whole) => serde_json::Number::from_i128(whole).map_or_else(|| real(whole as f64), Value::Number),
        Scalar::Float(value) => real(value),
        Scalar::Complex(re, im) => json!([real(re), real(im)]),
    }
}

impl Attribute for DType {
    fn read(value: &Value, _: Definitions) -> Result<Self> {
        value.as_str().ok_or_else(|| error!(Attribute, "a dtype's name"))?.parse()
    }

    fn write(&self) -> Value {
        self.name().into()
    }
}

impl Attribute for Dim {
    fn read(value: &Value, _: Definitions) -> Result<Self> {
        match (value.as_i64(), value.as_str()) {
            (Some(size), _) => Ok(size.into()),
            (_, Some(text)) => text.parse(),
            _ => bail!(Attribute, "a 64-bit integer or an expression in a string"),
        }
    }

    fn write(&self) -> Value {
        self.constant().map_or_else(|| self.to_string().into(), Value::from)
    }

    fn substitute(&self, by: Substitution) -> Self {
        Dim::substitute(*self, by)
    }
}

impl Attribute for Type {
    fn read(value: &Value, _: Definitions) -> Result<Self> {
        value.as_str().ok_or_else(|| error!(Attribute, "a type such as \"f32[batch, 64]\""))?.parse()
    }

    fn write(&self) -> Value {
        self.to_string().into()
    }

    fn substitute(&self, by: Substitution) -> Self {
        Type::substitute(self, by)
    }
}

impl Attribute for Definition {
    fn read(value: &Value, definitions: Definitions) -> Result<Self> {
        definitions(value.as_str().ok_or_else(|| error!(Attribute, "a definition's name"))?)
    }

    fn write(&self) -> Value {
        self.name().into()
    }
}

impl<T: Attribute> Attribute for Option<T> {
    fn read(value: &Value, definitions: Definitions) -> Result<Self> {
        (!value.is_null()).then(|| T::read(value, definitions)).transpose()
    }

    fn write(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::write)
    }

    fn substitute(&self, by: Substitution) -> Self {
        self.as_ref().map(|inner| inner.substitute(by))
    }
}

impl<T: Attribute> Attribute for Vec<T> {
    fn read(value: &Value, definitions: Definitions) -> Result<Self> {
        let read_item = |item| {
            T::read(item, definitions).map_err(|cause| match cause.kind() {
                crate::ErrorKind::Attribute => error!(Attribute, "a list in which each item is {}", cause.headline()),
                _ => cause,
            })
        };
        value.as_array().ok_or_else(|| error!(Attribute, "a list"))?.iter().map(read_item).collect()
    }

    fn write(&self) -> Value {
        self.iter().map(T::write).collect()
    }

    fn substitute(&self, by: Substitution) -> Self {
        self.iter().map(|item| item.substitute(by)).collect()
    }
}

impl<T: Attribute> Attribute for [T; 2] {
    fn read(value: &Value, definitions: Definitions) -> Result<Self> {
        Vec::read(value, definitions)?.try_into().map_err(|_| error!(Attribute, "a pair [before, after]"))
    }

    fn write(&self) -> Value {
        self.to_vec().write()
    }

    fn substitute(&self, by: Substitution) -> Self {
        self.each_ref().map(|item| item.substitute(by))
    }
}

/// Declares an enum whose variants are spelled as words, as an attribute or as the names of a family of ops.
macro_rules! words {
    ($(#[$meta:meta])* $vis:vis $name:ident { $($(#[$doc:meta])* $variant:ident $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $vis enum $name { $($(#[$doc])* $variant),+ }

        impl $name {
            pub(crate) const WORDS: &[&str] = &[$($word),+];

            pub(crate) fn word(self) -> &'static str {
                Self::WORDS[self as usize]
            }
        }

        impl $crate::ops::Attribute for $name {
            fn read(value: &serde_json::Value, _: $crate::ops::Definitions) -> $crate::Result<Self> {
                match value.as_str() {
                    $(Some($word) => Ok(Self::$variant),)+
                    _ => Err($crate::error::error!(Attribute, "one of {:?}", Self::WORDS)),
                }
            }

            fn write(&self) -> serde_json::Value {
                self.word().into()
            }
        }
    };
}

/// Declares an op's struct with its name in graph files, its attributes and their defaults:
/// `Softmax "softmax" { axis: i64 = -1 }`. A family gives a [`words!`] enum for the name, which becomes its `kind`
/// field: `Reduce(Reduction) { .. }`. `as "key"` spells a field another way.
macro_rules! op {
    ($(#[$meta:meta])* $vis:vis $op:ident $($name:literal)? $(($family:ident))?
     { $($field:ident $(as $key:literal)?: $rust:ty $(= $default:expr)?),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        $vis struct $op { $(pub(crate) kind: $family,)? $(pub(crate) $field: $rust),* }

        #[allow(unused_variables, reason = "some ops have no attributes")]
        impl $crate::ops::Spelling for $op {
            const NAMES: &[&str] = $(&[$name])? $($family::WORDS)?;
            const KEYS: &[&str] = &[$([$($key,)? stringify!($field)][0]),*];

            fn name(&self) -> &'static str {
                $($name)? $($family::word(self.kind))?
            }

            fn read(name: &str, fields: &$crate::ops::Fields) -> $crate::Result<Self> {
                Ok(Self {
                    $(kind: <$family as $crate::ops::Attribute>::read(&name.into(), fields.definitions)?,)?
                    $($field: fields.get([$($key,)? stringify!($field)][0], None $(.or(Some($default)))?)?),*
                })
            }

            fn attributes(&self) -> Vec<(&'static str, serde_json::Value, bool)> {
                vec![$((
                    [$($key,)? stringify!($field)][0],
                    $crate::ops::Attribute::write(&self.$field),
                    None::<$rust> $(.or(Some($default)))? .as_ref() == Some(&self.$field),
                )),*]
            }

            fn substitute(&self, by: $crate::ops::Substitution) -> Self {
                Self {
                    $(kind: $family::clone(&self.kind),)?
                    $($field: $crate::ops::Attribute::substitute(&self.$field, by)),*
                }
            }
        }
    };
}

pub(crate) use {op, words};
