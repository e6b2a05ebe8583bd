//! Holding a text to a grammar, by ruling out the tokens that could not be part of it. llguidance does the parsing.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use crate::error::{Error, ErrorKind, Result, ensure, error, guarded};
use crate::limits;
use crate::pretrained::Tokenizer;

/// The compiler recurses along references, of which a grammar within the limit may chain thousands.
const COMPILER_STACK: usize = 256 << 20;

/// The texts that a model is allowed to write.
#[derive(Clone, Debug, PartialEq)]
pub struct Grammar(pub(super) Source);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
    Schema(Value),
    Regex(String),
    Lark(String),
}

impl Grammar {
    /// JSON that meets a schema, on one line. A keyword that cannot be enforced is an error when the text starts.
    pub fn json_schema(schema: Value) -> Grammar {
        Grammar(Source::Schema(schema))
    }

    /// What a regular expression matches whole, in the syntax of the `regex` crate.
    pub fn regex(pattern: impl Into<String>) -> Grammar {
        Grammar(Source::Regex(pattern.into()))
    }

    /// A context-free grammar whose first rule is `start`, in llguidance's dialect of Lark.
    pub fn lark(rules: impl Into<String>) -> Grammar {
        Grammar(Source::Lark(rules.into()))
    }
}

/// A schema as the right side of a Lark rule. Free white space would let a model write it for ever.
pub(super) fn json_rule(schema: &Value) -> String {
    let mut schema = if *schema == true { json!({}) } else { schema.clone() };
    if let Some(keys) = schema.as_object_mut() {
        keys.entry("x-guidance")
            .or_insert(json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": "}));
    }
    format!("%json {schema}")
}

/// What the grammars for one tokenizer share.
pub(super) struct Grammars(ParserFactory);

impl Grammars {
    pub fn new(tokenizer: &Tokenizer) -> Result<Grammars> {
        guarded(ErrorKind::Model, "the model's tokenizer", || Grammars::of_words(tokenizer.all_bytes()?.to_vec()))
    }

    fn of_words(mut words: Vec<Vec<u8>>) -> Result<Grammars> {
        // The parser's end token is one that no model has. Theirs are allowed wherever the grammar may end.
        words.push([&[TokTrie::SPECIAL_TOKEN_MARKER][..], b"<end of grammar>"].concat());
        let info = TokRxInfo::new(words.len() as u32, words.len() as u32 - 1);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(TokTrie::from(&info, &words)));
        let mut factory = ParserFactory::new_simple(&tokens)
            .map_err(|cause| error!(Model, "grammars cannot use this tokenizer: {cause}"))?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Grammars(factory))
    }

    pub fn constraint(&self, grammar: &Grammar) -> Result<Constraint> {
        let rules = match &grammar.0 {
            Source::Schema(schema) => format!("start: {}", json_rule(schema)),
            Source::Regex(pattern) => format!("start: /{}/", llguidance::regex_to_lark(pattern, "")),
            Source::Lark(rules) => rules.clone(),
        };
        let bytes = rules.len();
        let most = limits::GRAMMAR_BYTES;
        ensure!(bytes <= most, Limit, "the grammar, schema or tools take {bytes} bytes; the limit is {most}");
        let compile = || Matcher::new(self.0.create_parser(TopLevelGrammar::from_lark(rules)));
        let compiled = std::thread::scope(|scope| {
            Ok(std::thread::Builder::new().stack_size(COMPILER_STACK).spawn_scoped(scope, compile)?.join())
        });
        let compiled =
            compiled.map_err(|cause: std::io::Error| error!(Limit, "cannot start a thread for a grammar: {cause}"))?;
        let matcher = compiled.map_err(|_| refusal("its compiler failed"))?;
        matcher.get_error().map_or(Ok(Constraint(matcher)), |cause| Err(refusal(cause)))
    }
}

/// llguidance follows its message with the grammar and a backtrace.
fn refusal(cause: impl ToString) -> Error {
    error!(
        Attribute,
        "the grammar or schema cannot be followed: {}",
        cause.to_string().lines().next().unwrap_or_default()
    )
}

/// One text's place in its grammar.
pub(super) struct Constraint(Matcher);

impl Constraint {
    /// Rules out the tokens that cannot come next.
    pub fn restrict(&mut self, logits: &mut [f32], end_tokens: &[u32]) -> Result<()> {
        let may_end = self.0.is_accepting().map_err(refusal)?;
        let allowed = self.0.compute_mask_or_eos().map_err(refusal)?;
        let ends = Vec::from_iter(end_tokens.iter().filter_map(|&end| Some((end, *logits.get(end as usize)?))));
        for (token, logit) in logits.iter_mut().enumerate() {
            if token + 1 >= allowed.len() || !allowed.is_allowed(token as u32) {
                *logit = f32::NEG_INFINITY;
            }
        }
        ends.into_iter()
            .for_each(|(end, logit)| logits[end as usize] = if may_end { logit } else { f32::NEG_INFINITY });
        Ok(())
    }

    pub fn advance(&mut self, token: u32) -> Result<()> {
        self.0.consume_token(token).map_err(refusal)
    }

    /// Whether nothing more may follow.
    pub fn is_complete(&self) -> bool {
        self.0.is_stopped()
    }
}
