//! A recording is refused or gives finite samples, from a file or from a pipe.

#![no_main]

use std::io::Cursor;

use marline::pretrained::Audio;

libfuzzer_sys::fuzz_target!(init: marline_fuzz::allow_caught_panics(), |bytes: &[u8]| {
    let is_piped = bytes.len() % 4 == 1;
    let audio = if is_piped { Audio::from_reader(Cursor::new(bytes.to_vec())) } else { Audio::from_bytes(bytes.to_vec()) };
    // A low rate, since the instrumented resampler would otherwise take all the time.
    if let Ok(samples) = audio.and_then(|audio| audio.into_samples(8000)) {
        assert!(samples.iter().all(|sample| sample.is_finite()));
    }
});
