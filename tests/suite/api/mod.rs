//! The promise about programs: one written against a release works with every later one.
//!
//! The compiler judges the signatures and types, so their functions are never called. These files are never edited, only
//! added to.

#![allow(dead_code, clippy::type_complexity)]

#[cfg(feature = "cli")]
mod flags;
mod release_0_2;
mod signatures;
mod types;
