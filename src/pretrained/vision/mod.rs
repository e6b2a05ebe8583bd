//! From image files to the pixels that a vision model was trained on.

mod image;
mod jpeg;
mod preprocess;
mod resample;
mod resize;

pub use image::Image;
pub(super) use preprocess::Preprocessor;
