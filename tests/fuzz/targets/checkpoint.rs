//! A model's folder, with any adapter or saved training state in it, is refused, or loads and does its task.

#![no_main]

use std::hint::black_box;
use std::path::Path;

use marline::pretrained::*;
use marline::train::Trainer;
use marline::{Builder, Native, Result, Tensor, Weights, nn};
use marline_fuzz::{folder, json};
use serde_json::{Map, Value};

const TEXTS: [&str; 3] = ["A rope of three strands", " né <s>[SEP] 一 \u{1f600}\n12  ﬁ", ""];

fn tokenize(model: Model) -> Result<()> {
    let tokenizer = Tokenizer::load(model)?;
    for text in TEXTS {
        black_box(tokenizer.encode(text).and_then(|ids| tokenizer.decode(&ids)).ok());
    }
    black_box((tokenizer.token_bytes(1), tokenizer.decode(&[0, 1, 2, 3, 4, 5, 258, u32::MAX])?));
    Ok(())
}

fn work(model: Model) -> Result<()> {
    let (backend, options) = (Native::with_threads(1), EngineOptions::new().cache_bytes(1 << 22));
    let image = Image::from_rgb(5, 3, vec![100; 45])?;
    match model.task()? {
        Task::Generate => {
            let (generator, sampling) =
                (Generator::with_options(backend, model, options)?, Sampling::new().max_tokens(3));
            black_box(generator.encode(&[Message::user(TEXTS[1])]).ok());
            generator.generate("A rope", &sampling.seed(0)).map(drop)
        }
        Task::Transcribe => {
            let (transcriber, audio) = (Transcriber::with_options(backend, model, options)?, vec![0.1; 1600]);
            transcriber
                .transcribe(Audio::from_samples(audio, 16_000)?, &TranscribeOptions::new().fallback(false))
                .map(drop)
        }
        Task::EmbedText => Embedder::load(backend, model)?.embed(TEXTS).map(drop),
        Task::Rerank => Reranker::load(backend, model)?.score("A", TEXTS).map(drop),
        Task::ClassifyText => TextClassifier::load(backend, model)?.classify(TEXTS).map(drop),
        Task::Tag => Tagger::load(backend, model)?.tag(TEXTS).map(drop),
        Task::ClassifyImage => Classifier::load(backend, model)?.classify(&image).map(drop),
        Task::EmbedTextAndImage => {
            Classifier::with_labels(backend, model, &Labels::new(["a", "b"]))?.classify(&image).map(drop)
        }
        _ => ImageEmbedder::load(backend, model)?.embed(&image).map(drop),
    }
}

/// Saves a real run, puts the `position`, `version`, `settings` or `tensors` of `changes` in it, and resumes.
fn resume(changes: &Value, path: &Path) -> Result<()> {
    let g = Builder::new();
    let diagram = g.finish([("loss", nn::linear(g.scope("head"), g.input("x", "f32[batch, 2]"), 1).mean(..))])?;
    let data = [Tensor::new([4, 2], vec![0.5f32; 8])?];
    let trainer = Trainer::new(&diagram, "loss").batch_size(2).epochs(2).warmup(1).cosine_decay(true).state_file(path);
    trainer.fit(Native::with_threads(1), &data, &Weights::new()).expect("a fresh run works");

    let mut saved = Weights::open(path)?;
    let mut run: Map<String, Value> = serde_json::from_slice(saved.get("run")?.as_bytes()).unwrap();
    run.extend(changes.as_object().cloned().unwrap_or_default());
    saved.insert("run", Tensor::vector(serde_json::to_vec(&run).unwrap()));
    folder::tensors(&changes["tensors"]).into_iter().flatten().for_each(|(name, tensor)| saved.insert(name, tensor));
    let path = path.with_file_name("changed.safetensors");
    saved.save(&path)?;
    trainer.state_file(path).resume(true).fit(Native::with_threads(1), &data, &Weights::new()).map(drop)
}

fn start() {
    marline_fuzz::allow_caught_panics();
    // An adapter may name any model on the Hub.
    // SAFETY: no other thread has started.
    unsafe { std::env::set_var("HF_HUB_OFFLINE", "1") };
}

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| {
    let Ok(files) = serde_json::from_slice::<Map<String, Value>>(bytes) else { return };
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    if let Some(changes) = files.get("run") {
        return drop(resume(changes, &path("state.safetensors")));
    }
    let Some(()) = folder::write(&files, root.path()) else { return };
    let mut model = Model::new(path(if files.contains_key("model.gguf") { "model.gguf" } else { "" }));
    if path("adapter").is_dir() {
        model = model.adapter(path("adapter"));
        model = if bytes.len() % 2 == 0 { model.merged() } else { model };
    }
    black_box((tokenize(model.clone()).ok(), work(model).ok()));
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    marline_fuzz::mutate(data, size, most, seed, folder::mutated)
});

libfuzzer_sys::fuzz_crossover!(|file: &[u8], donor: &[u8], out: &mut [u8], seed: u32| {
    marline_fuzz::cross(file, donor, out, seed, json::crossed)
});
