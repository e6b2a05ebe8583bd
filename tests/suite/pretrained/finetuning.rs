//! Fine-tuning tiny checkpoints.

use std::fs;

use marline::lora::Lora;
use marline::pretrained::{Example, Finetune, Generator, Message, Model, Sampling, TextClassifier};
use marline::{Native, Quantization};
use serde_json::{Value, json};

use super::fixture::Tiny;
use super::gguf::writer::File;
use crate::scratch::{assert_mentions, assert_refused};

const TEMPLATE: &str = "{% for m in messages %}<turn>{{ m.role[0] }}{{ m.content }}</s>.{% endfor %}\
    {% if add_generation_prompt %}<turn>a{% endif %}";

fn chatting(name: &str) -> Tiny {
    let tiny = Tiny::new(name);
    tiny.write("chat_template.jinja", TEMPLATE);
    tiny
}

fn chat(turns: &[&str]) -> Example {
    let turn = |(index, text): (usize, &&str)| Message::new(["user", "assistant"][index % 2], *text);
    Example::conversation(Vec::from_iter(turns.iter().enumerate().map(turn)))
}

fn lines(examples: impl IntoIterator<Item = Value>) -> String {
    examples.into_iter().map(|example| format!("{example}\n")).collect()
}

fn labelled() -> Vec<(String, &'static str)> {
    ('d'..='w').flat_map(|other| [(format!("a a {other}"), "first"), (format!("{other} z z"), "last")]).collect()
}

#[test]
fn a_language_model_learns_its_replies_on_any_weights() {
    let (llama, gpt2) = (chatting("llama"), chatting("gpt2"));
    gpt2.store(marline::DType::BF16, |name| Some(name.trim_start_matches("transformer.").into()));
    let examples = [chat(&["Hi", "Yo"]), chat(&["Bye", "No"])];
    for (tiny, quantization, folder, layer) in [
        (&llama, None, "plain", "model.layers.0.mlp.up_proj"),
        (&llama, Some(Quantization::Q8), "q8", "model.layers.0.mlp.up_proj"),
        (&gpt2, None, "plain", "transformer.h.0.mlp.c_fc"),
    ] {
        let narrow = |model: Model| quantization.into_iter().fold(model, Model::quantized);
        let (finetune, folder) = (Finetune::new(narrow(tiny.path().into())), tiny.folder.path(folder));
        let adapter = finetune.learning_rate(0.01).epochs(80).fit(Native::new(), &examples, &folder).unwrap();
        assert!(adapter.weights().contains(&format!("{layer}.lora_A.weight")));
        let generator = Generator::load(Native::new(), narrow(folder.into())).unwrap();
        for (question, answer) in [("Hi", "Yo"), ("Bye", "No")] {
            let greedy = Sampling::new().temperature(0.0).max_tokens(5);
            assert_eq!(generator.generate(&[Message::user(question)], &greedy).unwrap().text, answer);
        }
    }
    let blocks = File::of(&llama, true).write(&llama, "a.gguf");
    let texts = [Example::completion("a", "bc")];
    let finetune = Finetune::new(blocks).learning_rate(0.01).epochs(60);
    finetune.fit(Native::new(), &texts, llama.folder.path("blocks")).unwrap();
    assert_eq!(llama.folder.json("generate blocks --prompt a --temperature 0 --max-tokens 5")["text"], "bc");
}

#[test]
fn only_the_assistants_tokens_are_learnt_each_as_generation_would_meet_it() {
    let tiny = chatting("llama");
    let first_step = |example: Example, max_length| {
        let finetune = Finetune::new(tiny.path()).max_tokens(max_length);
        let mut run = finetune.start(Native::new(), &[example], tiny.folder.path("out")).unwrap();
        let step = run.step().unwrap().unwrap();
        (step.answers, step.tokens, run.warnings().concat())
    };
    // `<turn>uHi</s>.<turn>aYo</s>.<turn>uSo</s>.<turn>aYes</s>`, of which the last token is not read.
    let talk = chat(&["Hi", "Yo", "So", "Yes"]);
    assert_eq!(first_step(talk.clone(), 99), (7, 23, String::new()));
    assert_eq!(first_step(talk.clone().skip_turn(1), 99).0, 4);
    let beyond = Finetune::new(tiny.path()).start(Native::new(), &[talk.clone().skip_turn(4)], tiny.folder.path("out"));
    assert_refused(beyond, &["index 4", "4 messages"]);
    assert_eq!(first_step(talk.clone(), 9), (2, 9, "1 of 1 examples are cut to 9 tokens".into()));
    assert_eq!(first_step(Example::completion("abc", "de"), 99), (3, 6, String::new()));
    assert_eq!(first_step(chat(&["Hi", "</s>"]), 99).0, 5);

    // A template that leaves out earlier replies makes two texts of it.
    tiny.write(
        "chat_template.jinja",
        TEMPLATE.replace("m.content", "m.content if loop.last or m.role == 'user' else ''"),
    );
    assert_eq!(first_step(talk, 99), (7, 10 + 21, String::new()));
}

#[test]
fn a_resumed_run_gives_the_bits_of_an_unbroken_one() {
    let tiny = chatting("llama");
    let examples = Vec::from_iter((0..11).map(|index| chat(&[&"a".repeat(index), "b"])));
    let finetune = Finetune::new(tiny.path()).lora(Lora::new(2).dropout(0.2)).batch_size(2).accumulate(2).epochs(2);
    let [whole, parts] = ["whole", "parts"].map(|name| tiny.folder.path(name));
    finetune.fit(Native::new(), &examples, &whole).unwrap();

    let mut run = finetune.clone().save_every(Default::default()).start(Native::new(), &examples, &parts).unwrap();
    assert_eq!(run.steps(), 6);
    (0..4).for_each(|_| assert!(run.step().unwrap().is_some()));
    assert_refused(finetune.fit(Native::new(), &examples, &parts), &["earlier run"]);
    let finetune = finetune.resume(true);
    assert_refused(finetune.fit(Native::new(), &examples[1..], &parts), &["cannot resume", "data"]);
    assert_refused(finetune.clone().lora(Lora::new(2)).fit(Native::new(), &examples, &parts), &["lora_dropout"]);
    assert_eq!(finetune.start(Native::new(), &examples, &parts).unwrap().steps_taken(), 4);
    finetune.fit(Native::new(), &examples, &parts).unwrap();
    let [whole, parts] = [whole, parts].map(|folder| fs::read(folder.join("adapter_model.safetensors")).unwrap());
    assert!(whole == parts);
}

#[test]
fn an_encoder_becomes_a_classifier_that_scores_as_it_did_in_training() {
    let examples = Vec::from_iter(labelled().into_iter().map(|(text, label)| Example::labelled(text, label)));
    for name in ["bert", "roberta", "distilbert", "modernbert", "deberta-v3"] {
        let tiny = Tiny::new(name);
        let folder = tiny.folder.path("tuned");
        let finetune =
            Finetune::new(tiny.path()).learning_rate(0.01).batch_size(10).epochs(8).validation_examples(&examples[..4]);
        let mut run = finetune.start(Native::new(), &examples[4..], &folder).unwrap();
        while run.step().unwrap().is_some() {}
        run.save().unwrap();
        let score = run.evaluate().unwrap().unwrap();
        assert!(score.accuracy == 1.0 && score.loss < 0.3, "{name}: {score:?}");

        let classifier = TextClassifier::load(Native::new(), &folder).unwrap();
        assert_eq!(classifier.warnings(), [""; 0]);
        let held_out = &labelled()[..4];
        let all = classifier.classify(held_out.iter().map(|(text, _)| text)).unwrap();
        assert!(all.rows().zip(held_out).all(|(row, (_, label))| row.len() == 2 && row[0].label == *label));
        let loss = all.rows().map(|row| -f64::from(row[0].score).ln()).sum::<f64>() / 4.0;
        assert!((loss - score.loss).abs() < 1e-4, "{name}: {loss} is not {score:?}");

        // Training goes on from an adapter, here beneath a head that stays in f32.
        let again = Finetune::new(Model::new(&folder).quantized(Quantization::Q8)).validation_examples(&examples[..4]);
        let mut run = again.start(Native::new(), &examples, tiny.folder.path("again")).unwrap();
        assert!(run.step().unwrap().is_some() && run.evaluate().unwrap().unwrap().accuracy == 1.0, "{name}");
    }
}

#[test]
fn the_command_reports_resumes_and_leaves_what_classify_runs() {
    let tiny = Tiny::new("bert");
    let examples = labelled().into_iter().map(|(text, label)| json!({"body": text, "kind": label, "id": 1}));
    tiny.write("data.jsonl", format!("\u{feff}{}", lines(examples).replace('\n', "\r\n\r\n")));
    let command = "finetune . --data data.jsonl --field body --label-field kind -o tuned --lr 0.01 --json";
    let reports = |flags: &str| -> Vec<Value> {
        tiny.folder
            .stdout(&format!("{command} {flags}"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    let first = reports("--epochs 3");
    assert_eq!(Vec::from_iter(first.iter().map(|report| &report["step"])), [0, 9, 18, 27]);
    assert!(first[0]["loss"].is_null() && first[3]["validation"]["accuracy"] == 1.0, "{first:?}");
    tiny.folder.assert_fails(command, 1, &["earlier run"]);
    assert_eq!(Vec::from_iter(reports("--epochs 4 --resume").iter().map(|report| &report["step"])), [36]);
    tiny.folder.stdout("merge tuned -o whole");
    for model in ["tuned", ". --adapter tuned", "whole"] {
        assert_eq!(tiny.folder.json(&format!("classify {model} z"))["predictions"][0].as_array().unwrap().len(), 2);
    }
}

#[test]
fn every_form_of_line_is_read_and_a_bad_one_is_named() {
    let tiny = chatting("llama");
    let [user, reply] =
        [("user", "Hi"), ("assistant", "Yo")].map(|(role, text)| json!({"role": role, "content": text}));
    let spared = json!({"role": "assistant", "content": "No", "weight": 0});
    let good = lines([
        json!({"messages": [user, reply, user, spared]}),
        json!([user, reply]),
        json!({"prompt": [user], "completion": [reply]}),
        json!({"prompt": "a", "completion": "b"}),
        json!({"text": "ab"}),
    ]);
    tiny.write("data.jsonl", &good);
    assert_eq!(tiny.folder.json("finetune . --data data.jsonl --epochs 1 --batch-size 5")["tokens"], 3 * 10 + 3 + 3);
    for (line, words) in [
        ("{\"text\": ".to_owned(), "not JSON"),
        (json!({"body": "a"}).to_string(), "only `body`"),
        (json!({"prompt": "a"}).to_string(), "no `completion`"),
        (json!({"messages": [user]}).to_string(), "no turn of the assistant's"),
        (json!({"text": "a", "label": "b"}).to_string(), "has a label"),
        (json!({"text": "a", "label": [1, 2]}).to_string(), "one word"),
    ] {
        tiny.write("data.jsonl", format!("{good}\n{line}"));
        tiny.folder.assert_fails("finetune . --data data.jsonl -o out", 1, &["line 7 of data.jsonl", words]);
    }
    assert!(!tiny.folder.path("out").exists());
    tiny.write("data.jsonl", &good);
    tiny.folder.assert_fails("finetune . --data data.jsonl -o .", 1, &["holds a model"]);
    tiny.folder.assert_fails("finetune adapter --data data.jsonl -o out --rank 2", 1, &["rank"]);
    tiny.folder.assert_fails("finetune . --data data.jsonl -o out --targets q_prj", 1, &["`q_proj`"]);
    tiny.write("data.jsonl", json!({"text": "a", "label": 1}));
    tiny.folder.assert_fails("finetune . --data data.jsonl -o out", 1, &["text encoder"]);
}

#[cfg(unix)]
#[test]
fn a_signal_saves_the_run() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    let tiny = Tiny::new("llama");
    tiny.write("data.jsonl", json!({"text": "ab"}));
    let mut command = tiny.folder.command("finetune . --data data.jsonl --steps 1000000");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), None);
    assert_mentions(String::from_utf8_lossy(&output.stderr), &["stopped after step", "--resume"]);
    tiny.folder.stdout("generate adapter --prompt a --max-tokens 1");
}
