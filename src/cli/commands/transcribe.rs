//! `marline transcribe`

use std::path::{Path, PathBuf};

use marline::Backend;
use marline::pretrained::{Audio, TranscribeOptions, Transcriber, Transcript};
use serde_json::{Value, json};

use crate::cli::compute::{ComputeArgs, on_backend};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::model::{self, ModelArgs};
use crate::cli::parse::within;
use crate::cli::text_file::is_stdin;
use crate::cli::transcripts::Format;
use crate::cli::{output, progress};

/// Write down the speech in recordings with Whisper, as text or as subtitles
#[derive(clap::Args)]
#[command(after_help = "Examples:
  marline transcribe openai/whisper-base talk.mp3
  marline transcribe openai/whisper-small interview.m4a --translate --output-format srt > interview.srt")]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// WAV, FLAC, MP3, M4A or Ogg Vorbis files of any length, or - for standard input
    #[arg(value_name = "AUDIO", required = true)]
    recordings: Vec<PathBuf>,
    /// How to write it
    #[arg(long, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    output_format: Format,
    /// The same as --output-format json
    #[arg(long, conflicts_with = "output_format")]
    json: bool,
    /// The language that is spoken, such as de or German [default: detected]
    #[arg(long, value_name = "LANGUAGE")]
    language: Option<String>,
    /// Write English, whatever is spoken
    #[arg(long)]
    translate: bool,
    /// A text that the speech is taken to follow, to suggest names and spellings
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Search for the likeliest text by following this many at once [default: the model's, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    beams: Option<u8>,
    /// That of the first try; a text that loops or is unlikely is tried again at a higher one
    #[arg(long, value_name = "T", default_value_t = 0.0, value_parser = |text: &str| within(text, 0.0, 1.0))]
    temperature: f32,
    /// Keep the first try, however bad
    #[arg(long)]
    no_fallback: bool,
    #[command(flatten)]
    compute: ComputeArgs,
}

impl Args {
    fn options(&self) -> TranscribeOptions {
        let mut options = TranscribeOptions::new().temperature(self.temperature).fallback(!self.no_fallback);
        if let Some(language) = &self.language {
            options = options.language(language);
        }
        if let Some(prompt) = &self.prompt {
            options = options.prompt(prompt);
        }
        if let Some(beams) = self.beams {
            options = options.beams(beams.into());
        }
        if self.translate { options.translate(true) } else { options }
    }
}

pub fn run(args: Args) -> Outcome {
    on_backend!(args.compute, |backend| transcribe(&args, backend))
}

fn transcribe(args: &Args, backend: impl Backend) -> Outcome {
    let format = if args.json { Format::Json } else { args.output_format };
    let are_several = args.recordings.len() > 1;
    if are_several && matches!(format, Format::Srt | Format::Vtt) {
        return Err(Failure::Usage("subtitles are for one recording; run the command for each".into()));
    }
    // A mistyped name should not cost a download, nor the hours of the files before it. A pipe can be read only once.
    for path in args.recordings.iter().filter(|path| !is_stdin(path) && (path.is_file() || !path.exists())) {
        Audio::open(path)?;
    }
    let transcriber = Transcriber::load(backend, args.model.model())?;
    model::warn(transcriber.warnings());
    let mut transcripts = Vec::new();
    for (index, path) in args.recordings.iter().enumerate() {
        if are_several && format == Format::Text {
            output::line(format_args!("{}==> {} <==", if index > 0 { "\n" } else { "" }, path.display()))?;
        }
        let transcript = hear(&transcriber, path, &args.options(), format)?;
        model::warn(&transcript.warnings);
        if transcript.segments.is_empty() {
            output::note(format_args!("[no speech in {}]", path.display()));
        }
        transcripts.push(to_json(path, &transcript));
    }
    if format == Format::Json { output::json(&json!({"transcripts": transcripts})) } else { Ok(()) }
}

/// Prints each segment as it is heard.
fn hear(
    transcriber: &Transcriber<impl Backend>,
    path: &Path,
    options: &TranscribeOptions,
    format: Format,
) -> Outcome<Transcript> {
    let audio = if is_stdin(path) { Audio::from_reader(std::io::stdin()) } else { Audio::open(path) }?;
    let bar = progress::bar("seconds", audio.seconds().map(|seconds| seconds.ceil() as u64));
    bar.set_message(path.display().to_string());
    let mut transcription = transcriber.start(audio, options)?;
    bar.suspend(|| output::text(format.heading()))?;
    let mut count = 0;
    for passage in transcription.by_ref() {
        let passage = passage?;
        for segment in &passage.segments {
            bar.suspend(|| output::text(format.segment(count, segment)))?;
            count += 1;
        }
        bar.set_position(passage.end as u64);
    }
    Ok(transcription.finish()?)
}

fn to_json(path: &Path, transcript: &Transcript) -> Value {
    let segments =
        transcript.segments.iter().map(|each| json!({"start": each.start, "end": each.end, "text": each.text.trim()}));
    json!({
        "file": path.display().to_string(),
        "text": transcript.text,
        "language": transcript.language,
        "duration": transcript.duration,
        "segments": segments.collect::<Value>(),
    })
}
