//! Reading tensors for a program's inputs, and writing files so that a failure loses nothing.
//!
//! Whole files of tensors are read by [`Weights::open`](crate::Weights::open), and written by
//! [`Weights::save`](crate::Weights::save) and [`Tensor::save`](crate::Tensor::save).
//!
//! ```
//! use marline::{Builder, files};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("data.csv");
//! let g = Builder::new();
//! let diagram = g.finish([("area", g.input("width", "f32[n]") * g.input("height", "f32[n]"))])?;
//!
//! std::fs::write(&path, "height,width\n2,3\n4,5\n")?;
//! let data = files::read_inputs(&path, &diagram.inputs())?;
//! assert_eq!(data.get("width")?.as_slice::<f32>()?, [3.0, 5.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use super::atomic::AtomicFile;
pub use super::csv::Table;
pub use super::inputs::{read_input, read_inputs};
pub use super::npy::NpyWriter;
pub use super::tensor_file::check_save;
