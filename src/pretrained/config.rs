//! A checkpoint's JSON settings. A setting that is `null` counts as absent.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result, ensure, error, listed};
use crate::hub::{Files, read_json};

/// Far above any published model, and low enough that products of two sizes cannot overflow.
const LARGEST_SIZE: usize = 1 << 30;
const MOST_LAYERS: usize = 4096;

#[derive(Clone)]
pub(super) struct Config {
    /// Such as `config.json of OWNER/NAME`.
    origin: String,
    settings: Map<String, Value>,
}

impl Config {
    pub(super) fn require(files: &Files, name: &str) -> Result<Config> {
        Ok(Config { origin: format!("{name} of {files}"), settings: read_json(&files.require(name)?)? })
    }

    /// With no settings if the file is absent.
    pub(super) fn optional(files: &Files, name: &str) -> Result<Config> {
        let settings = files.find(name)?.map(|path| read_json(&path)).transpose()?;
        Ok(Config { origin: format!("{name} of {files}"), settings: settings.unwrap_or_default() })
    }

    pub(super) fn raw(&self, key: &str) -> Option<&Value> {
        self.settings.get(key).filter(|value| !value.is_null())
    }

    /// Whether the key is written at all, be it as `null`.
    pub(super) fn mentions(&self, key: &str) -> bool {
        self.settings.contains_key(key)
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.raw(key).map(|value| T::deserialize(value).map_err(|cause| self.invalid(key, cause))).transpose()
    }

    pub(super) fn get_or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    pub(super) fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| error!(Model, "{} lacks `{key}`", self.origin))
    }

    /// A setting that is one value or a list of them.
    pub(super) fn list<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>> {
        match self.raw(key) {
            Some(Value::Array(_)) => self.need(key),
            _ => Ok(self.get(key)?.into_iter().collect()),
        }
    }

    pub(super) fn section(&self, key: &str) -> Result<Option<Config>> {
        Ok(self.get(key)?.map(|settings| Config { origin: format!("`{key}` in {}", self.origin), settings }))
    }

    /// A positive whole number.
    pub(super) fn size(&self, key: &str) -> Result<usize> {
        self.bounded(key, self.need(key)?, LARGEST_SIZE)
    }

    pub(super) fn size_or(&self, key: &str, default: usize) -> Result<usize> {
        self.bounded(key, self.get_or(key, default)?, LARGEST_SIZE)
    }

    pub(super) fn layers(&self, key: &str) -> Result<usize> {
        self.bounded(key, self.need(key)?, MOST_LAYERS)
    }

    pub(super) fn sizes(&self, key: &str) -> Result<Vec<usize>> {
        self.all_bounded(key, LARGEST_SIZE)
    }

    /// A list of numbers of layers.
    pub(super) fn depths(&self, key: &str) -> Result<Vec<usize>> {
        self.all_bounded(key, MOST_LAYERS)
    }

    fn all_bounded(&self, key: &str, most: usize) -> Result<Vec<usize>> {
        self.need::<Vec<usize>>(key)?.into_iter().map(|value| self.bounded(key, value, most)).collect()
    }

    fn bounded(&self, key: &str, value: usize, most: usize) -> Result<usize> {
        match (1..=most).contains(&value) {
            true => Ok(value),
            false => Err(self.invalid(key, format!("{value} is not between 1 and {most}"))),
        }
    }

    /// A size that must divide another, as heads divide a width.
    pub(super) fn divisor(&self, key: &str, whole: usize) -> Result<usize> {
        let parts = self.size(key)?;
        ensure!(
            whole.is_multiple_of(parts),
            Model,
            "`{key}` in {} is {parts}, which does not divide {whole}",
            self.origin
        );
        Ok(parts)
    }

    /// What the table gives for a setting's value, or for `default` if it is absent.
    pub(super) fn choice<T: Copy>(&self, key: &str, default: &str, table: &[(&str, T)]) -> Result<T> {
        let name = self.get_or(key, default.to_owned())?;
        let found = table.iter().find(|(known, _)| *known == name);
        found
            .map(|&(_, value)| value)
            .ok_or_else(|| self.unsupported(key, &listed(table.iter().map(|(known, _)| known))))
    }

    /// Refuses a setting that is present with any other value.
    pub(super) fn only(&self, key: &str, supported: impl Into<Value>) -> Result<()> {
        let supported = supported.into();
        let Some(value) = self.raw(key) else { return Ok(()) };
        // As JSON values, 1 and 1.0 differ.
        let is_same_number = value.is_number() && value.as_f64() == supported.as_f64();
        if *value == supported || is_same_number { Ok(()) } else { Err(self.unsupported(key, &supported.to_string())) }
    }

    pub(super) fn unsupported(&self, key: &str, supported: &str) -> Error {
        let value = self.raw(key).unwrap_or(&Value::Null);
        error!(Unsupported, "`{key}` is {value} in {}, which is not supported", self.origin)
            .note(format!("supported: {supported}"))
    }

    pub(super) fn invalid(&self, key: &str, cause: impl std::fmt::Display) -> Error {
        error!(Model, "cannot use `{key}` in {}: {cause}", self.origin)
    }
}
