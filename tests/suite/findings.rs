//! What fuzzing has found, each cut down to its cause.

use marline::ErrorKind::{Limit, Model};
use marline::Native;
use marline::pretrained::{EngineOptions, Generator, Grammar, LanguageModel, Message, Sampling, Tokenizer};
use serde_json::{Value, json};

use crate::pretrained::fixture::Tiny;
use crate::scratch::assert_refused;

/// A tiny model whose `tokenizer.json` has another value at this place.
fn with_tokenizer(pointer: &str, value: Value) -> Tiny {
    let tiny = Tiny::new("llama");
    let mut file: Value = serde_json::from_slice(&std::fs::read(tiny.folder.path("tokenizer.json")).unwrap()).unwrap();
    *file.pointer_mut(pointer).unwrap() = value;
    tiny.write("tokenizer.json", file);
    tiny
}

#[test]
fn a_flaw_that_the_tokenizers_crate_panics_on_is_an_error() {
    let tiny = with_tokenizer("/post_processor/single/0/SpecialToken/id", json!("absent"));
    assert_eq!(Tokenizer::load(tiny.path()).unwrap().encode("a").unwrap_err().kind(), Model);

    let tiny = with_tokenizer("/normalizer", json!({"type": "Precompiled", "precompiled_charsmap": "?"}));
    assert_refused(Tokenizer::load(tiny.path()), &["tokenizer"]);
    assert_refused(Tokenizer::open(tiny.folder.path("tokenizer.json")), &["tokenizer"]);
}

#[test]
fn a_huge_token_id_makes_no_huge_table() {
    let tiny = with_tokenizer("/model/vocab/z", json!(1 << 29));
    let generator = Generator::load(Native::new(), tiny.path()).unwrap();
    let tokenizer = generator.tokenizer();
    assert_eq!(tokenizer.token_bytes(tokenizer.token_id("a").unwrap()), b"a");
    let refusal = generator.start("a", &Sampling::new().grammar(Grammar::regex("a"))).unwrap_err();
    assert_eq!(refusal.kind(), Limit);
}

#[test]
fn a_chat_template_cannot_run_away() {
    let tiny = Tiny::new("llama");
    let encode = |template: &str| {
        let model = LanguageModel::from(tiny.path()).chat_template(template);
        Generator::with_options(Native::new(), model, EngineOptions::new()).unwrap().encode(&[Message::user("a")])
    };
    let endless =
        "{% for a in range(99999) %}{% for b in range(99999) %}{% set c = 'c' * 9999 %}{% endfor %}{% endfor %}";
    for template in [endless, "{{ 'a' * 9999999 }}", &"a".repeat(300_000)] {
        assert_eq!(encode(template).unwrap_err().kind(), Limit, "{template}");
    }
    let chain = format!("{{{{ 0{} }}}}", "|abs".repeat(60_000));
    assert_eq!(encode(&chain).unwrap(), encode("0").unwrap());
    assert_refused(encode("{{ [[[1] * 999] * 999] | tojson(indent=999) }}"), &["tojson", "more than"]);
}
