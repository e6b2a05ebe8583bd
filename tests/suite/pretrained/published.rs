//! Real checkpoints. The expected figures are Transformers' own, in f32.

use marline::pretrained::{Embedder, Finish, Generator, Message, Model, Reranker, Sampling, Tagger, TextClassifier};
use marline::{Native, Quantization, Tensor};

use super::fixture::assert_close;

const SMOLLM: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[test]
#[ignore = "downloads a model"]
fn minilm_embeds() {
    let embedder = Embedder::load(Native::new(), "sentence-transformers/all-MiniLM-L6-v2").unwrap();
    assert_eq!((embedder.dimensions(), embedder.max_tokens()), (384, 256));
    assert_eq!(embedder.warnings(), [""; 0]);
    let embeddings = embedder.embed(["A rope is made of strands."]).unwrap();
    assert_close(&embeddings.rows().next().unwrap()[..4], &[-0.0765726, 0.00213737, -0.0465564, 0.00632372], 1e-3);
}

#[test]
#[ignore = "downloads a model"]
fn minilm_reranks() {
    let reranker = Reranker::load(Native::new(), "cross-encoder/ms-marco-MiniLM-L6-v2").unwrap();
    assert_eq!(reranker.warnings(), [""; 0]);
    let scores = reranker.score("What is rope made of?", ["A rope is made of strands.", "Hi"]).unwrap();
    assert_close(scores.as_slice(), &[8.70041, -9.24399], 2e-4);
}

#[test]
#[ignore = "downloads a model"]
fn minilm_embeds_from_its_onnx_graph_alone() {
    let embedder = Embedder::load(Native::new(), "Xenova/all-MiniLM-L6-v2").unwrap();
    assert_eq!(embedder.warnings(), [""; 0]);
    let embeddings = embedder.embed(["A rope is made of strands.", "Hi"]).unwrap();
    assert_close(&embeddings.rows().next().unwrap()[..4], &[-0.451642, 0.0126069, -0.2745997, 0.0372988], 1e-4);
}

#[test]
#[ignore = "downloads a model"]
fn distilbert_tells_the_mood() {
    let model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
    let classifier = TextClassifier::load(Native::new(), model).unwrap();
    assert_eq!(classifier.warnings(), [""; 0]);
    let all = classifier.classify(["The rope held, more or less."]).unwrap();
    let best = &all.rows().next().unwrap()[0];
    assert_eq!(best.label, "NEGATIVE");
    assert_close(&[best.score], &[0.958899], 1e-4);
}

#[test]
#[ignore = "downloads a model"]
fn bert_finds_names_far_past_its_limit() {
    let tagger = Tagger::load(Native::new(), "dslim/bert-base-NER").unwrap();
    assert_eq!(tagger.warnings(), [""; 0]);
    let text = "In München, Siemens hired a sailor from New Zealand. ".repeat(50);
    let entities = tagger.tag([text]).unwrap().rows().next().unwrap().to_vec();
    let found = Vec::from_iter(entities.iter().map(|entity| (entity.label.as_str(), entity.text.as_str())));
    assert_eq!(found, [("LOC", "München"), ("ORG", "Siemens"), ("LOC", "New Zealand")].repeat(50));
}

#[test]
#[ignore = "downloads a model"]
fn gpt2_carries_on() {
    let generator = Generator::load(Native::new(), "distilbert/distilgpt2").unwrap();
    assert_eq!(generator.warnings(), [""; 0]);
    let completion = generator.generate("The history of mathematics begins with", &Sampling::new().max_tokens(7));
    assert_eq!(completion.unwrap().text, " the introduction of the first formal proof");
}

#[test]
#[ignore = "downloads a model"]
fn smollm_answers_and_stops() {
    let generator = Generator::load(Native::new(), SMOLLM).unwrap();
    assert_eq!(generator.warnings(), [""; 0]);
    let reply = generator.generate(&[Message::user("What is the capital of France?")], &Sampling::new()).unwrap();
    assert_eq!((reply.text.as_str(), reply.finish), ("The capital of France is Paris.", Finish::EndToken));
}

/// Over windows of 512 tokens, each read from its own start.
fn perplexity(model: &Model, tokens: &[u32]) -> f64 {
    let (diagram, weights) = model.diagram().unwrap();
    let (program, mut surprises) = (diagram.prepare(Native::new(), &weights).unwrap(), Vec::new());
    for window in tokens.chunks(512) {
        let ids = Tensor::new([1, window.len()], window.iter().map(|&id| i64::from(id)).collect()).unwrap();
        let logits = program.run(&[ids]).unwrap().remove(0);
        for (row, &next) in logits.as_slice::<f32>().unwrap().chunks(logits.shape()[2]).zip(&window[1..]) {
            surprises.push(row.iter().map(|&logit| f64::from(logit - row[next as usize]).exp()).sum::<f64>().ln());
        }
    }
    (surprises.iter().sum::<f64>() / surprises.len() as f64).exp()
}

#[test]
#[ignore = "downloads a model"]
fn quantizing_costs_under_one_percent_of_perplexity() {
    let text = concat!(include_str!("../../../LICENSE-APACHE"), include_str!("../../../LICENSE-MIT"));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let tokens = Generator::load(Native::new(), SMOLLM).unwrap().encode(&words).unwrap();
    let exact = perplexity(&Model::new(SMOLLM), &tokens);
    for format in [Quantization::Q8, Quantization::Bf16] {
        let quantized = perplexity(&Model::new(SMOLLM).quantized(format), &tokens);
        println!("perplexity over {} tokens: {exact:.3} as published, {quantized:.3} with {format:?}", tokens.len());
        assert!(quantized != exact && quantized < 1.01 * exact);
    }
}
