//! ONNX Runtime's own ops, which its optimisers and quantizers write.

pub(super) mod attention;
pub(super) mod fused;
pub(super) mod quantized;
