//! The tree of params' names.

use std::fmt;

use super::{Builder, Wire};
use crate::ops::initial::Initial;
use crate::ops::source::Param;
use crate::types::{DType, Shape, Type};

/// A place in the tree of params' names, such as `layers.0.attention`.
#[derive(Clone, Copy)]
pub struct Scope<'g> {
    builder: &'g Builder,
    index: usize,
    matrices: Option<Initial>,
}

impl<'g> Scope<'g> {
    /// The scope one level down: `p.at("layers").at(0)`.
    pub fn at(self, name: impl fmt::Display) -> Scope<'g> {
        Scope { matrices: self.matrices, ..self.builder.scope(&scoped_name(&self.name(), &name.to_string())) }
    }

    /// This scope, in and below which the params of two or more axes that layers declare start their training so.
    pub fn initializing(self, matrices: Initial) -> Scope<'g> {
        Scope { matrices: Some(matrices), ..self }
    }

    /// The names from the root down, with dots between them.
    pub fn name(self) -> String {
        self.builder.state.borrow().scopes[self.index].clone()
    }

    /// The builder that this scope belongs to.
    pub fn builder(self) -> &'g Builder {
        self.builder
    }

    /// An `f32` wire whose value comes from the weights, where it may be stored as `f16` or `bf16`.
    #[track_caller]
    pub fn param(self, name: &str, shape: impl Into<Shape>) -> Wire<'g> {
        self.typed_param(name, Type::new(DType::F32, shape))
    }

    /// A param of any dtype.
    #[track_caller]
    pub fn typed_param(self, name: &str, ty: Type) -> Wire<'g> {
        let initial = self.matrices.filter(|_| ty.rank() >= 2);
        self.declare(name, ty, initial)
    }

    /// An `f32` param that starts its training so.
    #[track_caller]
    pub fn initialized_param(self, name: &str, shape: impl Into<Shape>, initial: Initial) -> Wire<'g> {
        self.declare(name, Type::new(DType::F32, shape), Some(initial))
    }

    #[track_caller]
    fn declare(self, name: &str, ty: Type, initial: Option<Initial>) -> Wire<'g> {
        self.builder.push(Param { name: scoped_name(&self.name(), name), ty, default: None, initial }, &[])
    }
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(&self.name()).finish()
    }
}

impl Builder {
    /// An `f32` wire whose value comes from the weights, under this name.
    #[track_caller]
    pub fn param(&self, name: &str, shape: impl Into<Shape>) -> Wire<'_> {
        self.root().param(name, shape)
    }

    /// The scope that puts nothing before a name.
    pub fn root(&self) -> Scope<'_> {
        self.scope("")
    }

    /// The scope that puts `name` and a dot before params' names.
    pub fn scope(&self, name: &str) -> Scope<'_> {
        let scopes = &mut self.state.borrow_mut().scopes;
        scopes.push(name.to_owned());
        Scope { builder: self, index: scopes.len() - 1, matrices: None }
    }
}

/// `scope.name`, or the one of them that is not empty.
pub(crate) fn scoped_name(scope: &str, name: &str) -> String {
    if scope.is_empty() || name.is_empty() { format!("{scope}{name}") } else { format!("{scope}.{name}") }
}
