//! The variants, fields and conversions that are new, the traits of every type, and the traits that users implement.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::sync::Arc;

use marline::fusion::{Claim, Compiler, Compilers, Function, Invocation, Kernel, OpGroup, Region, Signature};
use marline::*;

fn library() {
    variants! {
        ErrorKind: Rule;
        GridPadding: Zeros, Border, Reflection;
        Interpolation: Linear, Nearest, Cubic;
        Primitive: CheckIndex;
        Quantization: Bf16, Q4;
        fusion::Claim: Nothing, Op, Epilogue, Siblings;
        fusion::Function: Cast, Relu, Rsqrt, Sigmoid, Silu, Gelu, GeluTanh;
        train::Decay: None, Linear, Cosine, InverseSqrt;
    }
    fields! {
        Firing { rule: String, definition: Option<String>, wire: String, location: Location }
        fusion::Reduction { op: ReduceOp, axes: usize }
        fusion::Term { function: Function, operands: Vec<usize> }
        train::Progress { step_loss: f64, learning_rate: f64 }
        train::TrainingStep { loss: f64, learning_rate: f64 }
    }
    implements! {
        Attention, Conv, CrossEntropy, GridSample: [Clone + Debug + Default + PartialEq + Eq + Hash + Send + Sync];
        Axes, Cost, Indices, Resident<Native>, Rewrite, Rewritten, Shape, Window, WithKernels<Native>, draw::Drawing,
            fusion::Formula, fusion::Region, fusion::Signature, fusion::Term, fusion::WholeOp, lora::Adapter,
            lora::Lora, train::Group, train::Progress, train::Trainer: [Clone + Debug + Send + Sync];
        Bound, Initial, Sliding, Combine, ErrorKind, GridPadding, Interpolation, MapOp, Nan, Pool, ReduceOp,
            draw::Direction, draw::Format, fusion::Function:
            [Clone + Copy + Debug + PartialEq + Eq + Hash + Send + Sync];
        Builder: [Debug + Default + Send];
        Call<'static>, Index, fusion::Invocation<'static>, train::Optimizer: [Clone + Copy + Debug + Send + Sync];
        Complex: [Clone + Copy + Debug + Default + PartialEq + Send + Sync];
        Condition, Tensor, Type: [Clone + Debug + Display + PartialEq + Eq + Hash + Send + Sync];
        Definition, RoiAlign, Primitive: [Clone + Debug + PartialEq + Eq + Hash + Send + Sync];
        Diagram, Error, Firing: [Clone + Debug + Display + Send + Sync];
        Dim, Scalar: [Clone + Copy + Debug + Display + PartialEq + Eq + Hash + Send + Sync];
        KernelTime, Native, Ndarray, Verify, Weights: [Clone + Debug + Default + Send + Sync];
        Location, Port: [Clone + Debug + Display + PartialEq + Eq + Send + Sync];
        Match<'static, 'static>, OpImage<'static>, Plan<'static, Native>, SourceOp<'static, 'static>,
            fusion::OpGroup<'static, Tensor>: [Debug];
        Operation<'static>: [Clone + Copy + Debug + Display + Send + Sync];
        Program<Native>: [Debug + Display + Send + Sync];
        Scope<'static>, Wire<'static>: [Clone + Copy + Debug];
        files::AtomicFile, files::NpyWriter, files::Table, train::Training<Native>: [Debug + Send + Sync];
        fusion::Reduction, Quantization: [Clone + Copy + Debug + PartialEq + Eq + Send + Sync];
        train::TrainingStep: [Clone + Copy + Debug + PartialEq + Send + Sync];
        DType: [Clone + Copy + Debug + Display + PartialEq + Eq + Hash + PartialOrd + Ord + Send + Sync];
        fusion::Claim: [Clone + Copy + Debug + PartialEq + Eq + PartialOrd + Ord + Send + Sync];
        train::Decay: [Clone + Copy + Debug + Default + PartialEq + Eq + Send + Sync];
    }
    let _ = [Function::Map(MapOp::Neg), Function::Narrow(DType::F16)];
    let _: DType = <f32 as Element>::DTYPE;
    implements! {
        WithKernels<Native>, WithKernels<Ndarray>, Arc<Native>: [Backend];
        Error: [From<std::convert::Infallible>];
    }
}

#[cfg(feature = "onnx")]
fn onnx_files() {
    implements! {
        onnx::Model: [Debug + Send + Sync];
    }
}

#[cfg(feature = "open-hypergraphs-0_3")]
fn hypergraphs() {
    type Hypergraph = open_hypergraphs::lax::OpenHypergraph<Type, OpLabel>;
    implements! {
        OpLabel: [Clone + Debug + PartialEq + Send + Sync];
        Hypergraph: [for<'a> From<&'a Diagram>];
        Diagram: [TryFrom<Hypergraph, Error = Error>];
    }
}

#[cfg(feature = "ndarray-0_17")]
fn arrays() {
    implements! {
        Tensor: [TryFrom<ndarray::Array2<f32>> + TryFrom<ndarray::ArrayView2<'static, f32>>];
        ndarray::ArrayView2<'static, f32>: [TryFrom<&'static Tensor, Error = Error>];
    }
}

#[cfg(feature = "pretrained")]
fn published_models(classifications: &pretrained::Classifications, entities: &pretrained::Entities) {
    use std::ops::Range;
    use std::time::Duration;

    use marline::pretrained::*;
    variants! {
        Finish: StopString;
        Task: Generate, EmbedText, Rerank, ClassifyImage, ClassifyText, Tag, EmbedImage, EmbedTextAndImage, Transcribe;
        ToolChoice: Auto, Never, Required;
    }
    fields! {
        Activity { running: usize, waiting: usize, cache_bytes: usize }
        Completion { content: String, reasoning: String, tool_calls: Vec<ToolCall>, logprobs: Vec<Logprob> }
        Completion { guessed_tokens: usize }
        Entity { label: String, text: String, bytes: Range<usize>, characters: Range<usize>, score: f32 }
        Evaluation { loss: f64, accuracy: f64 }
        FinetuneStep { epoch: usize, ends_epoch: bool, loss: f64, learning_rate: f64, answers: usize, tokens: usize }
        FinetuneStep { time: Duration }
        Logprob { token: u32, logprob: f32, top: Vec<TopLogprob> }
        Passage { end: f64, segments: Vec<Segment> }
        Piece { text: String, content: String, reasoning: String, token: Option<u32>, logprob: Option<Logprob> }
        Segment { start: f64, end: f64, text: String, tokens: Vec<u32>, temperature: f32, mean_logprob: f32 }
        Segment { compression_ratio: f32, no_speech_probability: f32 }
        TopLogprob { token: u32, logprob: f32 }
        Transcript { text: String, language: Option<String>, duration: f64, segments: Vec<Segment> }
        Transcript { warnings: Vec<String> }
    }
    implements! {
        hub::Progress<'static>, FinetuneStep, Prompt<'static>: [Clone + Copy + Debug + Send + Sync];
        hub::Source, Canceller, Completion, Embeddings, Entities, Example, Finetune, Labels, Model, Passage, Scores,
            Tokenizer, Transcript: [Clone + Debug + Send + Sync];
        Activity, CausalAttention: [Clone + Copy + Debug + Default + Send + Sync];
        Audio, Sampler, Transcription<'static, Native>: [Debug + Send];
        Classifications, Piece, Sampling, TranscribeOptions: [Clone + Debug + Default + Send + Sync];
        Classifier<Native>, DecoderLayer, Embedder<Native>, Finetuning<Native>, Generation, Generator<Native>,
            ImageEmbedder<Native>, LanguageModel, Reranker<Native>, Session<Native>, Tagger<Native>,
            TextClassifier<Native>, Transcriber<Native>: [Debug + Send + Sync];
        DecoderState<'static>: [Debug];
        EngineOptions: [Debug + Default + Send + Sync];
        Entity, Grammar, Logprob, Prediction, Segment, Tool, Tools: [Clone + Debug + PartialEq + Send + Sync];
        Evaluation, TopLogprob: [Clone + Copy + Debug + PartialEq + Send + Sync];
        Image, Message, ToolCall: [Clone + Debug + PartialEq + Eq + Send + Sync];
        Finish, Task: [Clone + Copy + Debug + PartialEq + Eq + Send + Sync];
        ToolChoice: [Clone + Debug + Default + PartialEq + Send + Sync];
        Generation: [Iterator<Item = Result<Piece>>];
        Transcription<'static, Native>: [Iterator<Item = Result<Passage>>];
        Model, &str, String, std::path::PathBuf, hub::Source: [Into<LanguageModel>];
    }
    let _: fn(String) -> ToolChoice = ToolChoice::Named;
    let _ = Prompt::ChatWithTools(&[] as &[Message], &Tools::new([]));
    let _: (usize, Option<&[Prediction]>) = (classifications.rows().len(), classifications.rows().next());
    let _: (usize, Option<&[Entity]>) = (entities.rows().len(), entities.rows().next());
}

/// What a compiler and a kernel have to implement, and no more.
struct Least;

impl Compiler<Tensor> for Least {}

impl Kernel<Tensor> for Least {
    fn name(&self) -> String {
        String::new()
    }

    fn run(&self, operands: Vec<Tensor>, _: &Invocation) -> Result<Vec<Tensor>> {
        Ok(operands)
    }
}

fn provided_methods<'g>(_: &'g str) {
    type Compiled = Result<Box<dyn Kernel<Tensor>>>;
    pin! {
        Least::claim: fn(&Least, &Signature) -> Claim;
        Least::computes: fn(&Least, Function) -> bool;
        Least::reduces: fn(&Least, ReduceOp) -> bool;
        Least::compile_ops: fn(&mut Least, &mut OpGroup<Tensor>) -> Compiled;
        Least::compile_region: fn(&mut Least, &Region) -> Compiled;
        Least::extra_bytes: fn(&Least, &Invocation) -> f64;
        Native::compilers: fn(&'g Native) -> Result<Compilers<'g, <Native as Backend>::Value>>;
    }
    let _: Compilers<Tensor> = vec![Box::new(Least) as Box<dyn Compiler<Tensor>>];
}
