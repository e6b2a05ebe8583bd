//! The integration tests, in one binary so that they link once.

#[cfg(feature = "cli")]
mod cli;
mod files;
mod graph_files;
mod limits;
mod scratch;
