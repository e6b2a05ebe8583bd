//! The keys of a graph file, read but not yet checked against each other.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{FORMAT, VERSION};
use crate::diagram::{Definition, StatedRule};
use crate::error::{Result, bail, ensure, error, listed, suggest};
use crate::formats::text::{Object, excerpt, parse_json};
use crate::ops::Attribute;
use crate::ops::initial::Initial;
use crate::ops::source::from_elements;
use crate::tensor::Tensor;
use crate::types::Type;

/// An object whose keys are taken one by one. Values stay text until needed, which keeps a large file small in memory.
struct Keys<'a> {
    what: &'static str,
    entries: IndexMap<String, &'a RawValue>,
}

impl<'a> Keys<'a> {
    fn of(what: &'static str, value: &'a RawValue) -> Result<Keys<'a>> {
        Ok(Keys { what, entries: object(what, value)? })
    }

    fn only(self, known: &[&str]) -> Result<Keys<'a>> {
        let Some(key) = self.entries.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(self) };
        let unknown = error!(Format, "{} has no key `{}`{}", self.what, excerpt(key), suggest(key, known.to_vec()));
        Err(unknown.note(format!("its keys: {}", listed(known))))
    }

    fn optional<T: Deserialize<'a>>(&mut self, key: &str, expected: &str) -> Result<Option<T>> {
        let Some(value) = self.entries.swap_remove(key) else { return Ok(None) };
        serde_json::from_str(value.get())
            .map_err(|_| error!(Format, "`{key}` must be {expected}, not {}", excerpt(value.get())))
    }

    fn required<T: Deserialize<'a>>(&mut self, key: &str, expected: &str) -> Result<T> {
        self.optional(key, expected)?.ok_or_else(|| {
            let is_near = |given: &&String| !suggest(given, [key]).is_empty();
            let typo = self.entries.keys().find(is_near).map(|given| format!("; is `{given}` meant for it?"));
            error!(Format, "{} lacks the key `{key}`{}", self.what, typo.unwrap_or_default())
        })
    }

    fn meta(&mut self) -> Result<Option<Arc<Value>>> {
        self.entries.swap_remove("meta").map(|meta| value("meta", meta).map(Arc::new)).transpose()
    }
}

fn object<'a>(what: &str, value: &'a RawValue) -> Result<IndexMap<String, &'a RawValue>> {
    ensure!(value.get().starts_with('{'), Format, "{what} must be an object, not {}", excerpt(value.get()));
    let Object(entries) =
        serde_json::from_str(value.get()).map_err(|cause| error!(Format, "in {what}, {}", bare(&cause)))?;
    Ok(entries)
}

fn value(key: &str, text: &RawValue) -> Result<Value> {
    serde_json::from_str(text.get()).map_err(|cause| error!(Format, "cannot read `{key}`: {}", bare(&cause)))
}

/// The message without its line and column, which count from the start of a fragment.
fn bare(cause: &serde_json::Error) -> String {
    let message = cause.to_string();
    message.rsplit_once(" at line ").map_or(message.as_str(), |(bare, _)| bare).to_owned()
}

pub(super) struct File<'a> {
    pub weights: Option<String>,
    pub meta: Option<Arc<Value>>,
    /// A file of rules may have none.
    pub main: Option<&'a RawValue>,
    pub rules: Vec<&'a RawValue>,
    pub definitions: IndexMap<String, &'a RawValue>,
}

impl<'a> File<'a> {
    pub fn read(text: &'a str) -> Result<File<'a>> {
        const KEYS: [&str; 7] = ["format", "version", "weights", "meta", "main", "definitions", "rules"];
        let mut keys = Keys::of("a graph file", parse_json(text)?)?;
        // These two first: the keys of another format, or of a later version, are no mistakes.
        let format: String = keys.required("format", "a string")?;
        ensure!(format == FORMAT, Format, "the file's format is `{}`, not `{FORMAT}`", excerpt(&format));
        match keys.required("version", "a whole number")? {
            VERSION => {}
            0 => bail!(Format, "there is no version 0 of graph files; the first is 1"),
            newer => bail!(Unsupported, "the file has version {newer}, but this marline reads up to version {VERSION}"),
        }
        let mut keys = keys.only(&KEYS)?;
        let definitions = keys.optional("definitions", "an object")?;
        let rules: Vec<_> = keys.optional("rules", "a list")?.unwrap_or_default();
        Ok(File {
            weights: keys.optional("weights", "a string")?,
            meta: keys.meta()?,
            main: if rules.is_empty() {
                Some(keys.required("main", "an object")?)
            } else {
                keys.optional("main", "an object")?
            },
            rules,
            definitions: definitions.map(|all| object("`definitions`", all)).transpose()?.unwrap_or_default(),
        })
    }
}

/// `main`, or a definition.
pub(super) struct Body<'a> {
    pub inputs: Vec<&'a RawValue>,
    pub params: Vec<&'a RawValue>,
    pub ops: Vec<&'a RawValue>,
    pub outputs: Vec<&'a RawValue>,
    /// Whether it is a custom op, and the name of its derivative.
    pub custom: bool,
    pub derivative: Option<String>,
}

impl<'a> Body<'a> {
    pub fn read(text: &'a RawValue, is_definition: bool) -> Result<Body<'a>> {
        const KEYS: [&str; 6] = ["inputs", "params", "ops", "outputs", "custom", "derivative"];
        let mut keys = Keys::of("a diagram", text)?.only(if is_definition { &KEYS } else { &KEYS[..4] })?;
        Ok(Body {
            inputs: keys.required("inputs", "a list")?,
            params: keys.optional("params", "a list")?.unwrap_or_default(),
            ops: keys.required("ops", "a list")?,
            outputs: keys.required("outputs", "a list")?,
            custom: keys.optional("custom", "true or false")?.unwrap_or(false),
            derivative: keys.optional("derivative", "a definition's name")?,
        })
    }
}

fn default_of(name: &str, ty: &Type, list: &Value) -> Result<Tensor> {
    let elements = Vec::read(list, &|_| bail!(Format, "a default holds no definitions"));
    let elements = elements.map_err(|cause| error!(Format, "the default of `{name}` must be {}", cause.headline()))?;
    from_elements(ty, &elements).map_err(|cause| error!(Format, "bad default for `{name}`: {}", cause.headline()))
}

fn initial_of(name: &str, law: &Value) -> Result<Initial> {
    let initial = Initial::read(law, &|_| bail!(Format, "it holds no definitions"));
    initial.map_err(|cause| error!(Format, "the `initial` of `{name}` must be {}", cause.headline()))
}

/// Reads one of `rules`, whose sides `definition` finds by their names.
pub(super) fn rule(text: &RawValue, definition: impl Fn(&str) -> Result<Definition>) -> Result<StatedRule> {
    let mut keys =
        Keys::of("a rule", text)?.only(&["name", "left", "right", "finite", "tolerance", "declared_types"])?;
    let rule = StatedRule {
        name: keys.required("name", "a string")?,
        left: definition(&keys.required::<String>("left", "a definition's name")?)?,
        right: definition(&keys.required::<String>("right", "a definition's name")?)?,
        finite: keys.optional("finite", "true or false")?.unwrap_or(false),
        tolerance: keys.optional("tolerance", "a number")?,
        declared_types: keys.optional("declared_types", "true or false")?.unwrap_or(false),
    };
    ensure!(rule.tolerance.is_none_or(|error| error >= 0.0), Format, "`tolerance` must not be negative");
    rule.validate().map(|()| rule)
}

/// An input or a param.
pub(super) struct Source {
    pub name: String,
    pub ty: Type,
    pub default: Option<Tensor>,
    pub initial: Option<Initial>,
    pub meta: Option<Arc<Value>>,
}

impl Source {
    pub fn input(text: &RawValue) -> Result<Source> {
        Source::read(text, &["name", "type", "meta"])
    }

    pub fn param(text: &RawValue) -> Result<Source> {
        Source::read(text, &["name", "type", "default", "initial", "meta"])
    }

    fn read(text: &RawValue, known: &[&str]) -> Result<Source> {
        let mut keys = Keys::of("a port", text)?.only(known)?;
        let name = port_name(&mut keys)?;
        let ty = keys.required::<String>("type", "a string")?;
        let ty = port_type(&name, &ty)?;
        let default = keys.optional("default", "a list of numbers")?.map(|list| default_of(&name, &ty, &list));
        let initial = keys.optional("initial", "an object")?.map(|law| initial_of(&name, &law)).transpose()?;
        Ok(Source { default: default.transpose()?, initial, ty, name, meta: keys.meta()? })
    }
}

pub(super) struct Output {
    pub name: String,
    pub wire: Option<String>,
    pub ty: Option<Type>,
    pub meta: Option<Arc<Value>>,
}

impl Output {
    pub fn read(text: &RawValue) -> Result<Output> {
        let mut keys = Keys::of("an output", text)?.only(&["name", "wire", "type", "meta"])?;
        let name = port_name(&mut keys)?;
        let ty = keys.optional::<String>("type", "a string")?.map(|ty| port_type(&name, &ty)).transpose()?;
        Ok(Output { name, wire: keys.optional("wire", "a wire's name")?, ty, meta: keys.meta()? })
    }
}

fn port_name(keys: &mut Keys) -> Result<String> {
    let name: String = keys.required("name", "a string")?;
    ensure!(!name.is_empty(), Format, "a port's `name` is empty");
    Ok(name)
}

fn port_type(name: &str, text: &str) -> Result<Type> {
    text.parse().map_err(|cause: crate::Error| cause.note(format!("in the type of `{name}`")))
}

pub(super) struct OpLine<'a> {
    pub op: String,
    pub operands: Vec<String>,
    pub results: Vec<String>,
    /// Wires of the ops that bind the sizes which it names.
    pub awaited: Vec<String>,
    pub meta: Option<Arc<Value>>,
    attributes: Vec<(String, &'a RawValue)>,
}

impl<'a> OpLine<'a> {
    pub fn read(text: &'a RawValue) -> Result<OpLine<'a>> {
        let mut keys = Keys::of("an op", text)?;
        Ok(OpLine {
            op: keys.required("op", "an op's name")?,
            operands: keys.optional("in", "a list of wires' names")?.unwrap_or_default(),
            results: keys.required("out", "a list of wires' names")?,
            awaited: Vec::new(),
            meta: keys.meta()?,
            attributes: keys.entries.into_iter().collect(),
        })
    }

    pub fn attributes(&self) -> Result<Map<String, Value>> {
        self.attributes.iter().map(|(key, text)| Ok((key.clone(), value(key, text)?))).collect()
    }

    pub fn has_attribute(&self, key: &str) -> bool {
        self.attributes.iter().any(|(own, _)| own == key)
    }

    /// One of the wires that have to be made before it: its operands, and then those that it awaits.
    pub fn need(&self, index: usize) -> Option<&String> {
        self.operands.iter().chain(&self.awaited).nth(index)
    }

    /// `y = matmul(h, w)`
    pub fn equation(&self) -> String {
        let few = |names: &[String]| listed(names.iter().take(12));
        format!("{} = {}({})", few(&self.results), self.op, few(&self.operands))
    }
}
