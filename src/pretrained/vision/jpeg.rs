//! Telling a whole JPEG from one that was cut short, whose lost rows the decoder would fill with grey.

/// Whether the file reaches its end-of-image marker. Segments are skipped, since a thumbnail in one has its own.
pub(super) fn is_whole(mut bytes: &[u8]) -> bool {
    loop {
        bytes = match bytes {
            [] => return false,
            [0xff, 0xd9, ..] => return true,
            // Every other marker has a length, but for restarts and the start of the image.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                bytes.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, rest @ ..] => rest,
        };
    }
}
