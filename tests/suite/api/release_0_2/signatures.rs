//! The functions that are new, but for those of published models.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use marline::lora::Adapter;
use marline::serde_json::Value;
use marline::*;

fn building<'g>(_: &'g str) {
    pin! {
        Attention::fill, Attention::dropout: fn(Attention, f64) -> Attention;
        Builder::einsum: fn(&'g Builder, &str, &[Wire<'g>]) -> Wire<'g>;
        Builder::cosine_window: fn(&'g Builder, DType, Dim, &[f64], bool) -> Wire<'g>;
        Builder::hann_window: fn(&'g Builder, DType, Dim) -> Wire<'g>;
        CrossEntropy::ignore: fn(CrossEntropy, i64) -> CrossEntropy;
        CrossEntropy::smoothing: fn(CrossEntropy, f64) -> CrossEntropy;
        GridSample::mode: fn(GridSample, Interpolation) -> GridSample;
        GridSample::padding: fn(GridSample, GridPadding) -> GridSample;
        GridSample::align_corners: fn(GridSample, bool) -> GridSample;
        Initial::constant, Initial::normal: fn(f64) -> Initial;
        Initial::uniform: fn(f64, f64) -> Initial;
        RoiAlign::new: fn([i64; 2]) -> RoiAlign;
        RoiAlign::scale: fn(RoiAlign, f64) -> RoiAlign;
        RoiAlign::samples: fn(RoiAlign, i64) -> RoiAlign;
        RoiAlign::aligned: fn(RoiAlign, bool) -> RoiAlign;
        Scope::initializing: fn(Scope<'g>, Initial) -> Scope<'g>;
        Scope::initialized_param: fn(Scope<'g>, &str, Shape, Initial) -> Wire<'g>;
        Scope::checkpoint, Scope::repeat_while: fn(Scope<'g>, &Definition, &[Wire<'g>]) -> Vec<Wire<'g>>;
        Wire::batch_norm: fn(Wire<'g>, Wire<'g>, Wire<'g>, Wire<'g>, Wire<'g>, f64, f64) -> Wire<'g>;
        Wire::bind: fn(Wire<'g>) -> Dim;
        Wire::arange_to, Wire::dequantize, Wire::routed_matmul: fn(Wire<'g>, Wire<'g>, Wire<'g>) -> Wire<'g>;
        Wire::conv_transpose: fn(Wire<'g>, Wire<'g>, Conv, Option<&[Dim]>) -> Wire<'g>;
        Wire::cross_entropy: fn(Wire<'g>, Wire<'g>, CrossEntropy) -> Wire<'g>;
        Wire::cumprod: fn(Wire<'g>, i64) -> Wire<'g>;
        Wire::dropout: fn(Wire<'g>, f64) -> Wire<'g>;
        Wire::fft, Wire::ifft, Wire::nonzero: fn(Wire<'g>) -> Wire<'g>;
        Wire::stft, Wire::compress: fn(Wire<'g>, Wire<'g>, i64) -> Wire<'g>;
        Wire::grid_sample: fn(Wire<'g>, Wire<'g>, GridSample) -> Wire<'g>;
        Wire::affine_grid: fn(Wire<'g>, Shape, bool) -> Wire<'g>;
        Wire::group_norm: fn(Wire<'g>, Wire<'g>, Wire<'g>, Dim, f64) -> Wire<'g>;
        Wire::random_bits: fn(Wire<'g>, Shape) -> Wire<'g>;
        Wire::split_key: fn(Wire<'g>) -> [Wire<'g>; 2];
        Wire::random_uniform, Wire::random_normal: fn(Wire<'g>, DType, Shape) -> Wire<'g>;
        Wire::roi_align: fn(Wire<'g>, Wire<'g>, Wire<'g>, RoiAlign) -> Wire<'g>;
        Wire::resample: fn(Wire<'g>, &[(i64, Wire<'g>, Wire<'g>)]) -> Wire<'g>;
        Wire::unique: fn(Wire<'g>) -> [Wire<'g>; 4];
        Wire::non_max_suppression: fn(Wire<'g>, Wire<'g>, Wire<'g>, Wire<'g>, Wire<'g>) -> Wire<'g>;
        nn::cross_entropy_with: fn(Wire<'g>, Wire<'g>, CrossEntropy) -> Wire<'g>;
    }
}

fn diagrams<'g>(_: &'g str) {
    pin! {
        Definition::is_custom_op: fn(&Definition) -> bool;
        Definition::with_derivative: fn(Definition, Diagram) -> Result<Definition>;
        Definition::derivative: fn(&Definition) -> Option<&Definition>;
        Diagram::custom_op: fn(Diagram, &str) -> Result<Definition>;
        Diagram::computed_symbols: fn(&Diagram) -> Vec<String>;
        Diagram::adapted: fn(&Diagram, &Weights, &Adapter) -> Result<(Diagram, Weights)>;
        Diagram::checkpoint, Diagram::jvp, Diagram::expose, Diagram::cut: fn(&Diagram, &[String]) -> Result<Diagram>;
        Diagram::rewrite: fn(&Diagram, &[Rewrite]) -> Result<Diagram>;
        Diagram::rewrite_with_report: fn(&Diagram, &[Rewrite]) -> Result<Rewritten>;
        Diagram::rules: fn(&Diagram) -> Vec<Rewrite>;
        Diagram::in_training: fn(&Diagram) -> Result<Diagram>;
        Diagram::vmap: fn(&Diagram, &[String], Dim) -> Result<Diagram>;
        Diagram::wires: fn(&Diagram) -> Result<Vec<Port>>;
        Error::wire: fn(&Error) -> Option<&str>;
        Match::literal: fn(&Match<'g, 'g>, Wire<'g>) -> Option<Scalar>;
        Match::param: fn(&Match<'g, 'g>, Wire<'g>) -> Option<String>;
        Match::scope: fn(&'g Match<'g, 'g>) -> &'g str;
        Match::is_shared: fn(&Match<'g, 'g>) -> bool;
        Match::attribute: fn(&Match<'g, 'g>, &str, &str) -> Option<Value>;
        Match::apply: fn(&Match<'g, 'g>, &str, &[Wire<'g>]) -> Wire<'g>;
        Match::derive_param:
            fn(&Match<'g, 'g>, &[Wire<'g>], &str, Type, fn(&[Tensor]) -> Result<Tensor>) -> Option<Wire<'g>>;
        Operation::attributes: fn(&Operation<'g>) -> serde_json::Map<String, Value>;
        Operation::producer: fn(&Operation<'g>, usize) -> Option<Operation<'g>>;
        Program::with_turn_limit: fn(Program<Native>, u64) -> Program<Native>;
        Rewrite::check: fn(&Rewrite) -> Result<()>;
        Rewrite::sides: fn(&Rewrite) -> Result<[Diagram; 2]>;
        Rewrite::standard: fn() -> &'static [Rewrite];
        Rewrite::new:
            fn(&str, for<'i> fn([Wire<'i>; 2]) -> Wire<'i>, for<'i> fn([Wire<'i>; 2]) -> Wire<'i>) -> Rewrite;
        Rewrite::with_match: fn(&str, for<'i> fn([Wire<'i>; 2]) -> Wire<'i>,
            for<'i> fn(&Match<'_, 'i>, [Wire<'i>; 2]) -> Option<Wire<'i>>) -> Rewrite;
        Rewrite::for_any: fn(Rewrite, &str) -> Rewrite;
        Rewrite::for_finite_values, Rewrite::changing_meaning: fn(Rewrite) -> Rewrite;
        Rewrite::approximate: fn(Rewrite, f64) -> Rewrite;
        Rewrite::example: fn(Rewrite, Vec<Type>) -> Rewrite;
        Rewrite::name: fn(&Rewrite) -> &str;
        Rewritten::diagram: fn(&Rewritten) -> &Diagram;
        Rewritten::firings: fn(&Rewritten) -> &[Firing];
        Rewritten::weights: fn(&Rewritten, &Weights) -> Result<Weights>;
        SourceOp::attributes: fn(&SourceOp<'g, 'g>) -> serde_json::Map<String, Value>;
        SourceOp::scope: fn(&SourceOp<'g, 'g>) -> String;
        SourceOp::operation: fn(&SourceOp<'g, 'g>) -> Operation<'g>;
        Verify::turn_limit: fn(Verify, u64) -> Verify;
        WithKernels::new: fn(Native) -> WithKernels<Native>;
        WithKernels::kernel: fn(WithKernels<Native>, &Definition,
            fn(&[Tensor], &[Call<'_>]) -> Result<Vec<Tensor>>) -> WithKernels<Native>;
    }
}

fn fusion<'g>(_: &'g str) {
    use marline::fusion::*;
    pin! {
        Formula::input_types: fn(&Formula) -> &[Type];
        Formula::terms: fn(&Formula) -> &[Term];
        Formula::result_type: fn(&Formula) -> &Type;
        Invocation::operands, Invocation::results: fn(&Invocation<'g>) -> &'g [Call<'g>];
        OpGroup::ops: fn(&'g OpGroup<'g, Tensor>) -> &'g [WholeOp];
        OpGroup::take_constant: fn(&mut OpGroup<'g, Tensor>, usize, usize) -> Result<Option<Tensor>>;
        Region::formula: fn(&Region) -> &Formula;
        Region::reduction: fn(&Region) -> Option<Reduction>;
        Signature::name: fn(&Signature) -> &'static str;
        Signature::attribute: fn(&Signature, &str) -> Option<Value>;
        Signature::custom_op: fn(&Signature) -> Option<&Definition>;
        Signature::operand_types, Signature::result_types: fn(&Signature) -> &[Type];
        WholeOp::signature: fn(&WholeOp) -> &Signature;
        WholeOp::epilogue: fn(&WholeOp) -> Option<&Formula>;
    }
}

fn files_and_drawings() {
    use marline::draw::*;
    use marline::files::*;
    pin! {
        Drawing::of_rule: fn(&Rewrite) -> Result<Drawing>;
        Drawing::title: fn(Drawing, &str) -> Drawing;
        AtomicFile::check: fn(PathBuf) -> Result<()>;
        AtomicFile::abandon_all: fn(fn());
        files::check_save: fn(PathBuf, &[Port]) -> Result<()>;
    }
}

fn training() {
    use marline::lora::Lora;
    use marline::train::*;
    pin! {
        Adapter::weights: fn(&Adapter) -> Weights;
        Adapter::with_weights: fn(&Adapter, &Weights) -> Result<Adapter>;
        Adapter::base_model: fn(&Adapter) -> Option<&str>;
        Adapter::with_base_model: fn(Adapter, &str) -> Adapter;
        Adapter::warnings: fn(&Adapter) -> &[String];
        Adapter::merge_into: fn(&Adapter, &Diagram, &Weights) -> Result<Weights>;
        Adapter::open: fn(PathBuf) -> Result<Adapter>;
        Adapter::save: fn(&Adapter, PathBuf) -> Result<()>;
        Lora::new: fn(usize) -> Lora;
        Lora::alpha, Lora::dropout: fn(Lora, f64) -> Lora;
        Lora::rank_stabilized: fn(Lora, bool) -> Lora;
        Lora::targets, Lora::except: fn(Lora, Vec<String>) -> Lora;
        Lora::seed: fn(Lora, u64) -> Lora;
        Lora::adapter_for: fn(&Lora, &Diagram) -> Result<Adapter>;
        Group::new: fn(&str) -> Group;
        Group::rate_factor, Group::weight_decay: fn(Group, f64) -> Group;
        Trainer::fit_batches: fn(&Trainer, Native, Vec<Result<Vec<Tensor>>>, &Weights,
            fn(&train::Progress) -> ControlFlow<()>) -> Result<Weights>;
        Trainer::warmup, Trainer::steps: fn(Trainer, u64) -> Trainer;
        Trainer::decay: fn(Trainer, Decay) -> Trainer;
        Trainer::clip_norm: fn(Trainer, f64) -> Trainer;
        Trainer::accumulate: fn(Trainer, usize) -> Trainer;
        Trainer::weighted_by, Trainer::only: fn(Trainer, &str) -> Trainer;
        Trainer::adapter: fn(Trainer, &Adapter) -> Trainer;
        Trainer::group: fn(Trainer, Group) -> Trainer;
        Trainer::state_file: fn(Trainer, PathBuf) -> Trainer;
        Trainer::save_every: fn(Trainer, Duration) -> Trainer;
        Trainer::resume: fn(Trainer, bool) -> Trainer;
        Trainer::check_save: fn(&Trainer, &Weights, PathBuf) -> Result<()>;
        Trainer::start: fn(&Trainer, Native, &Weights) -> Result<Training<Native>>;
        Training::steps_taken: fn(&Training<Native>) -> u64;
        Training::learning_rate: fn(&Training<Native>) -> f64;
        Training::set_learning_rate: fn(&mut Training<Native>, f64) -> Result<()>;
        Training::step: fn(&mut Training<Native>, &[Tensor]) -> Result<TrainingStep>;
        Training::step_over: fn(&mut Training<Native>, Vec<Vec<Tensor>>) -> Result<TrainingStep>;
        Training::evaluate: fn(&mut Training<Native>, Vec<Vec<Tensor>>) -> Result<Vec<(String, f64)>>;
        Training::weights: fn(&Training<Native>) -> Result<Weights>;
        Training::save: fn(&mut Training<Native>) -> Result<()>;
    }
}

#[cfg(feature = "onnx")]
fn onnx_files() {
    use marline::onnx::*;
    pin! {
        Model::with_seed: fn(Model, u64) -> Model;
        Model::with_sizes: fn(Model, &[(&str, usize)]) -> Result<Model>;
        Model::inputs_with_default_rank: fn(&Model, usize) -> Result<Vec<Port>>;
        onnx::export: fn(&Diagram, &Weights, PathBuf) -> Result<()>;
    }
}

#[cfg(feature = "open-hypergraphs-0_3")]
fn hypergraphs() {
    pin! {
        OpLabel::new: fn(&str, Value) -> Result<OpLabel>;
        OpLabel::name: fn(&OpLabel) -> &'static str;
        OpLabel::attribute: fn(&OpLabel, &str) -> Option<Value>;
    }
}
