//! Low-rank adaptation (Hu et al., 2021) of any diagram, with adapters in the format of Hugging Face's PEFT.
//!
//! A product with a stored matrix `W` becomes one with `W + scale * B A`, where `A` and `B` are thin. That is a rule of
//! rewriting, so it needs nothing of the model's author, and `W` may be quantized.
//!
//! ```
//! use marline::lora::Lora;
//! use marline::{Builder, DType, Tensor, Weights, nn};
//!
//! let g = Builder::new();
//! let diagram = g.finish([("y", nn::linear_no_bias(g.scope("up"), g.input("x", "f32[n, 64]"), 256))])?;
//! let weights = Weights::from_iter([("up.weight", Tensor::zeros(DType::F32, [256, 64])?)]);
//!
//! let adapter = Lora::new(4).adapter_for(&diagram)?;
//! let (adapted, weights) = diagram.adapted(&weights, &adapter)?;
//! assert_eq!(adapted.params().len(), 3);
//! assert_eq!(weights.get("up.lora_A.weight")?.shape(), [4, 64]);
//! # Ok::<(), marline::Error>(())
//! ```

mod adapter;
mod matrix;
mod merge;
mod names;
mod peft;
mod rules;
mod settings;

pub use adapter::Adapter;
#[cfg(feature = "hub")]
pub(crate) use peft::CONFIG_FILE;
#[cfg(feature = "pretrained")]
pub(crate) use rules::tied_table;
pub use settings::Lora;
