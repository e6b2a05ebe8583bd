//! Trains a small GPT on letters, with dropout, and has it write. One description serves both.

use std::ops::ControlFlow;

use marline::nn::{cross_entropy, embedding, layer_norm, linear, merge_heads, split_heads};
use marline::pretrained::{CausalAttention, EngineOptions, Generator, LanguageModel, Sampling, Tokenizer};
use marline::serde_json::{Map, json};
use marline::train::{Decay, Group, Trainer};
use marline::{Builder, Diagram, Initial, Native, Result, Tensor, Weights};

const TEXT: &str = "A rope is made of strands, and each strand of yarns that are twisted the other way. Sailors wrap its \
                    ends in a thin tarred cord, called marline, so that they do not fray in the wind and the rain. ";
const LETTERS: usize = 128;
const CONTEXT: usize = 64;
const WIDTH: usize = 64;
const BATCH: usize = 8;
const DROPOUT: f64 = 0.1;

fn gpt() -> LanguageModel {
    LanguageModel::new(CONTEXT, |ids, state| {
        let block = state.layer("block", |g, state| {
            let p = g.root().initializing(Initial::normal(0.05));
            let x = g.input("x", format!("f32[batch, length, {WIDTH}]").as_str());
            let qkv = linear(p.at("qkv"), layer_norm(p.at("norm1"), x, 1e-5), 3 * WIDTH);
            let [q, k, v] = qkv.split_n(-1).map(|part| split_heads(part, 4));
            let seen = merge_heads(state.attend(q, k, v, CausalAttention::default().dropout(DROPOUT)));
            let x = x + linear(p.at("out"), seen, WIDTH).dropout(DROPOUT);
            let hidden = linear(p.at("up"), layer_norm(p.at("norm2"), x, 1e-5), 4 * WIDTH).gelu();
            x + linear(p.at("down"), hidden, WIDTH).dropout(DROPOUT)
        })?;
        let p = ids.builder().root().initializing(Initial::normal(0.05));
        let places = state.at_positions(p.param("places", (CONTEXT, WIDTH)), ids);
        let mut x = (embedding(p.at("letters"), ids, LETTERS, WIDTH) + places).dropout(DROPOUT);
        for index in 0..2 {
            x = state.call(p.at("blocks").at(index), &block, &[x]);
        }
        Ok(linear(p.at("head"), layer_norm(p.at("norm"), state.wanted(x), 1e-5), LETTERS))
    })
}

/// `(model ⊗ next letters) ; cross-entropy`
fn with_loss(model: Diagram) -> Result<Diagram> {
    let (pass, score) = (Builder::new(), Builder::new());
    let next = pass.finish([("next", pass.input("next", "i64[batch, length]"))])?;
    let logits = score.input("logits", model.outputs()[0].ty().clone());
    let loss = score.finish([("loss", cross_entropy(logits, score.input("next", "i64[batch, length]")))])?;
    model.tensor(&next)?.then(&loss)
}

/// Windows onto the text, and the same windows one letter on.
fn batch(step: usize) -> Result<Vec<Tensor>> {
    let windows = |shift: usize| {
        let window =
            |row: usize| TEXT.bytes().cycle().skip((step * BATCH + row) * 37 % TEXT.len() + shift).take(CONTEXT);
        Tensor::new([BATCH, CONTEXT], Vec::from_iter((0..BATCH).flat_map(window).map(i64::from)))
    };
    Ok(vec![windows(0)?, windows(1)?])
}

/// A token for each ASCII character.
fn tokenizer() -> Result<Tokenizer> {
    let vocabulary: Map<_, _> = (0..LETTERS as u8).map(|code| (char::from(code).to_string(), code.into())).collect();
    let file = json!({"model": {"type": "BPE", "vocab": vocabulary, "merges": []}, "decoder": {"type": "Fuse"}});
    Tokenizer::from_json(&file.to_string())
}

fn main() -> Result<()> {
    let trainer = Trainer::new(&with_loss(gpt().diagram()?)?, "loss").learning_rate(0.01).clip_norm(1.0);
    let trainer = trainer.steps(200).warmup(20).decay(Decay::Cosine).group(Group::new("*.bias").weight_decay(0.0));
    let weights = trainer.fit_batches(Native::new(), (0..).map(batch), &Weights::new(), |progress| {
        if progress.step % 25 == 0 {
            println!("step {:>3}  loss {:.3}", progress.step, progress.step_loss);
        }
        ControlFlow::Continue(())
    })?;

    let generator =
        Generator::with_options(Native::new(), gpt().weights(weights).tokenizer(tokenizer()?), EngineOptions::new())?;
    let prompt = "Sailors wrap";
    println!("{prompt}{}", generator.generate(prompt, &Sampling::new().temperature(0.5).seed(0).max_tokens(50))?.text);
    Ok(())
}
