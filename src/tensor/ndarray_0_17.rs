//! Conversions to and from the arrays of ndarray 0.17.

use ndarray::{Array, ArrayView, Dimension};

use super::{Element, Tensor};
use crate::error::{Error, Result, error};

/// Takes over the array's memory if it is in row-major order, and copies it if not.
impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Tensor> {
        if !array.is_standard_layout() {
            return array.view().try_into();
        }
        let (shape, count) = (array.shape().to_vec(), array.len());
        // An array that was sliced in place keeps the elements around it.
        let (mut elements, first) = array.into_raw_vec_and_offset();
        elements.drain(..first.unwrap_or(0));
        elements.truncate(count);
        Tensor::new(shape, elements)
    }
}

/// Copies the elements.
impl<T: Element, D: Dimension> TryFrom<ArrayView<'_, T, D>> for Tensor {
    type Error = Error;

    fn try_from(view: ArrayView<'_, T, D>) -> Result<Tensor> {
        Tensor::new(view.shape(), view.iter().copied().collect())
    }
}

/// Borrows the elements. The dtype and the number of axes must be the view's.
impl<'a, T: Element, D: Dimension> TryFrom<&'a Tensor> for ArrayView<'a, T, D> {
    type Error = Error;

    fn try_from(tensor: &'a Tensor) -> Result<Self> {
        let view = ArrayView::from_shape(tensor.shape(), tensor.as_slice()?).and_then(ArrayView::into_dimensionality);
        view.map_err(|_| error!(Shape, "cannot view {} as an array of {} axes", tensor.ty(), D::NDIM.unwrap_or(0)))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayView1, ArrayView2, array, s};

    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn arrays_of_any_layout_become_row_major_tensors() {
        let whole = array![[1, 2, 3], [4, 5, 6], [7, 8, 9]];
        let parts = [s![.., ..], s![1..2, ..], s![..;-1, ..;2], s![..0, ..]].map(|part| whole.clone().slice_move(part));
        for array in parts.into_iter().chain([whole.reversed_axes()]) {
            let tensor = Tensor::try_from(array.clone()).unwrap();
            assert_eq!(tensor.as_slice::<i32>().unwrap(), array.iter().copied().collect::<Vec<_>>());
            assert_eq!(ArrayView2::<i32>::try_from(&tensor).unwrap(), array);
        }
    }

    #[test]
    fn a_view_of_another_rank_or_dtype_is_refused() {
        let tensor = Tensor::vector(vec![1f32]);
        assert_eq!(ArrayView2::<f32>::try_from(&tensor).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(ArrayView1::<f64>::try_from(&tensor).unwrap_err().kind(), ErrorKind::DType);
    }
}
