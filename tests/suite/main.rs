//! The integration tests, in one binary so that they link once.

mod backends;
mod builder;
#[cfg(feature = "cli")]
mod cli;
mod control;
mod dims;
mod files;
mod graph_files;
mod laws;
mod limits;
mod ops;
mod runs;
mod scratch;
