//! Every public function, with a signature that it keeps. A generic one is pinned for one choice of its types.

use std::ops::ControlFlow;
use std::path::PathBuf;

use marline::serde_json::Value;
use marline::*;

macro_rules! pin {
    ($($($function:path),+: $signature:ty;)*) => { $($(let _: $signature = $function;)+)* };
}

fn values() {
    pin! {
        DType::name: fn(DType) -> &'static str;
        DType::size: fn(DType) -> usize;
        DType::is_float, DType::is_integer: fn(DType) -> bool;
        DType::promote: fn(DType, DType) -> DType;
        Scalar::to_f64: fn(Scalar) -> f64;
        Dim::symbol: fn(&str) -> Dim;
        Dim::constant: fn(Dim) -> Option<i64>;
        Dim::floor_div, Dim::min, Dim::max: fn(Dim, Dim) -> Dim;
        Error::new: fn(ErrorKind, String) -> Error;
        Error::kind: fn(&Error) -> ErrorKind;
        Error::op: fn(&Error) -> Option<&str>;
        Error::location: fn(&Error) -> Option<&Location>;
        Location::file: fn(&Location) -> &str;
        Location::line: fn(&Location) -> Option<u32>;
        Tensor::from_json: fn(&str, &Type) -> Result<Tensor>;
        Tensor::to_json: fn(&Tensor) -> String;
        Tensor::save: fn(&Tensor, PathBuf) -> Result<()>;
        Tensor::new: fn(Vec<usize>, Vec<f32>) -> Result<Tensor>;
        Tensor::scalar: fn(f32) -> Tensor;
        Tensor::vector: fn(Vec<f32>) -> Tensor;
        Tensor::zeros: fn(DType, Vec<usize>) -> Result<Tensor>;
        Tensor::from_bytes: fn(DType, Vec<usize>, &[u8]) -> Result<Tensor>;
        Tensor::from_scalars: fn(DType, Vec<usize>, &[Scalar]) -> Result<Tensor>;
        Tensor::dtype: fn(&Tensor) -> DType;
        Tensor::shape: fn(&Tensor) -> &[usize];
        Tensor::ty: fn(&Tensor) -> Type;
        Tensor::len: fn(&Tensor) -> usize;
        Tensor::is_empty: fn(&Tensor) -> bool;
        Tensor::as_slice: fn(&Tensor) -> Result<&[f32]>;
        Tensor::to_vec: fn(&Tensor) -> Result<Vec<f32>>;
        Tensor::item: fn(&Tensor) -> Result<f32>;
        Tensor::as_bytes: fn(&Tensor) -> &[u8];
        Tensor::reshaped: fn(&Tensor, Vec<usize>) -> Result<Tensor>;
        Type::new: fn(DType, Shape) -> Type;
        Type::dtype: fn(&Type) -> DType;
        Type::shape: fn(&Type) -> &[Dim];
        Type::rank: fn(&Type) -> usize;
        Type::count: fn(&Type) -> Dim;
        Type::with_dtype: fn(&Type, DType) -> Type;
        Weights::open: fn(PathBuf) -> Result<Weights>;
        Weights::save: fn(&Weights, PathBuf) -> Result<()>;
        Weights::new: fn() -> Weights;
        Weights::insert: fn(&mut Weights, String, Tensor);
        Weights::contains: fn(&Weights, &str) -> bool;
        Weights::type_of: fn(&Weights, &str) -> Result<Type>;
        Weights::get: fn(&Weights, &str) -> Result<Tensor>;
    }
}

fn building<'g>(_: &'g Builder) {
    pin! {
        keepdims: fn(Axes) -> Axes;
        step: fn(Index, i64) -> Index;
        Attention::causal: fn(Attention, bool) -> Attention;
        Attention::scale: fn(Attention, f64) -> Attention;
        Builder::new: fn() -> Builder;
        Builder::input: fn(&'g Builder, &str, &'g str) -> Wire<'g>;
        Builder::op: fn(&'g Builder, &str, Value, &[Wire<'g>]) -> Vec<Wire<'g>>;
        Builder::fail: fn(&'g Builder, Error) -> Wire<'g>;
        Builder::finish: fn(&'g Builder, Vec<(String, Wire<'g>)>) -> Result<Diagram>;
        Builder::param: fn(&'g Builder, &str, Shape) -> Wire<'g>;
        Builder::root: fn(&'g Builder) -> Scope<'g>;
        Builder::scope: fn(&'g Builder, &str) -> Scope<'g>;
        Builder::arange: fn(&'g Builder, DType, Bound, Bound, Scalar) -> Wire<'g>;
        Builder::concat: fn(&'g Builder, &[Wire<'g>], i64) -> Wire<'g>;
        Builder::constant: fn(&'g Builder, Tensor) -> Wire<'g>;
        Builder::full: fn(&'g Builder, DType, Shape, Scalar) -> Wire<'g>;
        Builder::dim: fn(&'g Builder, Dim) -> Wire<'g>;
        Conv::strides, Conv::dilation: fn(Conv, Vec<i64>) -> Conv;
        Conv::padding: fn(Conv, Vec<[i64; 2]>) -> Conv;
        Conv::groups: fn(Conv, i64) -> Conv;
        Scope::at: fn(Scope<'g>, usize) -> Scope<'g>;
        Scope::name: fn(Scope<'g>) -> String;
        Scope::builder: fn(Scope<'g>) -> &'g Builder;
        Scope::param: fn(Scope<'g>, &str, Shape) -> Wire<'g>;
        Scope::typed_param: fn(Scope<'g>, &str, Type) -> Wire<'g>;
        Scope::call: fn(Scope<'g>, &Definition, &[Wire<'g>]) -> Vec<Wire<'g>>;
        Scope::call_n: fn(Scope<'g>, &Definition, &[Wire<'g>]) -> [Wire<'g>; 2];
        Scope::branch: fn(Scope<'g>, Wire<'g>, &Definition, &Definition, &[Wire<'g>]) -> Vec<Wire<'g>>;
        Scope::scan: fn(Scope<'g>, &Definition, &[Wire<'g>], &[Wire<'g>]) -> Vec<Wire<'g>>;
        Window::new: fn(Vec<i64>) -> Window;
        Window::strides, Window::dilation: fn(Window, Vec<i64>) -> Window;
        Window::padding: fn(Window, Vec<[i64; 2]>) -> Window;
        Wire::builder: fn(Wire<'g>) -> &'g Builder;
        Wire::ty: fn(Wire<'g>) -> Type;
        Wire::dtype: fn(Wire<'g>) -> DType;
        Wire::rank: fn(Wire<'g>) -> usize;
        Wire::shape: fn(Wire<'g>) -> Vec<Dim>;
        Wire::shape_n: fn(Wire<'g>) -> [Dim; 2];
        Wire::dim: fn(Wire<'g>, i64) -> Dim;
        Wire::named: fn(Wire<'g>, &str) -> Wire<'g>;
        Wire::relu, Wire::rsqrt, Wire::sigmoid, Wire::silu, Wire::gelu, Wire::gelu_tanh, Wire::identity,
            Wire::stop_gradient, Wire::abs, Wire::sign, Wire::floor, Wire::ceil, Wire::round, Wire::is_nan, Wire::exp,
            Wire::expm1, Wire::log, Wire::log1p, Wire::sqrt, Wire::sin, Wire::cos, Wire::tanh, Wire::erf, Wire::atan,
            Wire::t: fn(Wire<'g>) -> Wire<'g>;
        Wire::attention: fn(Wire<'g>, Wire<'g>, Wire<'g>, Option<Wire<'g>>, Attention) -> Wire<'g>;
        Wire::conv: fn(Wire<'g>, Wire<'g>, Option<Wire<'g>>, Conv) -> Wire<'g>;
        Wire::pow, Wire::floor_div, Wire::maximum, Wire::minimum, Wire::eq, Wire::ne, Wire::lt, Wire::le, Wire::gt,
            Wire::ge, Wire::matmul: fn(Wire<'g>, Wire<'g>) -> Wire<'g>;
        Wire::select, Wire::quantized_matmul, Wire::rotary: fn(Wire<'g>, Wire<'g>, Wire<'g>) -> Wire<'g>;
        Wire::cast: fn(Wire<'g>, DType) -> Wire<'g>;
        Wire::gather, Wire::take_along_axis, Wire::concat: fn(Wire<'g>, Wire<'g>, i64) -> Wire<'g>;
        Wire::scatter_add: fn(Wire<'g>, Wire<'g>, Wire<'g>, i64) -> Wire<'g>;
        Wire::scatter_along_axis: fn(Wire<'g>, Wire<'g>, Wire<'g>, i64, Combine) -> Wire<'g>;
        Wire::split_n: fn(Wire<'g>, i64) -> [Wire<'g>; 2];
        Wire::split: fn(Wire<'g>, i64, Shape) -> Vec<Wire<'g>>;
        Wire::pad: fn(Wire<'g>, Vec<[Dim; 2]>, Scalar) -> Wire<'g>;
        Wire::layer_norm: fn(Wire<'g>, Wire<'g>, Wire<'g>, f64) -> Wire<'g>;
        Wire::rms_norm: fn(Wire<'g>, Wire<'g>, f64) -> Wire<'g>;
        Wire::argmax, Wire::argmin, Wire::sum, Wire::prod, Wire::max, Wire::min, Wire::any, Wire::all, Wire::mean,
            Wire::norm: fn(Wire<'g>, Axes) -> Wire<'g>;
        Wire::argmax_with, Wire::argmin_with: fn(Wire<'g>, Axes, Nan) -> Wire<'g>;
        Wire::top_k: fn(Wire<'g>, Dim, i64) -> [Wire<'g>; 2];
        Wire::var, Wire::std: fn(Wire<'g>, Axes, i64) -> Wire<'g>;
        Wire::cumsum, Wire::softmax, Wire::log_softmax, Wire::squeeze, Wire::unsqueeze: fn(Wire<'g>, i64) -> Wire<'g>;
        Wire::index: fn(Wire<'g>, Indices) -> Wire<'g>;
        Wire::slice: fn(Wire<'g>, i64, Index) -> Wire<'g>;
        Wire::narrow: fn(Wire<'g>, i64, Dim, Dim) -> Wire<'g>;
        Wire::full_like: fn(Wire<'g>, Scalar) -> Wire<'g>;
        Wire::reshape, Wire::assume, Wire::broadcast: fn(Wire<'g>, Shape) -> Wire<'g>;
        Wire::transpose: fn(Wire<'g>, Vec<i64>) -> Wire<'g>;
        Wire::swap_axes: fn(Wire<'g>, i64, i64) -> Wire<'g>;
        Wire::reduce_window: fn(Wire<'g>, Pool, Window) -> Wire<'g>;
        Wire::mean_window_unpadded, Wire::unfold: fn(Wire<'g>, Window) -> Wire<'g>;
        Wire::fold: fn(Wire<'g>, Window, Shape) -> Wire<'g>;
        nn::batch_norm, nn::layer_norm, nn::rms_norm: fn(Scope<'g>, Wire<'g>, f64) -> Wire<'g>;
        nn::conv2d, nn::conv2d_no_bias: fn(Scope<'g>, Wire<'g>, Dim, usize, usize, usize) -> Wire<'g>;
        nn::cross_entropy: fn(Wire<'g>, Wire<'g>) -> Wire<'g>;
        nn::embedding: fn(Scope<'g>, Wire<'g>, Dim, Dim) -> Wire<'g>;
        nn::linear, nn::linear_no_bias: fn(Scope<'g>, Wire<'g>, Dim) -> Wire<'g>;
        nn::merge_heads: fn(Wire<'g>) -> Wire<'g>;
        nn::split_heads: fn(Wire<'g>, Dim) -> Wire<'g>;
    }
}

fn diagrams<'g>(_: &'g Diagram) {
    pin! {
        Condition::reason: fn(&Condition) -> String;
        Cost::flops, Cost::param_count, Cost::param_bytes: fn(&Cost) -> Dim;
        Definition::name: fn(&Definition) -> &str;
        Definition::diagram: fn(&Definition) -> &Diagram;
        Diagram::load_with_weights: fn(PathBuf) -> Result<(Diagram, Weights)>;
        Diagram::wiring: fn(&[Type], &[usize]) -> Result<Diagram>;
        Diagram::identity, Diagram::copy, Diagram::discard: fn(&[Type]) -> Result<Diagram>;
        Diagram::swap: fn(&[Type], &[Type]) -> Result<Diagram>;
        Diagram::then, Diagram::tensor: fn(Diagram, &Diagram) -> Result<Diagram>;
        Diagram::equivalent: fn(&Diagram, &Diagram) -> bool;
        Diagram::define: fn(Diagram, &str) -> Definition;
        Diagram::definitions: fn(&Diagram) -> Vec<Definition>;
        Diagram::inputs, Diagram::outputs, Diagram::params: fn(&Diagram) -> Vec<Port>;
        Diagram::input_wires, Diagram::output_wires: fn(&Diagram) -> Vec<usize>;
        Diagram::conditions: fn(&Diagram) -> Vec<Condition>;
        Diagram::symbols: fn(&Diagram) -> Vec<String>;
        Diagram::load: fn(PathBuf) -> Result<Diagram>;
        Diagram::from_json: fn(&str) -> Result<Diagram>;
        Diagram::save: fn(&Diagram, PathBuf) -> Result<()>;
        Diagram::to_json, Diagram::lowered_listing: fn(&Diagram) -> Result<String>;
        Diagram::weights_location: fn(&Diagram) -> Option<&str>;
        Diagram::with_weights_location: fn(Diagram, String) -> Diagram;
        Diagram::meta: fn(&Diagram) -> Option<&Value>;
        Diagram::with_meta: fn(Diagram, Value) -> Diagram;
        Diagram::prepare: fn(&Diagram, Native, &Weights) -> Result<Program<Native>>;
        Diagram::cost: fn(&Diagram) -> Result<Cost>;
        Diagram::grad: fn(&Diagram, &str, &[String]) -> Result<Diagram>;
        Diagram::reverse_derivative, Diagram::inline: fn(&Diagram) -> Result<Diagram>;
        Diagram::map: fn(&Diagram, &dyn Functor) -> Result<Diagram>;
        Diagram::params_as_inputs, Diagram::select_outputs: fn(&Diagram, &[String]) -> Result<Diagram>;
        Diagram::quantize: fn(&Diagram, &Weights, Quantization) -> Result<(Diagram, Weights)>;
        Diagram::substitute: fn(&Diagram, Vec<(&'g str, Dim)>) -> Result<Diagram>;
        Diagram::scoped: fn(&Diagram, &str) -> Result<Diagram>;
        OpImage::wires: fn(Vec<Wire<'g>>) -> OpImage<'g>;
        OpImage::keep, OpImage::expand, OpImage::inline: fn() -> OpImage<'g>;
        Operation::name: fn(&Operation<'g>) -> &'static str;
        Operation::attribute: fn(&Operation<'g>, &str) -> Option<Value>;
        Operation::operands, Operation::results: fn(&Operation<'g>) -> Vec<Port>;
        Operation::operand_wires, Operation::result_wires: fn(&Operation<'g>) -> Vec<usize>;
        Operation::definitions: fn(&Operation<'g>) -> Vec<&'g Definition>;
        Operation::location: fn(&Operation<'g>) -> &'g Location;
        Port::name: fn(&Port) -> &str;
        Port::ty: fn(&Port) -> &Type;
        SourceOp::name: fn(&SourceOp<'g, 'g>) -> &'static str;
        SourceOp::attribute: fn(&SourceOp<'g, 'g>, &str) -> Option<Value>;
        SourceOp::operands: fn(&SourceOp<'g, 'g>) -> &'g [Vec<Wire<'g>>];
        SourceOp::operand_types, SourceOp::result_types: fn(&SourceOp<'g, 'g>) -> &'g [Type];
        SourceOp::builder: fn(&SourceOp<'g, 'g>) -> &'g Builder;
        SourceOp::apply: fn(&SourceOp<'g, 'g>, &[Wire<'g>]) -> Vec<Wire<'g>>;
    }
}

fn running<'g>(_: Call<'g>) {
    pin! {
        Primitive::name: fn(&Primitive) -> String;
        verify: fn(&Diagram, &Weights, &[Tensor], Native, Native) -> Result<Vec<f64>>;
        Call::on_host:
            fn(&Call<'g>, &Native, &Primitive, Vec<<Native as Backend>::Value>) -> Result<<Native as Backend>::Value>;
        Call::dtype: fn(&Call<'g>) -> DType;
        Call::shape: fn(&Call<'g>) -> &'g [usize];
        Native::new: fn() -> Native;
        Native::with_threads: fn(usize) -> Native;
        Ndarray::new: fn() -> Ndarray;
        Program::inputs, Program::outputs: fn(&Program<Native>) -> &[Port];
        Program::run: fn(&Program<Native>, &[Tensor]) -> Result<Vec<Tensor>>;
        Program::run_with: fn(&Program<Native>, &[Tensor], &[(&str, usize)]) -> Result<Vec<Tensor>>;
        Program::run_named: fn(&Program<Native>, &Weights) -> Result<Weights>;
        Program::step: fn(&Program<Native>, Vec<Resident<Native>>) -> Result<Vec<Resident<Native>>>;
        Program::upload: fn(&Program<Native>, &Tensor) -> Result<Resident<Native>>;
        Program::download: fn(&Program<Native>, Resident<Native>) -> Result<Tensor>;
        Program::profile: fn(&Program<Native>, &[Tensor], &[(&str, usize)]) -> Result<Vec<KernelTime>>;
        Resident::dtype: fn(&Resident<Native>) -> DType;
        Resident::shape: fn(&Resident<Native>) -> &[usize];
        Verify::tolerance: fn(Verify, f64) -> Verify;
        Verify::sizes: fn(Verify, &[(&str, usize)]) -> Verify;
        Verify::run: fn(&Verify, &Diagram, &Weights, &[Tensor], Native, Native) -> Result<Vec<f64>>;
        conformance::check: fn(Native) -> Result<()>;
        conformance::check_programs: fn(Native, Vec<u64>) -> Result<()>;
    }
}

fn files_drawings_and_training() {
    use marline::draw::*;
    use marline::files::*;
    use marline::train::*;
    pin! {
        files::read_input: fn(PathBuf, &str, &Type) -> Result<Tensor>;
        files::read_inputs: fn(PathBuf, &[Port]) -> Result<Weights>;
        AtomicFile::create: fn(PathBuf) -> Result<AtomicFile>;
        AtomicFile::commit: fn(AtomicFile) -> Result<()>;
        NpyWriter::create: fn(PathBuf, DType, &[usize]) -> Result<NpyWriter>;
        NpyWriter::append: fn(&mut NpyWriter, &Tensor) -> Result<()>;
        NpyWriter::finish: fn(NpyWriter) -> Result<()>;
        Table::open: fn(PathBuf) -> Result<Table>;
        Table::parse: fn(&str) -> Result<Table>;
        Table::header: fn(&Table) -> &[String];
        Table::width: fn(&Table) -> usize;
        Table::read: fn(&Table, &[usize], &Type) -> Result<Tensor>;
        Format::of_path: fn(PathBuf) -> Result<Format>;
        Drawing::new: fn(&Diagram) -> Drawing;
        Drawing::load: fn(PathBuf) -> Result<Drawing>;
        Drawing::fault: fn(&Drawing) -> Option<&Error>;
        Drawing::definition: fn(Drawing, &str) -> Result<Drawing>;
        Drawing::depth: fn(Drawing, usize) -> Drawing;
        Drawing::direction: fn(Drawing, Direction) -> Drawing;
        Drawing::unrolled: fn(Drawing, bool) -> Drawing;
        Drawing::render: fn(&Drawing, Format) -> Result<String>;
        Drawing::save: fn(&Drawing, PathBuf) -> Result<()>;
        Optimizer::sgd: fn(f64) -> Optimizer;
        Optimizer::adamw: fn() -> Optimizer;
        Optimizer::adamw_with_betas: fn(f64, f64) -> Optimizer;
        Optimizer::weight_decay: fn(Optimizer, f64) -> Optimizer;
        Optimizer::update: fn(&Optimizer, &Type) -> Result<Diagram>;
        Trainer::new: fn(&Diagram, &str) -> Trainer;
        Trainer::optimizer: fn(Trainer, Optimizer) -> Trainer;
        Trainer::learning_rate, Trainer::validation: fn(Trainer, f64) -> Trainer;
        Trainer::cosine_decay: fn(Trainer, bool) -> Trainer;
        Trainer::epochs, Trainer::batch_size: fn(Trainer, usize) -> Trainer;
        Trainer::seed: fn(Trainer, u64) -> Trainer;
        Trainer::freeze: fn(Trainer, &str) -> Trainer;
        Trainer::fit: fn(&Trainer, Native, &[Tensor], &Weights) -> Result<Weights>;
        Trainer::fit_with:
            fn(&Trainer, Native, &[Tensor], &Weights, fn(&train::Progress) -> ControlFlow<()>) -> Result<Weights>;
    }
}

#[cfg(feature = "onnx")]
fn importing() {
    use marline::onnx::*;
    pin! {
        onnx::supported_ops: fn() -> Vec<&'static str>;
        Model::open: fn(PathBuf) -> Result<Model>;
        Model::inputs: fn(&Model) -> Result<Vec<Port>>;
        Model::import: fn(&Model) -> Result<(Diagram, Weights)>;
        Model::import_for: fn(&Model, &[(&str, Tensor)]) -> Result<(Diagram, Weights)>;
    }
}

#[cfg(feature = "pretrained")]
fn published_models<'g>(_: &'g str) {
    use marline::hub::Source;
    use marline::pretrained::*;
    pin! {
        Source::new: fn(PathBuf) -> Source;
        Source::revision: fn(Source, String) -> Source;
        Source::cache_dir: fn(Source, PathBuf) -> Source;
        Source::on_progress: fn(Source, fn(hub::Progress)) -> Source;
        Source::file: fn(&Source, &str) -> Result<PathBuf>;
        Source::weights: fn(&Source) -> Result<Weights>;
        Classifier::load: fn(Native, Model) -> Result<Classifier<Native>>;
        Classifier::classify: fn(&Classifier<Native>, &Image) -> Result<Vec<Prediction>>;
        Embedder::load: fn(Native, Model) -> Result<Embedder<Native>>;
        Embedder::dimensions, Embedder::max_tokens: fn(&Embedder<Native>) -> usize;
        Embedder::embed: fn(&Embedder<Native>, Vec<String>) -> Result<Embeddings>;
        Embedder::embed_with_prefix: fn(&Embedder<Native>, &str, Vec<String>) -> Result<Embeddings>;
        Embeddings::tensor: fn(&Embeddings) -> &Tensor;
        Embeddings::truncated: fn(&Embeddings) -> &[usize];
        Generator::load: fn(Native, Model) -> Result<Generator<Native>>;
        Generator::context_length: fn(&Generator<Native>) -> usize;
        Generator::encode: fn(&Generator<Native>, Prompt<'g>) -> Result<Vec<u32>>;
        Generator::generate: fn(&Generator<Native>, Prompt<'g>, &Sampling) -> Result<Completion>;
        Generator::session: fn(&Generator<Native>) -> Session<Native>;
        Image::open: fn(PathBuf) -> Result<Image>;
        Image::decode: fn(&[u8]) -> Result<Image>;
        Image::from_rgb: fn(usize, usize, Vec<u8>) -> Result<Image>;
        Message::new: fn(String, String) -> Message;
        Message::system, Message::user, Message::assistant: fn(String) -> Message;
        Message::role, Message::content: fn(&Message) -> &str;
        Model::new: fn(hub::Source) -> Model;
        Model::quantized: fn(Model, Quantization) -> Model;
        Model::diagram, Model::decoding_step: fn(&Model) -> Result<(Diagram, Weights)>;
        Model::warnings: fn(&Model) -> Result<Vec<String>>;
        Classifier::warnings: fn(&Classifier<Native>) -> &[String];
        Embedder::warnings: fn(&Embedder<Native>) -> &[String];
        Generator::warnings: fn(&Generator<Native>) -> &[String];
        Reranker::warnings: fn(&Reranker<Native>) -> &[String];
        Reranker::load: fn(Native, Model) -> Result<Reranker<Native>>;
        Reranker::max_tokens: fn(&Reranker<Native>) -> usize;
        Reranker::score: fn(&Reranker<Native>, &str, Vec<String>) -> Result<Scores>;
        Sampling::new: fn() -> Sampling;
        Sampling::max_tokens, Sampling::top_k: fn(Sampling, usize) -> Sampling;
        Sampling::ignore_eos: fn(Sampling, bool) -> Sampling;
        Sampling::temperature, Sampling::top_p, Sampling::repetition_penalty: fn(Sampling, f32) -> Sampling;
        Sampling::seed: fn(Sampling, u64) -> Sampling;
        Scores::as_slice: fn(&Scores) -> &[f32];
        Scores::truncated: fn(&Scores) -> &[usize];
        Session::stream:
            fn(&mut Session<Native>, Prompt<'g>, &Sampling, fn(&str) -> ControlFlow<()>) -> Result<Completion>;
    }
}
