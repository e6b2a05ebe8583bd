//! Any call of `Backend::apply` is refused by both backends or gives the same result on both, and stays in its memory.

#![no_main]

use std::sync::LazyLock;

use marline::Native;
use marline::conformance::arbitrary::apply_on_both;

static NATIVE: LazyLock<Native> = LazyLock::new(|| Native::with_threads(1));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    apply_on_both(&NATIVE, bytes);
});
