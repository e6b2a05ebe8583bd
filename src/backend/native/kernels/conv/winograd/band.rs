//! Where a row of tiles lies in an image, and where its transformed values go.

use std::ops::Range;

use super::{IN, OUT};
use crate::backend::native::layout::Grid;
use crate::backend::native::simd::Lanes;
use crate::backend::native::value::Value;

/// A row of tiles of one image, and the transformed values of its tiles.
pub(super) struct Band {
    /// A row for each pixel of the image, or of the result.
    pub pixels: Grid,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    /// The pixel at the first tile's corner; in the padding if negative.
    pub corner: [isize; 2],
    pub tiles: usize,
    /// A row for each tile, at the first point.
    pub points: Grid,
    /// Elements from one point to the next.
    pub point: usize,
}

impl Band {
    /// The row of tiles `index`, counted through all the row-major images, which have so many tiles down and across and
    /// this much padding before them. The points of its `channels` are the band `staged` of a stage that has a row for each
    /// point.
    pub fn of(
        images: &Value,
        channels: Range<usize>,
        (index, [down, across]): (usize, [usize; 2]),
        before: [usize; 2],
        stage: &Value,
        staged: usize,
    ) -> Band {
        let (height, width) = (images.shape[1], images.shape[2]);
        let rows_of = |x: &Value, pitch| Grid { dtype: x.dtype, ..Grid::of_floats(x.start(), pitch) };
        Band {
            pixels: rows_of(images, images.width()).from(index / down * height * width, channels.start),
            height,
            width,
            channels: channels.len(),
            corner: [(index % down * OUT) as isize - before[0] as isize, -(before[1] as isize)],
            tiles: across,
            points: rows_of(stage, channels.len()).from(staged * across, 0),
            point: stage.width(),
        }
    }

    /// Up to 16 channels of the first pixels of a tile's row, with zeros for those outside the image.
    #[inline(always)]
    pub unsafe fn line<V: Lanes, const N: usize>(&self, tile: usize, row: usize, channel: usize) -> [V; N] {
        let mut line = [V::zero(); N];
        for column in 0..N {
            if let Some(pixel) = self.pixel::<f32>(tile, row, column, channel) {
                // SAFETY: a pixel within the image, which the caller vouches for.
                line[column] = unsafe { V::load_up_to(pixel, self.channels - channel) };
            }
        }
        line
    }

    /// A channel of a tile's pixel, unless that lies outside the image.
    #[inline(always)]
    pub fn pixel<T>(&self, tile: usize, row: usize, column: usize, channel: usize) -> Option<*mut T> {
        let (y, x) =
            ((self.corner[0] + row as isize) as usize, (self.corner[1] + (tile * OUT + column) as isize) as usize);
        let pitch = self.pixels.row as usize;
        (y < self.height && x < self.width)
            .then(|| self.pixels.start.cast::<T>().wrapping_add((y * self.width + x) * pitch + channel))
    }

    #[inline(always)]
    pub fn point<T>(&self, tile: usize, row: usize, column: usize, channel: usize) -> *mut T {
        self.points.start.cast::<T>().wrapping_add((row * IN + column) * self.point + tile * self.channels + channel)
    }
}
