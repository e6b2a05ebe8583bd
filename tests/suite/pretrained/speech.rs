//! Recordings, and a tiny Whisper whose window is two seconds long.

use std::f32::consts::TAU;

use marline::ErrorKind::{Format, Limit, Unsupported};
use marline::Native;
use marline::pretrained::*;
use serde_json::{Value, json};

use super::encoder_decoders::{answer, tiny};
use super::fixture::noise;
use crate::scratch::{assert_mentions, assert_refused};

const RATE: usize = 16_000;

/// Noise that swells twice a second.
pub fn sound(seconds: usize) -> Vec<f32> {
    let swelling = |(at, byte): (usize, u8)| (f32::from(byte) - 128.0) / 256.0 * ((at % 8000) as f32 / 8000.0);
    noise("sound").take(seconds * RATE).enumerate().map(swelling).collect()
}

/// One channel of floats.
pub fn wav(samples: &[f32], rate: u32) -> Vec<u8> {
    let bytes = 4 * samples.len() as u32;
    let format = [16, 0x0001_0003, rate, 4 * rate, 0x0020_0004].map(u32::to_le_bytes).concat();
    let header = [&b"RIFF"[..], &(bytes + 36).to_le_bytes(), b"WAVEfmt ", &format, b"data", &bytes.to_le_bytes()];
    header.concat().into_iter().chain(samples.iter().flat_map(|sample| sample.to_le_bytes())).collect()
}

fn tone(hertz: f32, rate: usize) -> Vec<f32> {
    (0..rate / 2).map(|at| 0.4 * (TAU * (hertz as f64 * at as f64 / rate as f64).fract() as f32).sin()).collect()
}

/// Half a second of 440 Hz in each format.
fn files() -> [Vec<u8>; 5] {
    [
        wav(&tone(440.0, 96_000), 96_000),
        include_bytes!("../samples/tone.flac").to_vec(),
        include_bytes!("../samples/tone.mp3").to_vec(),
        include_bytes!("../samples/tone.m4a").to_vec(),
        include_bytes!("../samples/tone.ogg").to_vec(),
    ]
}

fn hear(samples: Vec<f32>, options: TranscribeOptions) -> Transcript {
    let transcriber = Transcriber::load(Native::new(), tiny("whisper").path()).unwrap();
    assert_eq!(transcriber.warnings(), [""; 0]);
    transcriber.transcribe(Audio::from_samples(samples, RATE as u32).unwrap(), &options).unwrap()
}

#[test]
fn resampling_keeps_what_the_new_rate_can_hold_and_nothing_else() {
    for rate in [4_000, 11_025, 16_000, 44_100, 44_101, 192_000] {
        let resampled =
            |hertz| Audio::from_samples(tone(hertz, rate), rate as u32).unwrap().into_samples(16_000).unwrap();
        let (kept, want) = (resampled(1000.0), tone(1000.0, RATE));
        assert!(kept.len().abs_diff(want.len()) <= 1, "{rate}");
        assert!((400..7600).all(|at| (kept[at] - want[at]).abs() < 1e-4), "{rate}");
        assert!(rate <= RATE || resampled(8600.0)[400..7600].iter().all(|sample| sample.abs() < 2e-4), "{rate}");
    }
    assert_refused(Audio::from_samples(vec![], 0), &["rate of 0"]);
}

#[test]
fn every_format_gives_the_mean_of_its_channels() {
    for (index, bytes) in files().into_iter().enumerate() {
        let audio = Audio::from_bytes(bytes).unwrap();
        assert!((audio.seconds().unwrap() - 0.5).abs() < 0.05, "file {index}");
        let samples = audio.into_samples(16_000).unwrap();
        // An encoder may delay the sound, so the phase is left open.
        let along =
            |wave: fn(f32) -> f32| (2000..6000).map(|at| samples[at] * wave(TAU * 440.0 * at as f32 / 16e3)).sum();
        let amplitude = f32::hypot(along(f32::sin), along(f32::cos)) / 2000.0;
        assert!((amplitude - 0.4).abs() < 0.025 && samples.len().abs_diff(8000) < 800, "file {index}: {amplitude}");
    }
    for bytes in [&b""[..], b"no sound", &include_bytes!("../samples/tone.m4a")[..900]] {
        assert_refused(Audio::from_bytes(bytes), &["the audio", "Ogg Vorbis"]);
    }
}

#[test]
fn a_damaged_file_is_refused_or_gives_finite_samples() {
    for file in files() {
        for (index, change) in noise("damage").take(60).enumerate() {
            // Half of the changes fall in the headers.
            let (mut bytes, reach) = (file.clone(), if index % 2 == 0 { 64 } else { file.len() });
            bytes[index * 7919 / 2 % reach] ^= change | 1;
            match Audio::from_bytes(bytes).and_then(|audio| audio.into_samples(16_000)) {
                Ok(samples) => assert!(samples.iter().all(|sample| sample.is_finite())),
                Err(error) => assert!(matches!(error.kind(), Format | Unsupported | Limit), "{error}"),
            }
        }
    }
}

#[test]
fn a_window_is_heard_as_transformers_hears_it() {
    let first_time: u32 = answer("whisper", "first_time");
    for task in ["transcribe", "translate"] {
        let transcript = hear(sound(2), TranscribeOptions::new().translate(task == "translate").fallback(false));
        assert_eq!(transcript.language.as_deref(), Some(&*answer::<String>("whisper", "language")));
        let want: Value = answer("whisper", task);
        let tokens: Vec<u32> = serde_json::from_value(want["tokens"].clone()).unwrap();
        let times = Vec::from_iter(tokens.iter().filter_map(|token| token.checked_sub(first_time)));
        let texts = tokens.split(|&token| token >= first_time).filter(|text| !text.is_empty());
        for ((segment, times), text) in transcript.segments.iter().zip(times.as_chunks::<2>().0).zip(texts) {
            assert_eq!(
                ([segment.start, segment.end], &*segment.tokens),
                (times.map(|time| f64::from(time) / 50.0), text)
            );
            assert!((f64::from(segment.mean_logprob) - want["mean_logprob"].as_f64().unwrap()).abs() < 1e-3);
        }
        assert!(transcript.segments.len() >= 2);
    }
}

#[test]
fn a_long_recording_is_heard_to_its_end_in_a_cache_that_stays_level() {
    let transcriber = Transcriber::load(Native::new(), tiny("whisper").path()).unwrap();
    let recording = [sound(5), vec![0.0; 9 * RATE], sound(5)].concat();
    let options = TranscribeOptions::new().language("French").prompt("<|en|> a rope").beams(2);
    let mut transcription = transcriber.start(Audio::from_bytes(wav(&recording, 16_000)).unwrap(), &options).unwrap();
    let passages = Vec::from_iter(
        transcription.by_ref().map(|passage| (passage.unwrap().end, transcriber.activity().cache_bytes)),
    );
    assert!(passages.is_sorted_by(|a, b| a.0 < b.0 && a.1 == b.1), "{passages:?}");

    let transcript = transcription.finish().unwrap();
    assert_eq!((transcript.duration, transcript.language_name()), (19.0, Some("french")));
    let times = Vec::from_iter(transcript.segments.iter().flat_map(|segment| [segment.start, segment.end]));
    assert!(times.is_sorted() && (17.0..=19.0).contains(&times[times.len() - 1]), "{times:?}");
    assert!(transcript.segments.iter().all(|segment| segment.start < 5.0 || segment.end > 14.0), "{times:?}");
}

#[test]
fn silence_hum_and_hiss_give_no_text() {
    let hiss = noise("hiss").take(3 * RATE).map(|byte| (f32::from(byte) - 128.0) / 999.0).collect();
    for samples in
        [vec![], vec![0.0; 5 * RATE], vec![0.3; RATE], vec![f32::MAX; RATE], tone(50.0, RATE).repeat(4), hiss]
    {
        let transcript = hear(samples, TranscribeOptions::new());
        assert_eq!((&*transcript.text, transcript.segments.len(), transcript.language), ("", 0, None));
    }
}

#[test]
fn a_checkpoints_own_language_and_task_hold_unless_the_caller_names_others() {
    let tiny = tiny("whisper");
    let mut settings = answer::<Value>("whisper", "files")["generation_config.json"].clone();
    let heard = |settings: &Value, options: TranscribeOptions| {
        tiny.write("generation_config.json", settings);
        let audio = Audio::from_samples(sound(2), 16_000)?;
        let transcript = Transcriber::load(Native::new(), tiny.path())?.transcribe(audio, &options.fallback(false))?;
        Ok((transcript.language, transcript.segments))
    };
    let usual = TranscribeOptions::new;
    let [french, german] = [("fr", true), ("de", false)]
        .map(|(language, translates)| heard(&settings, usual().language(language).translate(translates)).unwrap());
    assert_refused(heard(&settings, usual().language("Dutch")), &["`Dutch`", "de, en, fr"]);
    settings["forced_decoder_ids"] = json!([[1, 263], [2, 264]]);
    assert_eq!(heard(&settings, usual()).unwrap(), french);
    assert_eq!(heard(&settings, usual().language("de-AT").translate(false)).unwrap(), german);
    settings["is_multilingual"] = false.into();
    assert_eq!(heard(&settings, usual()).unwrap().0.as_deref(), Some("en"));
    assert_refused(heard(&settings, usual().translate(true)), &["English alone"]);
}

#[test]
fn the_command_writes_text_subtitles_and_json() {
    let tiny = tiny("whisper");
    let (folder, bytes) = (&tiny.folder, wav(&sound(2), 16_000));
    folder.with("a.wav", &bytes);
    folder.with("cut.mp3", &bytes[..100_000]);
    let want = hear(sound(2), TranscribeOptions::new().fallback(false));
    let all = folder.json("transcribe . a.wav a.wav --no-fallback")["transcripts"].take();
    assert_eq!((&all[0], &all[0]["text"], &all[0]["language"]), (&all[1], &json!(want.text), &json!("de")));
    let first = &want.segments[0].text;
    assert!(all[0]["file"] == "a.wav" && all[0]["duration"].is_f64());
    assert_eq!(all[0]["segments"][0], json!({"start": 0.02, "end": 0.28, "text": first}));

    let written = |format: &str| folder.stdout(&format!("transcribe . a.wav --no-fallback --output-format {format}"));
    assert_eq!(written("text").lines().count(), want.segments.len());
    assert!(written("srt").starts_with(&format!("1\n00:00:00,020 --> 00:00:00,280\n{first}\n\n2\n")));
    assert!(written("vtt").starts_with(&format!("WEBVTT\n\n00:00:00.020 --> 00:00:00.280\n{first}\n\n")));

    let cut = folder.command("transcribe . cut.mp3").output().unwrap();
    assert!(cut.status.success());
    assert_mentions(String::from_utf8_lossy(&cut.stderr), &["cut.mp3 ends before"]);
    folder.assert_fails("transcribe . a.wav config.json", 1, &["config.json", "WAV"]);
    folder.assert_fails("transcribe . a.wav a.wav --output-format srt", 2, &["one recording"]);
    folder.assert_fails("generate . --prompt a", 1, &["can transcribe"]);
}

#[test]
fn samples_have_to_be_finite() {
    for flaw in [f32::NAN, f32::INFINITY] {
        assert_refused(Audio::from_samples(vec![0.0, flaw], 16_000), &["index 1", "finite"]);
    }
}
