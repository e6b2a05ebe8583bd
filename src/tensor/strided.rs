//! Copying elements that lie in another order into a tensor's own.

use super::Tensor;
use crate::error::Result;
use crate::types::DType;

impl Tensor {
    /// The tensor whose elements lie in `source`, `strides` elements apart along each axis. All of them have to be there.
    pub(crate) fn from_strided(dtype: DType, shape: &[usize], strides: &[usize], source: &[u8]) -> Result<Tensor> {
        let width = dtype.size();
        Tensor::filled_by(dtype, shape.to_vec(), |bytes| {
            // The index counts through the result like an odometer, and `offset` follows it through the source.
            let mut index = vec![0; shape.len()];
            let mut offset = 0;
            for element in bytes.chunks_exact_mut(width) {
                element.copy_from_slice(&source[offset * width..][..width]);
                for axis in (0..shape.len()).rev() {
                    if index[axis] + 1 < shape[axis] {
                        index[axis] += 1;
                        offset += strides[axis];
                        break;
                    }
                    offset -= index[axis] * strides[axis];
                    index[axis] = 0;
                }
            }
            Ok(())
        })
    }
}
