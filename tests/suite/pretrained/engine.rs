//! The decoding engine: a text has the same bits whatever else it does.

use marline::nn::{embedding, linear, merge_heads, split_heads};
use marline::pretrained::*;
use marline::{Builder, DType, Native, Ndarray, Quantization, Tensor, Weights};
use serde_json::json;

use super::fixture::{Tiny, assert_close, noise};
use crate::scratch::assert_refused;

fn load(tiny: &Tiny, options: EngineOptions) -> Generator<Native> {
    Generator::with_options(Native::new(), tiny.path(), options).unwrap()
}

fn sampled(count: usize, seed: usize) -> Sampling {
    Sampling::new().max_tokens(count).ignore_eos(true).temperature([0.0, 1.0][seed % 2]).seed(seed as u64).logprobs(2)
}

/// Prompts that share starts of many lengths.
fn prompts() -> Vec<Vec<u32>> {
    let shared: Vec<u32> = noise("shared").take(560).map(u32::from).collect();
    let prompt = |(index, &length): (usize, &usize)| {
        shared[..length]
            .iter()
            .copied()
            .chain(noise(&format!("own {index}")).take(index % 3 * 9).map(u32::from))
            .collect()
    };
    [1, 40, 33, 300, 16, 40, 560, 257, 5, 299].iter().enumerate().map(prompt).collect()
}

fn alone(load: impl Fn() -> Generator<Native>) -> Vec<Completion> {
    let answer =
        |(index, prompt): (usize, &Vec<u32>)| load().generate(Prompt::Tokens(prompt), &sampled(40, index)).unwrap();
    prompts().iter().enumerate().map(answer).collect()
}

#[track_caller]
fn assert_together_as_alone(generator: &Generator<Native>, alone: &[Completion]) -> Vec<Completion> {
    let start =
        |(index, prompt): (usize, &Vec<u32>)| generator.start(Prompt::Tokens(prompt), &sampled(40, index)).unwrap();
    let started: Vec<Generation> = prompts().iter().enumerate().map(start).collect();
    let together: Vec<Completion> = started.into_iter().map(|generation| generation.finish().unwrap()).collect();
    for (index, (together, alone)) in together.iter().zip(alone).enumerate() {
        assert!(together.logprobs.len() == 40 && together.logprobs == alone.logprobs, "text {index} changed");
    }
    together
}

#[test]
fn a_text_has_the_same_bits_alone_in_company_and_from_the_cache() {
    // Where a layer slides, texts that find its pages gone start branches of their own. The longest prompt follows the
    // latest of those, and so resumes where a shorter one stopped.
    for (name, cached) in [("llama3", 559), ("mistral", 299), ("qwen2", 299)] {
        let tiny = Tiny::new(name);
        let alone = alone(|| load(&tiny, EngineOptions::new()));
        let generator = Generator::with_options(Native::with_threads(3), tiny.path(), EngineOptions::new()).unwrap();
        assert_together_as_alone(&generator, &alone);
        let again = assert_together_as_alone(&generator, &alone);
        assert_eq!(again[6].cached_tokens, cached, "{name}");

        // Two at a time, and then with room for little more than the longest.
        assert_together_as_alone(&load(&tiny, EngineOptions::new().max_batch(2)), &alone);
        let cramped = load(&tiny, EngineOptions::new().cache_bytes(170_000));
        assert_together_as_alone(&cramped, &alone);
        assert!(cramped.activity().cache_bytes <= 170_000 && cramped.activity().running == 0);
    }
}

#[test]
fn texts_that_outgrow_the_cache_together_take_turns() {
    let tiny = Tiny::new("llama3");
    let answers = |generator: Generator<Native>| {
        let started = ["a", "b", "c"].map(|prompt| generator.start(prompt, &sampled(200, 1)).unwrap());
        started.map(|generation| generation.finish().unwrap().logprobs)
    };
    assert!(
        answers(load(&tiny, EngineOptions::new().cache_bytes(80_000))) == answers(load(&tiny, EngineOptions::new()))
    );
}

#[test]
fn a_token_has_the_same_bits_read_in_a_prompt_or_written() {
    let tiny = Tiny::new("qwen2");
    let model = || Model::new(tiny.path()).quantized(Quantization::Q8);
    let written = Generator::load(Native::new(), model()).unwrap().generate("a", &sampled(300, 0)).unwrap();
    let prompt = [&written.prompt_tokens[..], &written.tokens[..290]].concat();
    let read = Generator::load(Native::new(), model()).unwrap().generate(Prompt::Tokens(&prompt), &sampled(10, 0));
    assert!(read.unwrap().logprobs == written.logprobs[290..]);
}

#[test]
fn threads_that_share_a_generator_get_what_they_would_alone() {
    let tiny = Tiny::new("qwen2");
    let (alone, generator) = (alone(|| load(&tiny, EngineOptions::new())), load(&tiny, EngineOptions::new()));
    std::thread::scope(|threads| {
        for (index, (prompt, alone)) in prompts().into_iter().zip(&alone).enumerate() {
            let generator = &generator;
            threads.spawn(move || {
                drop(generator.start("left at once", &sampled(500, 0)).unwrap().next());
                assert!(
                    generator.generate(Prompt::Tokens(&prompt), &sampled(40, index)).unwrap().logprobs
                        == alone.logprobs
                );
            });
        }
    });
    assert_eq!((generator.activity().running, generator.activity().waiting), (0, 0));
}

#[test]
fn guesses_change_nothing_but_the_number_of_steps() {
    for name in ["llama3", "qwen2"] {
        let (tiny, other) = (Tiny::new(name), Tiny::new("mistral"));
        let alone = alone(|| load(&tiny, EngineOptions::new()));
        let guessing = || EngineOptions::new().max_batch(3);
        let guessed = |options| {
            assert_together_as_alone(&load(&tiny, options), &alone)
                .iter()
                .map(|each| each.guessed_tokens)
                .sum::<usize>()
        };
        assert!(guessed(guessing().draft(tiny.path())) > 100, "a model guesses its own greedy tokens");
        guessed(guessing().draft(other.path()).prompt_lookup(true).cache_bytes(340_000));
    }
    let generator = load(&Tiny::new("llama3"), EngineOptions::new().prompt_lookup(true));
    let repeating = sampled(30, 0).logits_processor(|tokens, logits| logits[tokens[tokens.len() - 3] as usize] += 99.0);
    let completion = generator.generate("abcabc", &repeating).unwrap();
    assert!(completion.text == "abc".repeat(10) && completion.guessed_tokens > 20, "{completion:?}");
}

#[test]
fn a_window_lets_go_of_old_pages() {
    let bytes_after = |name| {
        let generator = load(&Tiny::new(name), EngineOptions::new());
        generator.generate("a", &sampled(600, 0)).unwrap();
        generator.activity().cache_bytes
    };
    assert_eq!([bytes_after("mistral"), bytes_after("llama3")], [8 * 4096, 40 * 4096]);
}

#[test]
fn a_small_cache_shortens_the_context_and_says_so() {
    let tiny = Tiny::new("llama3");
    let generator = load(&tiny, EngineOptions::new().cache_bytes(5 * 4096));
    assert!(generator.context_length() == 64 && generator.warnings()[0].contains("64 of the model's 640"));
    assert_eq!(generator.generate("a", &sampled(99, 0)).unwrap().finish, Finish::ContextFull);
    assert_eq!(load(&tiny, EngineOptions::new().cache_bytes(5 * 4096).cache_dtype(DType::F16)).context_length(), 144);
    assert_refused(
        Generator::with_options(Native::new(), tiny.path(), EngineOptions::new().cache_bytes(99)),
        &["99", "8192"],
    );
}

#[test]
fn one_text_that_fails_or_is_cancelled_spoils_no_other() {
    let generator = load(&Tiny::new("llama3"), EngineOptions::new());
    let wanted = generator.generate("a", &sampled(20, 0)).unwrap().logprobs;
    assert_refused(generator.start(Prompt::Tokens(&[1, 259]), &sampled(1, 0)), &["259"]);
    let mut panicking =
        generator.start("b", &sampled(20, 0).logits_processor(|tokens, _| assert!(tokens.len() < 5))).unwrap();
    let cancelled = generator.start("c", &sampled(20, 0)).unwrap();
    cancelled.canceller().cancel();
    assert!(generator.generate("a", &sampled(20, 0)).unwrap().logprobs == wanted);
    assert_refused(panicking.by_ref().last().unwrap(), &["panicked"]);
    assert_refused(panicking.finish(), &["panicked"]);
    assert_eq!(cancelled.finish().unwrap().finish, Finish::Cancelled);
}

#[test]
fn guidance_works_among_other_texts() {
    let tiny = Tiny::new("llama3");
    tiny.write("generation_config.json", json!({"guidance_scale": 2.0}));
    assert_together_as_alone(
        &load(&tiny, EngineOptions::new().cache_bytes(340_000)),
        &alone(|| load(&tiny, EngineOptions::new())),
    );
}

fn own_model() -> LanguageModel {
    LanguageModel::new(64, |ids, state| {
        let p = ids.builder().root();
        let layer = state.layer("block", |g, state| {
            let x = g.input("x", "f32[batch, length, 12]");
            let [q, k, v] = linear(g.scope("qkv"), x, 36).split_n(-1).map(|part| split_heads(part, 2));
            let near = state.attend(q, k, v, CausalAttention::default().window(3).scale(0.5));
            x + merge_heads(state.attend(near, k, v, CausalAttention::default()))
        })?;
        let x = embedding(p.at("words"), ids, 259, 12) + state.at_positions(p.param("places", (64, 12)), ids);
        let x = (0..2).fold(x, |x, index| state.call(p.at(index), &layer, &[x]));
        Ok(linear(p.at("head"), state.wanted(x), 259))
    })
}

fn random_weights(diagram: &marline::Diagram) -> Weights {
    let tensor = |param: &marline::Port| {
        let shape: Vec<usize> = param.ty().shape().iter().map(|size| size.constant().unwrap() as usize).collect();
        let values = noise(param.name()).take(shape.iter().product()).map(|byte| f32::from(byte) / 256.0 - 0.5);
        (param.name().to_owned(), Tensor::new(shape, values.collect()).unwrap())
    };
    diagram.params().iter().map(tensor).collect()
}

#[test]
fn a_model_of_ones_own_generates_what_its_diagram_gives() {
    let (tiny, diagram) = (Tiny::new("llama"), own_model().diagram().unwrap());
    let (weights, tokenizer) = (random_weights(&diagram), Tokenizer::open(tiny.path().join("tokenizer.json")).unwrap());
    assert_refused(Generator::with_options(Native::new(), own_model(), EngineOptions::new()), &["tokenizer"]);
    let model = || own_model().weights(weights.clone()).tokenizer(tokenizer.clone());
    let native = Generator::with_options(Native::new(), model(), EngineOptions::new())
        .unwrap()
        .generate("rope", &sampled(30, 0));
    let plain = Generator::with_options(Ndarray::new(), model(), EngineOptions::new())
        .unwrap()
        .generate("rope", &sampled(30, 0));
    for completion in [native.unwrap(), plain.unwrap()] {
        let ids: Vec<i64> = completion.prompt_tokens.iter().chain(&completion.tokens).map(|&id| id.into()).collect();
        let program = diagram.prepare(Ndarray::new(), &weights).unwrap();
        let logits = program.run(&[Tensor::new([1, 35], ids).unwrap()]).unwrap().remove(0);
        let rows = logits.as_slice::<f32>().unwrap().chunks(259).skip(4).zip(&completion.tokens);
        let logprob =
            |(row, &token): (&[f32], &u32)| row[token as usize] - row.iter().map(|x| x.exp()).sum::<f32>().ln();
        let found: Vec<f32> = completion.logprobs.iter().map(|each| each.logprob).collect();
        assert_close(&found, &rows.map(logprob).collect::<Vec<_>>(), 1e-4);
    }
}

#[test]
fn an_encoder_of_ones_own_embeds() {
    let tokenizer = Tokenizer::load(Tiny::new("llama").path()).unwrap();
    let g = Builder::new();
    let (mask, ids) = (g.input("attention_mask", "i64[batch, length]"), g.input("input_ids", "i64[batch, length]"));
    let diagram = g.finish([("sum", (ids * mask).sum(marline::keepdims(1)).cast(DType::F32))]).unwrap();
    let embedder =
        Embedder::from_program(diagram.prepare(Native::new(), &Weights::new()).unwrap(), tokenizer.clone(), 4).unwrap();
    let embeddings = embedder.embed(["\"", "\"#$%&"]).unwrap();
    assert_eq!(embeddings.tensor().as_slice::<f32>().unwrap(), [257.0, 262.0]);
    assert_eq!((embeddings.token_counts(), embeddings.truncated()), (&[2, 4][..], &[1][..]));
    assert_eq!([tokenizer.token_bytes(1), tokenizer.token_bytes(256)], [&b"\""[..], b"<s>"]);
}
