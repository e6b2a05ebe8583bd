//! A text encoder learns labels: its body through an adapter, and its head in full.

use std::collections::BTreeSet;

use super::example::{Content, Example};
use super::objective::{Objective, Published, adapted, scores};
use super::rows::Row;
use crate::error::{bail, ensure, error, listed};
use crate::lora::{Adapter, Lora};
use crate::pretrained::adapting::OUTPUT_LAYERS;
use crate::pretrained::architectures::{Architecture, Encoder, Head, Labeller, PRETRAINING_HEADS};
use crate::pretrained::checkpoint::Checkpoint;
use crate::pretrained::labels::Legend;
use crate::pretrained::sentence::{Reader, Settings};
use crate::{Builder, Diagram, Error, Port, Result, Tensor, Weights};

/// The standard deviation of a new head's weights, as in Transformers.
const SPREAD: f64 = 0.02;

pub(super) struct Labels {
    pub names: Vec<String>,
    /// Whether they are the model's, whose last layer then stays.
    are_own: bool,
}

pub(super) fn unlabelled() -> Error {
    error!(Input, "this example has no label, but the first has one")
}

/// The model's own labels if it has all that occur, and else those that occur, in order.
pub(super) fn labels<'a>(
    checkpoint: &Checkpoint,
    encoder: &Encoder,
    occurring: impl Iterator<Item = &'a str>,
) -> Result<Labels> {
    let occurring: BTreeSet<&str> = occurring.collect();
    if let Head::Sequence(count @ 2..) = encoder.head {
        let own = Legend::read(&checkpoint.config, count)?.names;
        if occurring.iter().all(|label| own.iter().any(|known| known == label)) {
            return Ok(Labels { names: own, are_own: true });
        }
    }
    let mut labels: Vec<String> = occurring.into_iter().map(String::from).collect();
    ensure!(
        labels.len() > 1,
        Input,
        "a classifier needs two labels or more, but the examples have only {}",
        listed(&labels)
    );
    labels.sort_by_key(|label| label.parse::<i64>().ok());
    Ok(Labels { names: labels, are_own: false })
}

/// For an encoder that has been given a head of that many labels.
pub(super) fn objective(
    checkpoint: &Checkpoint,
    Labels { names: labels, are_own }: Labels,
    lora: &Lora,
    max_tokens: usize,
    seed: u64,
) -> Result<Objective> {
    let Architecture::Encoder(encoder) = &checkpoint.architecture else {
        return Err(checkpoint.cannot("learn labels"));
    };
    let mut reader = Reader::load(checkpoint, &Settings::of_cross_encoder(checkpoint)?, encoder.max_tokens())?;
    reader.max_tokens = reader.max_tokens.min(max_tokens);
    let (mut weights, given) = checkpoint.weights()?;
    let plain = loss(encoder, &weights)?;
    let published = Published::new(&weights, encoder.prefix(), |weights| encoder.logits(weights))?;
    let adapter = match given {
        Some(_) if !are_own => bail!(Input, "the examples have labels that the adapter has not"),
        Some(adapter) => adapter.with_stated_dropout(),
        None => new_adapter(&plain, head(&plain, &weights, &published, are_own, seed)?, &published, lora)?,
    };
    for (name, stored) in adapter.whole.stored() {
        weights.insert_stored(name.clone(), stored.clone());
    }
    PRETRAINING_HEADS.iter().for_each(|prefix| checkpoint.spare(prefix));
    checkpoint.check(&plain, &weights)?;
    let (diagram, weights) = adapted(checkpoint, &plain, weights, &adapter)?;

    let known = labels.clone();
    let max_tokens = reader.max_tokens;
    let rows_of = Box::new(move |example: &Example| {
        let Content::Labelled { text, label } = &example.content else { return Err(unlabelled()) };
        let index = known.iter().position(|own| own == label).ok_or_else(|| {
            error!(Input, "the label `{label}` is not among those that are trained: {}", listed(&known))
        })?;
        let tokens = reader.tokens(&reader.prompt, text, None)?;
        Ok(vec![Row { ids: tokens.ids, answers: vec![(0, index as u32)], is_cut: tokens.truncated }])
    });
    Ok(Objective { diagram, weights, adapter, published, labels, rows_of, max_tokens })
}

fn loss(encoder: &Encoder, weights: &Weights) -> Result<Diagram> {
    let g = Builder::new();
    let logits = encoder.logits(weights)?;
    let inputs = g.inputs_of(&logits);
    g.finish(scores(g.splice(&logits, &inputs)?[0], g.input("labels", "i64[batch]")))
}

/// The tensors that are trained in full: those outside the body, and a pooler that the checkpoint lacks.
fn head(plain: &Diagram, weights: &Weights, published: &Published, keeps_last: bool, seed: u64) -> Result<Weights> {
    let params = plain.params();
    let has_layer = |layer: &&str| params.iter().any(|param| layer_of(param.name()) == *layer);
    let last = OUTPUT_LAYERS.into_iter().find(has_layer).filter(|_| !keeps_last);
    let mut head = Weights::new();
    let mut rng = fastrand::Rng::with_seed(seed);
    for param in &params {
        let name = param.name();
        let is_new = !weights.contains(name) || Some(layer_of(name)) == last;
        if !published.is_in_body(name) || is_new && name.split('.').any(|part| part == "pooler") {
            head.insert(name, if is_new { first_value(param, &mut rng)? } else { weights.get(name)? });
        }
    }
    Ok(head)
}

fn layer_of(param: &str) -> &str {
    param.rsplit_once('.').map_or("", |(layer, _)| layer)
}

fn first_value(param: &Port, rng: &mut fastrand::Rng) -> Result<Tensor> {
    let shape = param.ty().sizes().unwrap_or_default();
    let value = |_| match shape.len() {
        2 => (SPREAD * 3f64.sqrt() * (2.0 * rng.f64() - 1.0)) as f32,
        // A norm's scale, or a bias.
        _ => f32::from(param.name().ends_with(".weight")),
    };
    let values = (0..shape.iter().product::<usize>()).map(value).collect();
    Tensor::new(shape, values)
}

fn new_adapter(plain: &Diagram, head: Weights, published: &Published, lora: &Lora) -> Result<Adapter> {
    // By their full names alone, since a body's layers may end in the same words.
    let layers: BTreeSet<&str> = head.names().map(layer_of).collect();
    let mut adapter = lora.adapter_sparing(plain, &|layer| layers.contains(layer))?;
    // PEFT saves `classifier` whole by itself, and cannot wrap a part of it as well.
    let module = |layer: &&str| match published.is_in_body(layer) {
        true => published.name(layer),
        false => layer.split('.').next().unwrap_or(layer).to_owned(),
    };
    let modules: BTreeSet<String> = layers.iter().map(module).collect();
    adapter.set("modules_to_save", Vec::from_iter(modules));
    adapter.set("task_type", "SEQ_CLS");
    adapter.whole = head;
    Ok(adapter)
}
