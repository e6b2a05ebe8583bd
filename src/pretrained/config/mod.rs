//! A checkpoint's JSON settings. A setting that is `null` counts as absent.
//!
//! A list of harmful settings could never be complete, so a file remembers which of its settings were asked for, and
//! the rest are warned of.

mod generation;
pub(super) mod gguf;
mod inert;
mod python;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Result, ensure, error, listed};
use crate::formats::{parse_json, read_text};
use crate::hub::Files;

pub(super) use generation::GENERATION;
pub(super) use inert::INERT;

/// Far above any published model, and low enough that products of two sizes cannot overflow.
const LARGEST_SIZE: usize = 1 << 30;
const MOST_LAYERS: usize = 4096;

/// Clones share the record of what was read.
#[derive(Clone, Default)]
pub(super) struct Config {
    /// Such as `config.json of OWNER/NAME`.
    origin: String,
    settings: Rc<Map<String, Value>>,
    /// The usual values of the keys that the file leaves out, or leaves `null`.
    defaults: Rc<Map<String, Value>>,
    known: Rc<RefCell<HashSet<String>>>,
    sections: Rc<RefCell<IndexMap<String, Config>>>,
}

impl Config {
    pub(super) fn new(origin: String, settings: Map<String, Value>) -> Config {
        Config { origin, settings: Rc::new(settings), ..Config::default() }
    }

    pub(super) fn require(files: &Files, name: &str) -> Result<Config> {
        Config::read(files, name, true)
    }

    /// With no settings if the file is absent.
    pub(super) fn optional(files: &Files, name: &str) -> Result<Config> {
        Config::read(files, name, false)
    }

    fn read(files: &Files, name: &str, is_needed: bool) -> Result<Config> {
        if let Some(gguf) = files.gguf() {
            let settings = gguf::document(gguf, name)?.and_then(|document| serde_json::from_value(document).ok());
            return Ok(Config::new(format!("the metadata of {files}"), settings.unwrap_or_default()));
        }
        let settings = match if is_needed { Some(files.require(name)?) } else { files.find(name)? } {
            Some(path) => {
                parse_json(&python::as_plain_json(&read_text(&path)?)).map_err(|error| error.in_file(&path))?
            }
            None => Map::new(),
        };
        Ok(Config::new(format!("{name} of {files}"), settings))
    }

    /// Takes these settings as known, whether or not they are read.
    pub(super) fn ignore(&self, keys: &[&str]) {
        self.known.borrow_mut().extend(keys.iter().map(|&key| key.to_owned()));
    }

    /// Names the settings that were neither read nor ignored. Those that start with `_` are a library's own notes.
    pub(super) fn warnings(&self) -> Vec<String> {
        let known = self.known.borrow();
        let is_unknown = |key: &&str| !key.starts_with('_') && !known.contains(*key) && self.peek(key).is_some();
        let unknown = listed(self.keys().filter(is_unknown).map(|key| format!("`{}`", key.escape_debug())));
        let own = (!unknown.is_empty()).then(|| format!("unknown settings in {} are ignored: {unknown}", self.origin));
        own.into_iter().chain(self.sections.borrow().values().flat_map(Config::warnings)).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.settings.is_empty()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str)
    }

    /// A setting's value, without taking the setting as known.
    pub(super) fn peek(&self, key: &str) -> Option<&Value> {
        self.settings.get(key).filter(|value| !value.is_null())
    }

    pub(super) fn raw(&self, key: &str) -> Option<&Value> {
        self.ignore(&[key]);
        self.peek(key)
    }

    /// Of two names for one setting, the first if it is present.
    pub(super) fn either<'a>(&self, first: &'a str, second: &'a str) -> &'a str {
        self.ignore(&[second]);
        if self.raw(first).is_some() { first } else { second }
    }

    /// Whether the key is written at all, be it as `null`.
    pub(super) fn mentions(&self, key: &str) -> bool {
        self.settings.contains_key(key)
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.raw(key).map(|value| T::deserialize(value).map_err(|cause| self.invalid(key, cause))).transpose()
    }

    pub(super) fn get_or<T: DeserializeOwned>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.get_or_usual(key)?.unwrap_or(default))
    }

    pub(super) fn need<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get_or_usual(key)?.ok_or_else(|| error!(Model, "{} lacks `{key}`", self.origin))
    }

    /// A setting that is one value or a list of them.
    pub(super) fn list<T: DeserializeOwned>(&self, key: &str) -> Result<Vec<T>> {
        match self.raw(key) {
            Some(Value::Array(_)) => self.need(key),
            _ => Ok(self.get(key)?.into_iter().collect()),
        }
    }

    /// The settings under a key, unless there are none.
    pub(super) fn section(&self, key: &str) -> Result<Option<Config>> {
        let settings = self.get::<Map<_, _>>(key)?.filter(|settings| !settings.is_empty());
        let mut sections = self.sections.borrow_mut();
        Ok(settings.map(|settings| sections.entry(key.to_owned()).or_insert_with(|| self.part(key, settings)).clone()))
    }

    /// Settings that stand for those under a key, and are on their own.
    pub(super) fn part(&self, key: &str, settings: Map<String, Value>) -> Config {
        Config::new(format!("`{key}` in {}", self.origin), settings)
    }

    /// With the values in an object for the keys that are not written. Where `null` cannot mean "none", it gives way
    /// to them too.
    pub(super) fn or(&self, defaults: Value) -> Config {
        let Value::Object(mut added) = defaults else { return self.clone() };
        added.retain(|key, _| self.peek(key).is_none() && !self.is_default(key));
        let defaults = Rc::new(self.defaults.as_ref().clone().into_iter().chain(added.clone()).collect());
        added.retain(|key, _| !self.mentions(key));
        Config { defaults, ..self.with(added) }
    }

    pub(super) fn is_default(&self, key: &str) -> bool {
        self.defaults.contains_key(key)
    }

    /// A setting that has to have a value.
    fn get_or_usual<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.get(key)?.or_else(|| T::deserialize(self.defaults.get(key)?).ok()))
    }

    /// With these settings in place of its own.
    pub(super) fn with(&self, changed: Map<String, Value>) -> Config {
        Config {
            settings: Rc::new(self.settings.as_ref().clone().into_iter().chain(changed).collect()),
            ..self.clone()
        }
    }

    /// A positive bound, which may be written as a number too large for any integer to mean that there is none.
    pub(super) fn limit(&self, key: &str) -> Result<Option<usize>> {
        self.get::<f64>(key)?
            .map(|limit| self.bounded(key, (limit as usize).min(LARGEST_SIZE), LARGEST_SIZE))
            .transpose()
    }

    /// A height and a width, written as a list or, if they are equal, as one number.
    pub(super) fn sides_or(&self, key: &str, default: usize) -> Result<[usize; 2]> {
        match self.raw(key) {
            Some(Value::Array(_)) => self.sizes(key)?.try_into().map_err(|_| self.invalid(key, "expected two sides")),
            _ => Ok([self.size_or(key, default)?; 2]),
        }
    }

    /// A positive whole number.
    pub(super) fn size(&self, key: &str) -> Result<usize> {
        self.bounded(key, self.need(key)?, LARGEST_SIZE)
    }

    pub(super) fn size_or(&self, key: &str, default: usize) -> Result<usize> {
        self.bounded(key, self.get_or(key, default)?, LARGEST_SIZE)
    }

    pub(super) fn optional_size(&self, key: &str) -> Result<Option<usize>> {
        self.raw(key).map(|_| self.size(key)).transpose()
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

    /// Refuses these settings, whatever their values.
    pub(super) fn refuse(&self, keys: &[&str], supported: &str) -> Result<()> {
        keys.iter().find(|key| self.raw(key).is_some()).map_or(Ok(()), |key| Err(self.unsupported(key, supported)))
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
