//! The functions that are new for published models.

use std::path::PathBuf;
use std::time::Duration;

use marline::hub::Source;
use marline::lora::{Adapter, Lora};
use marline::pretrained::*;
use marline::serde_json::Value;
use marline::*;

fn published_models<'g>(_: &'g str) {
    pin! {
        Source::adapter: fn(&Source) -> Result<Adapter>;
        Source::commit: fn(&Source) -> Option<String>;
        Audio::from_samples: fn(Vec<f32>, u32) -> Result<Audio>;
        Audio::seconds: fn(&Audio) -> Option<f64>;
        Audio::into_samples: fn(Audio, u32) -> Result<Vec<f32>>;
        Canceller::cancel: fn(&Canceller);
        CausalAttention::window: fn(CausalAttention, usize) -> CausalAttention;
        CausalAttention::scale, CausalAttention::cap, CausalAttention::dropout:
            fn(CausalAttention, f64) -> CausalAttention;
        Classifications::truncated: fn(&Classifications) -> &[usize];
        Classifier::with_labels: fn(Native, Model, &Labels) -> Result<Classifier<Native>>;
        DecoderState::attend: fn(&mut DecoderState<'g>, Wire<'g>, Wire<'g>, Wire<'g>, CausalAttention) -> Wire<'g>;
        DecoderState::convolve, DecoderState::at_positions: fn(&mut DecoderState<'g>, Wire<'g>, Wire<'g>) -> Wire<'g>;
        DecoderState::recur: fn(&mut DecoderState<'g>, [Wire<'g>; 3], Wire<'g>, Option<Wire<'g>>) -> Wire<'g>;
        DecoderState::positions, DecoderState::wanted: fn(&mut DecoderState<'g>, Wire<'g>) -> Wire<'g>;
        DecoderState::layer: fn(&DecoderState<'g>, &str,
            for<'i> fn(&'i Builder, &mut DecoderState<'i>) -> Wire<'i>) -> Result<DecoderLayer>;
        DecoderState::call: fn(&mut DecoderState<'g>, Scope<'g>, &DecoderLayer, &[Wire<'g>]) -> Wire<'g>;
        Embedder::from_program: fn(Program<Native>, Tokenizer, usize) -> Result<Embedder<Native>>;
        Embedder::prefix: fn(&'g Embedder<Native>, &str) -> Result<&'g str>;
        Embeddings::token_counts: fn(&Embeddings) -> &[usize];
        EngineOptions::new: fn() -> EngineOptions;
        EngineOptions::cache_bytes, EngineOptions::max_batch: fn(EngineOptions, usize) -> EngineOptions;
        EngineOptions::cache_dtype: fn(EngineOptions, DType) -> EngineOptions;
        EngineOptions::prompt_lookup: fn(EngineOptions, bool) -> EngineOptions;
        EngineOptions::draft: fn(EngineOptions, LanguageModel) -> EngineOptions;
        Example::conversation: fn(Vec<Message>) -> Example;
        Example::conversation_with_tools: fn(Vec<Message>, Tools) -> Example;
        Example::completion, Example::labelled: fn(String, String) -> Example;
        Example::skip_turn: fn(Example, usize) -> Example;
        Example::named: fn(Example, String) -> Example;
        Finetune::new: fn(Model) -> Finetune;
        Finetune::lora: fn(Finetune, Lora) -> Finetune;
        Finetune::learning_rate, Finetune::validation: fn(Finetune, f64) -> Finetune;
        Finetune::warmup, Finetune::steps, Finetune::seed: fn(Finetune, u64) -> Finetune;
        Finetune::epochs, Finetune::batch_size, Finetune::accumulate, Finetune::max_tokens:
            fn(Finetune, usize) -> Finetune;
        Finetune::validation_examples: fn(Finetune, Vec<Example>) -> Finetune;
        Finetune::save_every: fn(Finetune, Duration) -> Finetune;
        Finetune::resume: fn(Finetune, bool) -> Finetune;
        Finetune::fit: fn(&Finetune, Native, &[Example], PathBuf) -> Result<Adapter>;
        Finetune::start: fn(&Finetune, Native, &[Example], PathBuf) -> Result<Finetuning<Native>>;
        Finetuning::warnings, Finetuning::labels: fn(&Finetuning<Native>) -> &[String];
        Finetuning::steps, Finetuning::steps_taken: fn(&Finetuning<Native>) -> u64;
        Finetuning::step: fn(&mut Finetuning<Native>) -> Result<Option<FinetuneStep>>;
        Finetuning::evaluate: fn(&mut Finetuning<Native>) -> Result<Option<Evaluation>>;
        Finetuning::adapter: fn(&Finetuning<Native>) -> Result<Adapter>;
        Finetuning::save: fn(&mut Finetuning<Native>) -> Result<()>;
        Generation::canceller: fn(&Generation) -> Canceller;
        Generation::finish: fn(Generation) -> Result<Completion>;
        Generator::with_options: fn(Native, LanguageModel, EngineOptions) -> Result<Generator<Native>>;
        Generator::max_tokens: fn(&Generator<Native>) -> Option<usize>;
        Generator::tokenizer: fn(&Generator<Native>) -> &Tokenizer;
        Generator::activity: fn(&Generator<Native>) -> Activity;
        Generator::start: fn(&Generator<Native>, Prompt<'g>, &Sampling) -> Result<Generation>;
        Grammar::json_schema: fn(Value) -> Grammar;
        Grammar::regex, Grammar::lark: fn(String) -> Grammar;
        ImageEmbedder::load: fn(Native, Model) -> Result<ImageEmbedder<Native>>;
        ImageEmbedder::warnings: fn(&ImageEmbedder<Native>) -> &[String];
        ImageEmbedder::dimensions: fn(&ImageEmbedder<Native>) -> usize;
        ImageEmbedder::embed: fn(&ImageEmbedder<Native>, &Image) -> Result<Vec<f32>>;
        Labels::new: fn(Vec<String>) -> Labels;
        Labels::template: fn(Labels, String) -> Labels;
        Labels::multi_label: fn(Labels, bool) -> Labels;
        LanguageModel::new:
            fn(usize, for<'i> fn(Wire<'i>, &mut DecoderState<'i>) -> Result<Wire<'i>>) -> LanguageModel;
        LanguageModel::weights: fn(LanguageModel, Weights) -> LanguageModel;
        LanguageModel::tokenizer: fn(LanguageModel, Tokenizer) -> LanguageModel;
        LanguageModel::end_tokens: fn(LanguageModel, Vec<u32>) -> LanguageModel;
        LanguageModel::chat_template: fn(LanguageModel, String) -> LanguageModel;
        LanguageModel::quantized: fn(LanguageModel, Quantization) -> LanguageModel;
        LanguageModel::diagram: fn(&LanguageModel) -> Result<Diagram>;
        Message::tool: fn(String, String) -> Message;
        Message::with_tool_calls: fn(Message, Vec<ToolCall>) -> Message;
        Message::tool_calls: fn(&Message) -> &[ToolCall];
        Message::tool_call_id: fn(&Message) -> Option<&str>;
        Model::adapter: fn(Model, Source) -> Model;
        Model::merged: fn(Model) -> Model;
        Model::has_adapter: fn(&Model) -> Result<bool>;
        Model::save_merged: fn(&Model, PathBuf) -> Result<()>;
        Model::task: fn(&Model) -> Result<Task>;
        Reranker::score_pairs: fn(&Reranker<Native>, Vec<(String, String)>) -> Result<Scores>;
        Sampler::new: fn(&Sampling, &[u32]) -> Result<Sampler>;
        Sampler::sample: fn(&mut Sampler, &[f32]) -> Result<u32>;
        Sampling::beams, Sampling::logprobs: fn(Sampling, usize) -> Sampling;
        Sampling::min_p, Sampling::presence_penalty, Sampling::frequency_penalty: fn(Sampling, f32) -> Sampling;
        Sampling::logit_bias: fn(Sampling, u32, f32) -> Sampling;
        Sampling::stop: fn(Sampling, String) -> Sampling;
        Sampling::grammar: fn(Sampling, Grammar) -> Sampling;
        Sampling::logits_processor: fn(Sampling, fn(&[u32], &mut [f32])) -> Sampling;
        Scores::token_counts: fn(&Scores) -> &[usize];
        Tagger::load: fn(Native, Model) -> Result<Tagger<Native>>;
        Tagger::warnings: fn(&Tagger<Native>) -> &[String];
        Tagger::tag: fn(&Tagger<Native>, Vec<String>) -> Result<Entities>;
        TextClassifier::load: fn(Native, Model) -> Result<TextClassifier<Native>>;
        TextClassifier::warnings: fn(&TextClassifier<Native>) -> &[String];
        TextClassifier::max_tokens: fn(&TextClassifier<Native>) -> usize;
        TextClassifier::classify: fn(&TextClassifier<Native>, Vec<String>) -> Result<Classifications>;
        TextClassifier::classify_among: fn(&TextClassifier<Native>, &Labels, Vec<String>) -> Result<Classifications>;
        Tokenizer::token_bytes: fn(&Tokenizer, u32) -> Vec<u8>;
        Tokenizer::load: fn(Model) -> Result<Tokenizer>;
        Tokenizer::open: fn(PathBuf) -> Result<Tokenizer>;
        Tokenizer::from_json: fn(&str) -> Result<Tokenizer>;
        Tokenizer::encode: fn(&Tokenizer, &str) -> Result<Vec<u32>>;
        Tokenizer::decode: fn(&Tokenizer, &[u32]) -> Result<String>;
        Tokenizer::token_id: fn(&Tokenizer, &str) -> Option<u32>;
        Tokenizer::vocabulary_size: fn(&Tokenizer) -> usize;
        Tool::new: fn(String, String, Value) -> Tool;
        Tool::name: fn(&Tool) -> &str;
        ToolCall::new: fn(String, String, String) -> ToolCall;
        ToolCall::id, ToolCall::name, ToolCall::arguments: fn(&ToolCall) -> &str;
        Tools::new: fn(Vec<Tool>) -> Tools;
        Tools::choice: fn(Tools, ToolChoice) -> Tools;
        Tools::parallel: fn(Tools, bool) -> Tools;
        TranscribeOptions::new: fn() -> TranscribeOptions;
        TranscribeOptions::language, TranscribeOptions::prompt: fn(TranscribeOptions, String) -> TranscribeOptions;
        TranscribeOptions::translate, TranscribeOptions::fallback: fn(TranscribeOptions, bool) -> TranscribeOptions;
        TranscribeOptions::beams: fn(TranscribeOptions, usize) -> TranscribeOptions;
        TranscribeOptions::temperature: fn(TranscribeOptions, f32) -> TranscribeOptions;
        Transcriber::load: fn(Native, Model) -> Result<Transcriber<Native>>;
        Transcriber::with_options: fn(Native, Model, EngineOptions) -> Result<Transcriber<Native>>;
        Transcriber::warnings: fn(&Transcriber<Native>) -> &[String];
        Transcriber::activity: fn(&Transcriber<Native>) -> Activity;
        Transcriber::transcribe: fn(&Transcriber<Native>, Audio, &TranscribeOptions) -> Result<Transcript>;
        Transcriber::start:
            fn(&'g Transcriber<Native>, Audio, &TranscribeOptions) -> Result<Transcription<'g, Native>>;
        Transcript::language_name: fn(&Transcript) -> Option<&'static str>;
        Transcription::finish: fn(Transcription<'g, Native>) -> Result<Transcript>;
    }
}

#[cfg(feature = "audio")]
fn recordings() {
    pin! {
        Audio::open: fn(PathBuf) -> Result<Audio>;
        Audio::from_bytes: fn(Vec<u8>) -> Result<Audio>;
        Audio::from_reader: fn(std::fs::File) -> Result<Audio>;
    }
}
