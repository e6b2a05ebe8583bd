//! What the targets share. Changing bytes at random nearly always breaks JSON's syntax or protobuf's lengths, so those
//! two have mutators that change one value and keep the rest well formed.

pub mod json;
pub mod protobuf;

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use marline::Diagram;

/// Panics unless the diagram saves, and loads as itself.
pub fn assert_survives_saving(diagram: &Diagram) {
    let saved = diagram.to_json().expect("what is read can be saved");
    let again = Diagram::from_json(&saved).expect("what is saved loads");
    assert!(again.equivalent(diagram));
    assert_eq!(again.to_json().unwrap(), saved);
}

/// Changes the input in `data[..size]`, mostly by `mutated` and sometimes as plain bytes. Gives the new size.
pub fn mutate(
    data: &mut [u8],
    size: usize,
    most: usize,
    seed: u32,
    mutated: fn(&[u8], &mut Rng) -> Option<Vec<u8>>,
) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let changed = if rng.u8(..8) == 0 { None } else { mutated(&data[..size], &mut rng) };
    changed.and_then(|bytes| put(&bytes, &mut data[..most])).unwrap_or_else(|| fuzzer_mutate(data, size, most))
}

/// Writes `file` with a part of `donor` to `out`. Gives the size, or 0 for a failure.
pub fn cross(
    file: &[u8],
    donor: &[u8],
    out: &mut [u8],
    seed: u32,
    crossed: fn(&[u8], &[u8], &mut Rng) -> Option<Vec<u8>>,
) -> usize {
    crossed(file, donor, &mut Rng::with_seed(seed.into())).and_then(|bytes| put(&bytes, out)).unwrap_or(0)
}

fn put(bytes: &[u8], out: &mut [u8]) -> Option<usize> {
    out.get_mut(..bytes.len())?.copy_from_slice(bytes);
    Some(bytes.len())
}

/// The bytes as libFuzzer would change them, with its dictionary.
fn scrambled(bytes: &[u8]) -> Vec<u8> {
    let (mut buffer, most) = (bytes.to_vec(), bytes.len() + 32);
    buffer.resize(most, 0);
    let size = fuzzer_mutate(&mut buffer, bytes.len(), most);
    buffer.truncate(size);
    buffer
}

/// A small integer, or one near a power of two.
fn integer(rng: &mut Rng) -> i64 {
    match rng.u8(..4) {
        0 => (1i64 << rng.u32(..64)).wrapping_add(rng.i64(-1..=1)),
        1 => rng.choice([i64::MIN, i64::MAX, 1 << 62, 1 << 32]).unwrap(),
        _ => rng.i64(-4..12),
    }
}
