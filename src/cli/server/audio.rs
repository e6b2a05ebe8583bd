//! `/v1/audio/transcriptions` and `/v1/audio/translations`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use marline::ErrorKind;
use marline::pretrained::{Audio, Segment, TranscribeOptions, Transcript};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::body::{self, Body};
use super::form::Form;
use super::models::Worker;
use super::refusal::{Refusal, Reply};
use super::{Server, Shared, limits};
use crate::cli::transcripts::Format;

type Render = fn(&Transcript, &str) -> Response;

pub async fn transcribe(State(server): Shared, form: Form) -> Reply<Response> {
    answer(server, form, "transcribe").await
}

pub async fn translate(State(server): Shared, form: Form) -> Reply<Response> {
    answer(server, form, "translate").await
}

async fn answer(server: Arc<Server>, Form { fields, file, held }: Form, task: &str) -> Reply<Response> {
    let model = server.model(&fields)?;
    let Worker::Transcriber(transcriber) = &model.worker else { return Err(model.cannot("transcribe")) };
    let options = options(&fields)?.translate(task == "translate");
    let render = renderer(&fields)?;
    let file = file.ok_or_else(|| Refusal::invalid("`file` is missing"))?;
    let place = model.admit()?;
    let transcriber = transcriber.clone();

    let (sender, transcript) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let _held = (place, held);
        let work = || {
            let audio = Audio::from_bytes(file).map_err(Refusal::of_request)?;
            let check_length =
                |seconds: f64| Refusal::unless_at_most(seconds as usize, limits::AUDIO_SECONDS, "seconds of sound");
            check_length(audio.seconds().unwrap_or(0.0))?;
            let mut transcription = transcriber.start(audio, &options).map_err(Refusal::of_request)?;
            let refusal = |error: marline::Error| match error.kind() {
                ErrorKind::Format | ErrorKind::Unsupported | ErrorKind::Limit => Refusal::of_request(error),
                _ => Refusal::of_work(error),
            };
            for passage in transcription.by_ref() {
                check_length(passage.map_err(refusal)?.end)?;
                if sender.is_closed() {
                    return Err(Refusal::invalid("the client has left"));
                }
            }
            transcription.finish().map_err(refusal)
        };
        let outcome = work();
        drop(sender.send(outcome));
    });
    Ok(render(&transcript.await.map_err(Refusal::internal)??, task))
}

fn options(fields: &Body) -> Reply<TranscribeOptions> {
    if fields.get::<&str>("stream")?.is_some_and(|streams| streams.eq_ignore_ascii_case("true")) {
        return Err(Refusal::invalid("a transcription cannot be streamed"));
    }
    if ["timestamp_granularities[]", "timestamp_granularities"].iter().any(|&key| fields.0[key] == "word") {
        return Err(Refusal::invalid("timestamps are for segments only, not for words"));
    }
    let temperature = fields.get("temperature")?.unwrap_or("0").trim().parse();
    let mut options = TranscribeOptions::new()
        .temperature(temperature.map_err(|_| Refusal::invalid("`temperature` has to be a number"))?);
    if let Some(language) = fields.get::<&str>("language")?.filter(|&name| name != "auto") {
        options = options.language(language);
    }
    if let Some(prompt) = fields.get::<&str>("prompt")? {
        options = options.prompt(prompt);
    }
    Ok(options)
}

fn renderer(fields: &Body) -> Reply<Render> {
    Ok(match fields.get("response_format")?.unwrap_or("json") {
        "json" => |transcript, _| body::json(&json!({"text": transcript.text, "usage": usage(transcript)})),
        "verbose_json" => verbose,
        "text" => |transcript, _| plain("text/plain; charset=utf-8", format!("{}\n", transcript.text)),
        "srt" => |transcript, _| plain("text/plain; charset=utf-8", subtitles(transcript, Format::Srt)),
        "vtt" => |transcript, _| plain("text/vtt; charset=utf-8", subtitles(transcript, Format::Vtt)),
        _ => return Err(Refusal::invalid("`response_format` has to be json, text, srt, vtt or verbose_json")),
    })
}

fn plain(kind: &'static str, text: String) -> Response {
    ([(header::CONTENT_TYPE, kind)], text).into_response()
}

fn subtitles(transcript: &Transcript, format: Format) -> String {
    let cues = transcript.segments.iter().enumerate().map(|(index, segment)| format.segment(index, segment));
    [format.heading().to_owned()].into_iter().chain(cues).collect()
}

fn usage(transcript: &Transcript) -> Value {
    json!({"type": "duration", "seconds": transcript.duration.ceil() as u64})
}

fn verbose(transcript: &Transcript, task: &str) -> Response {
    let segment = |(id, segment): (usize, &Segment)| {
        json!({
            "id": id,
            "seek": (segment.start * 100.0).round() as u64,
            "start": segment.start,
            "end": segment.end,
            "text": segment.text,
            "tokens": segment.tokens,
            "temperature": segment.temperature,
            "avg_logprob": segment.mean_logprob,
            "compression_ratio": segment.compression_ratio,
            "no_speech_prob": segment.no_speech_probability,
        })
    };
    body::json(&json!({
        "task": task,
        "language": transcript.language_name().unwrap_or_default(),
        "duration": transcript.duration,
        "text": transcript.text,
        "segments": transcript.segments.iter().enumerate().map(segment).collect::<Value>(),
        "usage": usage(transcript),
    }))
}
