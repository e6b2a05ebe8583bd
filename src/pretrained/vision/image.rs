//! Decoding PNG and JPEG.

use std::fmt;
use std::io::Cursor;
use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::jpeg;
use crate::error::{Error, ErrorKind, Result, ensure, error, guarded};

const MOST_PIXELS: u64 = 1 << 28;

/// An upright picture in 8-bit RGB.
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) rgb: Vec<u8>,
}

impl Image {
    /// Reads a PNG or JPEG file, whatever its extension; see [`Image::decode`].
    pub fn open(path: impl AsRef<Path>) -> Result<Image> {
        let path = path.as_ref();
        let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        Image::decode(&bytes).map_err(|error| error.in_file(path))
    }

    /// Decodes a PNG or JPEG, turns it as its EXIF data says, makes grey into RGB and drops alpha.
    pub fn decode(bytes: &[u8]) -> Result<Image> {
        guarded(ErrorKind::Format, "the image", || Image::read(bytes))
    }

    fn read(bytes: &[u8]) -> Result<Image> {
        let failed = |cause: ImageError| error!(Format, "cannot decode the image as PNG or JPEG: {cause}");
        let format = image::guess_format(bytes).map_err(failed)?;
        ensure!(
            format != ImageFormat::Jpeg || jpeg::is_whole(bytes),
            Format,
            "cannot decode the JPEG: it is truncated"
        );
        let reader = ImageReader::with_format(Cursor::new(bytes), format);
        let mut decoder = reader.into_decoder().map_err(failed)?;
        let (width, height) = decoder.dimensions();
        let pixels = u64::from(width) * u64::from(height);
        ensure!(pixels <= MOST_PIXELS, Limit, "the image has {width} × {height} pixels; the limit is {MOST_PIXELS}");
        let orientation = decoder.orientation().map_err(failed)?;
        let mut image = DynamicImage::from_decoder(decoder).map_err(failed)?;
        image.apply_orientation(orientation);
        Image::from_rgb(image.width() as usize, image.height() as usize, image.into_rgb8().into_raw())
    }

    /// An image from its rows, top first, at three bytes a pixel.
    pub fn from_rgb(width: usize, height: usize, rgb: Vec<u8>) -> Result<Image> {
        ensure!(width > 0 && height > 0, Input, "an image of {width} × {height} pixels is empty");
        let fits = width.checked_mul(height).and_then(|pixels| pixels.checked_mul(3)) == Some(rgb.len());
        ensure!(fits, Input, "{} bytes are not {width} × {height} pixels of three bytes each", rgb.len());
        Ok(Image { width, height, rgb })
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} × {})", self.width, self.height)
    }
}
