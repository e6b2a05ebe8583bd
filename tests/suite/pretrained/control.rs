//! Stop strings, grammars and tools, on a model that writes at random or as a step on its logits tells it.

use marline::Native;
use marline::pretrained::*;
use serde_json::{Value, json};

use super::fixture::Tiny;
use crate::scratch::{assert_mentions, assert_refused};

pub const PLAIN: &str =
    "{% for message in messages %}<turn>{{ message.role }}: {{ message.content }}\n{% endfor %}<turn>";

fn with_template(template: &str) -> Generator<Native> {
    let tiny = Tiny::new("llama3");
    tiny.set(json!({"max_position_embeddings": 2000}));
    Generator::with_options(
        Native::new(),
        LanguageModel::from(tiny.path()).chat_template(template),
        EngineOptions::new(),
    )
    .unwrap()
}

/// Makes the model want to write this text after the prompt, and then to end.
fn wanting(generator: &Generator<Native>, prompt: Prompt, text: &str) -> Sampling {
    let (start, wanted) = (generator.encode(prompt).unwrap().len(), generator.tokenizer().encode(text).unwrap());
    let step = move |tokens: &[u32], logits: &mut [f32]| {
        logits[*wanted.get(1 + tokens.len() - start).unwrap_or(&257) as usize] += 99.0
    };
    Sampling::new().max_tokens(300).logits_processor(step)
}

#[test]
fn a_stop_string_is_never_given_out_and_a_false_start_is() {
    let generator = with_template(PLAIN);
    let sampling = wanting(&generator, Prompt::Text("x"), "né ab abc abcd end");
    for (stops, text, finish) in [
        (&["abcd", "never"][..], "né ab abc ", Finish::StopString),
        (&["c a", "é a"], "n", Finish::StopString),
        (&["endless"], "né ab abc abcd end", Finish::EndToken),
    ] {
        let sampling = stops.iter().fold(sampling.clone(), |sampling, stop| sampling.stop(*stop));
        let mut generation = generator.start("x", &sampling).unwrap();
        assert_eq!(generation.by_ref().map(|piece| piece.unwrap().text).collect::<String>(), text);
        assert_eq!(generation.finish().map(|whole| (whole.text, whole.finish)).unwrap(), (text.into(), finish));
    }
}

fn trip() -> Value {
    let properties = json!({"by": {"$ref": "#/$defs/way"}, "hour": {"type": "integer", "minimum": 0, "maximum": 23}});
    json!({"$defs": {"way": {"enum": ["ferry", "tråin"]}}, "type": "object", "properties": properties,
           "required": ["by", "hour"], "additionalProperties": false})
}

#[track_caller]
fn assert_is_trip(text: &str) {
    let trip: Value = serde_json::from_str(text).unwrap();
    assert!(
        ["ferry", "tråin"].contains(&trip["by"].as_str().unwrap()) && trip["hour"].as_u64().unwrap() < 24,
        "{text}"
    );
}

#[test]
fn random_text_keeps_to_its_grammar() {
    let generator = with_template(PLAIN);
    for seed in 0..6 {
        let write = |grammar| generator.generate("x", &Sampling::new().seed(seed).top_k(0).grammar(grammar));
        assert_is_trip(&write(Grammar::json_schema(trip())).unwrap().text);
        let date = write(Grammar::regex(r"[0-9]{2}/[0-9]{2}")).unwrap();
        assert!(
            date.text.len() == 5
                && date.text.split('/').all(|part| part.parse::<u8>().is_ok())
                && date.finish == Finish::EndToken
        );
        let nested = write(Grammar::lark(r#"start: "(" start ")" | "x""#)).unwrap().text;
        assert_eq!(nested, format!("{}x{}", "(".repeat(nested.len() / 2), ")".repeat(nested.len() / 2)));
    }
}

#[test]
fn a_grammar_that_cannot_be_followed_is_refused_at_the_start() {
    let generator = with_template(PLAIN);
    let start = |grammar| generator.start("x", &Sampling::new().grammar(grammar));
    assert_refused(start(Grammar::json_schema(json!({"type": "array", "uniqueItems": true}))), &["uniqueItems"]);
    assert_refused(start(Grammar::lark("start: absent")), &["absent"]);
    assert_refused(start(Grammar::regex("a".repeat(300_000))), &["limit"]);
    assert!(start(Grammar::json_schema(json!({"$ref": "file:///etc/hostname"}))).is_err());
    let links = (0..5000).map(|index| (index.to_string(), json!({"$ref": format!("#/$defs/{}", index + 1)})));
    let links: serde_json::Map<_, _> = links.chain([("5000".into(), json!({"const": 7}))]).collect();
    let chained = start(Grammar::json_schema(json!({"$defs": links, "$ref": "#/$defs/0"})));
    assert!(chained.and_then(Generation::finish).map_or(true, |completion| completion.text == "7"));
}

const TAGGED: &str = "{{ tools | tojson }}{% for message in messages %}<turn>{{ message.content }}\
    {% for call in message.tool_calls or [] %}<tool_call>{{ call.function.arguments | tojson }}{% endfor %}\
    {{ message.tool_call_id }}{% endfor %}{# </think> #}";
const LISTED: &str = "{{ tools | length }}{# [TOOL_CALLS] #}";
const BARE: &str = "{{ tools | length }}{# ipython \"parameters\" #}";

fn tools() -> Tools {
    Tools::new([
        Tool::new("book", "Books a <turn> trip", trip()),
        Tool::new("quit", "", json!({"additionalProperties": false})),
    ])
}

#[test]
fn a_required_call_is_whole_in_every_dialect() {
    let messages = [Message::user("Go")];
    for template in [PLAIN, TAGGED, LISTED, BARE] {
        let (generator, tools) = (with_template(template), tools().choice(ToolChoice::Named("book".into())));
        let completion =
            generator.generate(Prompt::ChatWithTools(&messages, &tools), &Sampling::new().seed(1)).unwrap();
        let [call] = &completion.tool_calls[..] else { panic!("{completion:?}") };
        assert!(call.name() == "book" && completion.content.is_empty(), "{completion:?}");
        assert_is_trip(call.arguments());
    }
    let twins = Tools::new([0, 1].map(|_| Tool::new("book", "", trip())));
    assert_refused(with_template(PLAIN).encode(Prompt::ChatWithTools(&messages, &twins)), &["two tools", "`book`"]);
    let absent = tools().choice(ToolChoice::Named("fly".into()));
    assert_refused(
        with_template(PLAIN).start(Prompt::ChatWithTools(&messages, &absent), &Sampling::new()),
        &["not among"],
    );
}

#[test]
fn a_model_that_may_choose_answers_freely_and_calls_strictly() {
    let (messages, tools) = ([Message::user("Go")], tools());
    let prompt = Prompt::ChatWithTools(&messages, &tools);
    let quit = "<tool_call>\n{\"name\": \"quit\", \"arguments\": {}}\n</tool_call>";
    for (template, text, parts, calls) in [
        (TAGGED, "<think>Hm.</think>\nNo <tools> {here}".to_owned(), ["Hm.", "No <tools> {here}"], 0),
        (TAGGED, format!("<think>Hm.</think>Bye. {quit}\n{quit}"), ["Hm.", "Bye. "], 2),
        (PLAIN, format!("<think>{quit}"), ["", "<think>"], 1),
        (LISTED, r#"[TOOL_CALLS][{"name": "quit", "arguments": {}}]"#.into(), ["", ""], 1),
        (BARE, r#"{"name": "quit", "parameters": {}}"#.into(), ["", ""], 1),
        (BARE, "Hello {there}".into(), ["", "Hello {there}"], 0),
    ] {
        let generator = with_template(template);
        let completion = generator.generate(prompt, &wanting(&generator, prompt, &text)).unwrap();
        assert_eq!((&completion.text, [&*completion.reasoning, &completion.content]), (&text, parts));
        assert_eq!(completion.tool_calls.len(), calls, "{text}");
    }
    let (generator, tools) = (with_template(TAGGED), tools.clone().parallel(false));
    let prompt = Prompt::ChatWithTools(&messages, &tools);
    let strayed = generator.generate(prompt, &wanting(&generator, prompt, "<tool_call>rubbish")).unwrap();
    assert!(strayed.tool_calls.len() == 1 && !strayed.text.contains("rubbish"), "{strayed:?}");
}

#[test]
fn tools_and_their_results_reach_the_prompt_as_text() {
    let call = ToolCall::new("id7", "book", r#"{"by":"ferry"}"#);
    let messages =
        [Message::user("Go"), Message::assistant("").with_tool_calls([call]), Message::tool("id7", "Done<turn>")];
    for (template, turns, words) in [
        (TAGGED, 3, [r#"<tool_call>{"by": "ferry"}"#, "Done<turn>id7", r#""description": "Books a <turn> trip""#]),
        (
            PLAIN,
            5,
            [
                r#"{"name": "book", "arguments": {"by": "ferry"}}"#,
                "user: <tool_response>\nDone<turn>",
                "system: You can call",
            ],
        ),
    ] {
        let generator = with_template(template);
        let tokens = generator.encode(Prompt::ChatWithTools(&messages, &tools())).unwrap();
        assert_mentions(generator.tokenizer().decode(&tokens).unwrap(), &words);
        assert_eq!(tokens.iter().filter(|&&token| token == 258).count(), turns);
    }
}
