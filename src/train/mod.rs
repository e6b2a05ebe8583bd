//! Fitting a diagram's params to data by minibatch gradient descent.
//!
//! ```
//! use marline::train::{Optimizer, Trainer};
//! use marline::{Builder, Native, Tensor, Weights};
//!
//! let g = Builder::new();
//! let miss = g.input("x", "f32[n]") - g.param("centre", ());
//! let diagram = g.finish([("loss", (miss * miss).mean(..))])?;
//!
//! let trainer = Trainer::new(&diagram, "loss").optimizer(Optimizer::sgd(0.0)).learning_rate(0.5).epochs(1);
//! let weights = trainer.fit(Native::new(), &[Tensor::vector(vec![1.0f32, 5.0])], &Weights::new())?;
//! assert_eq!(weights.get("centre")?.as_slice::<f32>()?, [3.0]);
//! # Ok::<(), marline::Error>(())
//! ```

mod data;
mod fit;
mod initial;
mod objective;
mod optimizer;
mod schedule;
mod selection;
mod state;
mod trainer;
mod training;
pub(crate) mod wildcard;

pub use fit::Progress;
pub use optimizer::Optimizer;
pub use schedule::Decay;
pub use selection::Group;
pub use trainer::Trainer;
pub use training::{Training, TrainingStep};
