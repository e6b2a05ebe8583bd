//! What is written on boxes, params and literals.

use serde_json::Value;

use super::style::{Font, Line, Role};
use crate::diagram::Operation;
use crate::ops::{Op, Work};
use crate::types::Type;

/// Characters of an attribute on a box; hovering shows more.
const LONGEST_SETTING: usize = 28;
/// Elements of a literal that is written out.
const LONGEST_LITERAL: i64 = 4;
/// Attributes that the type of the outgoing wire states already.
const EVIDENT: [&str; 3] = ["shape=", "dtype=", "type="];

#[derive(Clone, Default)]
pub(super) struct Caption {
    pub role: Role,
    pub lines: Vec<Line>,
    /// What hovering tells.
    pub hint: String,
    /// A param's names or a call's scopes, one for each call of the stacks that it stands in or for.
    pub names: Vec<String>,
}

impl Caption {
    pub fn new(role: Role, font: Font, text: &str) -> Caption {
        Caption { role, lines: vec![Line::new(font, text)], hint: text.to_owned(), names: Vec::new() }
    }

    /// A box, or the chain of `count` calls from `first` to `last`. `op` is the first's, in the caller's symbols.
    pub fn of_box(op: &Op, first: &Operation, last: &Operation, count: usize) -> Caption {
        let scopes = || span(&scope_of(first), &scope_of(last));
        let (role, title, details) = match op {
            Op::Invoke(call) if count > 1 => {
                (Role::Call, format!("{} × {count}", call.definition.name()), vec![scopes()])
            }
            Op::Invoke(call) => (Role::Call, call.definition.name().to_owned(), vec![scopes()]),
            Op::Scan(scan) => {
                (Role::Call, format!("scan {}", scan.body.name()), vec![format!("carries={}", scan.carries), scopes()])
            }
            Op::While(repeat) => (Role::Call, format!("while {}", repeat.body.name()), vec![scopes()]),
            Op::If(branch) => {
                let (then, otherwise) = (branch.then.name(), branch.otherwise.name());
                (Role::Call, "if".to_owned(), vec![format!("then {then}"), format!("else {otherwise}"), scopes()])
            }
            _ => (role(op), op.name().to_owned(), settings(op)),
        };
        let details = details.iter().filter(|text| !text.is_empty()).map(|text| Line::new(Font::Detail, text));
        let hint = if count > 1 { format!("{first} … {last}") } else { first.to_string() };
        let lines = [Line::new(Font::Title, title)].into_iter().chain(details).collect();
        Caption { role, lines, hint, names: Vec::new() }
    }

    /// `None` if the op is not a literal.
    pub fn of_literal(op: &Op, name: &str, ty: &Type) -> Option<Caption> {
        let is_short = ty.count().constant().is_some_and(|count| count <= LONGEST_LITERAL);
        let text = match op {
            Op::Full(_) | Op::DimValue(_) => brief(&op.attribute("value")?),
            Op::Const(_) if ty.rank() == 0 => brief(&op.attribute("data")?[0]),
            Op::Const(_) if is_short => brief(&op.attribute("data")?),
            Op::Const(_) => "const".to_owned(),
            _ => return None,
        };
        Some(Caption::typed(Role::Literal, &text, name, ty))
    }

    /// A pill that shows `text`, for the wire of this name and type.
    pub fn typed(role: Role, text: &str, name: &str, ty: &Type) -> Caption {
        let mut lines = vec![Line::new(Font::Value, text)];
        if role == Role::Param || ty.rank() > 0 {
            lines.push(Line::new(Font::Detail, ty.to_string()));
        }
        let hint = if name == text { format!("{name}: {ty}") } else { format!("{name}: {ty} = {text}") };
        Caption { role, lines, hint, names: Vec::new() }
    }
}

pub(super) fn scope_of(call: &Operation) -> String {
    call.attribute("scope").as_ref().and_then(Value::as_str).unwrap_or_default().to_owned()
}

fn role(op: &Op) -> Role {
    match op.rule().work() {
        Work::Product => Role::Product,
        Work::View => Role::View,
        Work::Copy | Work::Other => Role::Op,
    }
}

fn settings(op: &Op) -> Vec<String> {
    let shortened = |setting: String| match setting.char_indices().nth(LONGEST_SETTING) {
        Some((end, _)) => format!("{}…", &setting[..end]),
        None => setting,
    };
    let is_news = |setting: &String| !EVIDENT.iter().any(|key| setting.starts_with(key));
    op.settings().into_iter().filter(is_news).map(shortened).collect()
}

/// `layers.0 … 29`, from `layers.0` and `layers.29`.
fn span(first: &str, last: &str) -> String {
    match (first.rsplit_once('.'), last.rsplit_once('.')) {
        _ if first == last => first.to_owned(),
        (Some((stem, _)), Some((other, end))) if stem == other => format!("{first} … {end}"),
        _ => format!("{first} … {last}"),
    }
}

/// A value, with its numbers cut to four digits.
fn brief(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", crate::error::listed(items.iter().map(brief))),
        _ => match value.as_f64().filter(|_| value.is_f64()) {
            Some(exact) => {
                let rounded: f64 = format!("{exact:.3e}").parse().unwrap_or(exact);
                format!("{}{rounded:?}", if rounded == exact { "" } else { "≈" })
            }
            None => value.to_string(),
        },
    }
}
