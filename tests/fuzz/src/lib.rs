//! What the targets share. Changing bytes at random nearly always breaks JSON's syntax or protobuf's lengths, so those
//! two have mutators that change one value and keep the rest well formed.

pub mod folder;
pub mod json;
pub mod protobuf;
pub mod running;

use std::sync::LazyLock;

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;
use marline::Diagram;

/// Panics unless the diagram saves, and loads as itself.
pub fn assert_survives_saving(diagram: &Diagram) {
    let saved = diagram.to_json().expect("what is read can be saved");
    let again = Diagram::from_json(&saved).expect("what is saved loads");
    // A graph file has one word for every NaN, so the bits of one from ONNX may change.
    assert!(again.equivalent(diagram) || saved.contains(r#""nan""#));
    assert_eq!(again.to_json().unwrap(), saved);
}

/// Lets a panic in another crate unwind, since marline may make an error of it. If it does not, that is still a finding.
pub fn allow_caught_panics() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |place| place.file());
        if file.contains("/registry/") || file.contains("/library/") { eprintln!("{panic}") } else { abort(panic) }
    }));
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

/// One of the dictionary's, which libFuzzer does not hand to a mutator.
fn word(rng: &mut Rng) -> String {
    static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let path = std::env::args().find_map(|flag| flag.strip_prefix("-dict=").map(String::from));
        let text = path.and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    });
    rng.choice(WORDS.iter()).cloned().unwrap_or_default()
}

/// A small integer, or one near a power of two.
fn integer(rng: &mut Rng) -> i64 {
    match rng.u8(..4) {
        0 => (1i64 << rng.u32(..64)).wrapping_add(rng.i64(-1..=1)),
        1 => rng.choice([i64::MIN, i64::MAX, 1 << 62, 1 << 32]).unwrap(),
        _ => rng.i64(-4..12),
    }
}
