//! Each architecture as a diagram whose params have the names in its checkpoints.

mod block;
mod buckets;
mod decoders;
mod encoder_decoders;
mod encoders;
mod imported;
mod rotary;
mod stack;
mod vision;

pub(super) use decoders::{Decoder, text_names, text_settings};
pub(super) use encoder_decoders::{EncoderDecoder, Medium};
pub(super) use encoders::{Encoded, Encoder, Head, Labeller, PRETRAINING_HEADS, Text};
pub(super) use imported::Imported;
pub(super) use vision::{DualEncoder, Vision};

use super::Task;
use super::config::Config;
use crate::nn::{linear, linear_no_bias};
use crate::{Builder, DType, Result, Scope, Shape, Type, Weights, Wire};

/// A model's settings, by what it can do.
pub(super) enum Architecture {
    Decoder(Box<dyn Decoder>),
    Encoder(Encoder),
    Imported(Imported),
    Vision(Vision),
    Dual(Box<dyn DualEncoder>),
    EncoderDecoder(Box<dyn EncoderDecoder>),
}

const ONNX_ROUTE: &str = "to run another architecture, export it to ONNX (`optimum-cli export onnx --model MODEL FOLDER`) and use `marline run FILE.onnx`";

type Reader = fn(&Config) -> Result<Architecture>;

impl Architecture {
    pub(super) fn read(config: &Config) -> Result<Architecture> {
        let known = [decoders::DECODERS, encoders::ENCODERS, encoder_decoders::ARCHITECTURES, vision::VISION].concat();
        let read = config.choice("model_type", "", &known).map_err(|refusal| refusal.note(ONNX_ROUTE))?;
        if config.raw("quantization_config").is_some_and(|quantization| quantization["quant_method"] != "mxfp4") {
            return Err(config.unsupported("quantization_config", "weights in f32, f16, bf16 or MXFP4"));
        }
        config.only("transformers_weights", "model.safetensors")?;
        config.only("pruned_heads", serde_json::json!({}))?;
        config.only("add_cross_attention", false)?;
        let architecture = read(config)?;
        config.only("is_encoder_decoder", matches!(architecture, Architecture::EncoderDecoder(_)))?;
        Ok(architecture)
    }

    pub(super) fn task(&self) -> Task {
        match self {
            Architecture::Decoder(decoder) if decoder.is_two_way() => Task::EmbedText,
            Architecture::Decoder(_) => Task::Generate,
            Architecture::EncoderDecoder(model) => model.task(),
            Architecture::Encoder(Encoder { head, .. }) | Architecture::Imported(Imported { head, .. }) => head.task(),
            Architecture::Vision(vision) => vision.task(),
            Architecture::Dual(_) => Task::EmbedTextAndImage,
        }
    }

    /// The network, if it is of a kind that may end in logits for a text or for its tokens.
    pub(super) fn labeller(&self) -> Option<&dyn Labeller> {
        match self {
            Architecture::Encoder(encoder) => Some(encoder),
            Architecture::Imported(graph) => Some(graph),
            Architecture::EncoderDecoder(model) => model.labeller(),
            _ => None,
        }
    }

    /// Whether checkpoints often hold this tensor though the model has no need of it.
    pub(super) fn is_spare(&self, name: &str) -> bool {
        let endings: &[&str] = match self {
            // A head goes unread only if it equals the embeddings. The rest are masks and angles, computed here.
            Architecture::Decoder(_) => &["lm_head.weight", ".attn.bias", ".attn.masked_bias", ".inv_freq"],
            Architecture::Encoder(_) => encoders::SPARE,
            Architecture::Vision(_) | Architecture::Dual(_) => vision::SPARE,
            Architecture::Imported(_) => return true,
            Architecture::EncoderDecoder(_) => encoder_decoders::SPARE,
        };
        endings.iter().any(|ending| name.ends_with(ending))
    }
}

pub(super) type Activation = for<'g> fn(Wire<'g>) -> Wire<'g>;

fn activation(config: &Config, key: &str, default: &str) -> Result<Activation> {
    let table: [(&str, Activation); 10] = [
        ("gelu", |x| x.gelu()),
        ("gelu_new", |x| x.gelu_tanh()),
        ("gelu_fast", |x| x.gelu_tanh()),
        ("gelu_pytorch_tanh", |x| x.gelu_tanh()),
        ("quick_gelu", |x| x * (x * 1.702).sigmoid()),
        ("relu", |x| x.relu()),
        ("relu2", |x| x.relu() * x.relu()),
        ("silu", |x| x.silu()),
        ("swish", |x| x.silu()),
        ("tanh", |x| x.tanh()),
    ];
    config.choice(key, default, &table)
}

/// Refuses a checkpoint saved with a head that is not the `wanted` one, whose answers would be plausible and wrong.
fn require_head(config: &Config, wanted: &str) -> Result<()> {
    // Only BERT can be either; the others are saved with the flag and do not read it.
    config.ignore(&["is_decoder"]);
    let classes = config.list::<String>("architectures")?;
    if classes.iter().any(|class| class.contains("For") && !class.ends_with(wanted)) {
        return Err(config.unsupported("architectures", &format!("models whose class ends in {wanted}")));
    }
    Ok(())
}

/// Transformers leaves out the names of the labels when there are two.
fn label_count(config: &Config) -> Result<usize> {
    let named = config.raw("id2label").and_then(|labels| labels.as_object()).map(|labels| labels.len());
    named.map_or_else(|| config.size_or("num_labels", 2), Ok)
}

/// A model's body is saved under a prefix if it has a head, and under none if it has not.
fn body<'g>(g: &'g Builder, weights: &Weights, prefix: &str) -> Scope<'g> {
    let has_prefix = weights.names().any(|name| name.split('.').next() == Some(prefix));
    g.scope(if has_prefix { prefix } else { "" })
}

/// Names a wire after the module of Transformers that gives it.
fn output_of<'g>(module: Scope<'g>, wire: Wire<'g>) -> Wire<'g> {
    wire.named(&module.name())
}

pub(super) fn project<'g>(p: Scope<'g>, x: Wire<'g>, outputs: usize, has_bias: bool) -> Wire<'g> {
    if has_bias { linear(p, x, outputs) } else { linear_no_bias(p, x, outputs) }
}

/// A projection whose result is [named](output_of).
fn dense<'g>(p: Scope<'g>, x: Wire<'g>, outputs: usize, has_bias: bool) -> Wire<'g> {
    output_of(p, project(p, x, outputs, has_bias))
}

fn floats(shape: impl Into<Shape>) -> Type {
    Type::new(DType::F32, shape)
}
