//! Vectors whose length follows a tensor's. Running out of memory for one is an error, where `Vec` would abort.

use crate::error::{Error, Result, error};

#[cold]
pub(crate) fn out_of_memory<T>(count: usize) -> Error {
    error!(Limit, "cannot allocate {} bytes of working memory", count as u128 * size_of::<T>() as u128)
}

/// An empty vector with room for `count` items.
pub(crate) fn with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count).map_err(|_| out_of_memory::<T>(count))?;
    Ok(items)
}

pub(crate) fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut collected = with_capacity(items.len())?;
    collected.extend(items);
    Ok(collected)
}

/// Makes `items` at least `count` long.
#[inline]
pub(crate) fn grow<T: Clone>(items: &mut Vec<T>, count: usize, filler: T) -> Result<()> {
    if count > items.len() {
        items.try_reserve_exact(count - items.len()).map_err(|_| out_of_memory::<T>(count))?;
        items.resize(count, filler);
    }
    Ok(())
}
