//! The parts of a graph file that ride along with its main diagram.

use std::sync::Arc;

use serde_json::Value;

use crate::diagram::Definition;

/// What a graph file holds besides its main diagram, kept so that loading and saving loses nothing.
#[derive(Clone, Default)]
pub(crate) struct FileExtras {
    pub weights: Option<String>,
    pub meta: Option<Arc<Value>>,
    pub unused_definitions: Vec<Definition>,
    pub rules: Vec<StatedRule>,
}

/// A rule of rewriting as a graph file states it.
#[derive(Clone)]
pub(crate) struct StatedRule {
    pub name: String,
    pub left: Definition,
    pub right: Definition,
    /// It is claimed for finite values only.
    pub finite: bool,
    /// It is an approximation, within this relative error.
    pub tolerance: Option<f64>,
    /// It applies only to operands of the types that the left side declares.
    pub declared_types: bool,
}
