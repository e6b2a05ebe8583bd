//! One page that holds a picture of the diagram and of each definition, and the script that moves between them.

use std::collections::HashMap;

use serde_json::Value;

use super::svg::{self, escaped};
use crate::diagram::Definition;
use crate::draw::scene::{Item, Scene};
use crate::draw::style::{Role, visible};
use crate::error::Error;

/// Each part uses those before it.
const SCRIPT: [&str; 4] = [
    include_str!("page/view.js"),
    include_str!("page/trail.js"),
    include_str!("page/search.js"),
    include_str!("page/controls.js"),
];

/// `scenes` are the diagram's, and then each definition's.
pub(in crate::draw) fn document(
    scenes: &[Scene],
    definitions: &[Definition],
    title: Option<&str>,
    fault: Option<&Error>,
) -> String {
    let sheets: HashMap<usize, usize> = definitions.iter().map(Definition::identity).zip(1..).collect();
    let sheet = |scene: &Scene| {
        let describe = |item: &Item| attributes(item, &sheets);
        let (name, picture) = (escaped(&scene.name), svg::element(scene, "", &describe));
        format!("<figure hidden><figcaption>{name}</figcaption>{picture}</figure>\n")
    };
    let alert = |error: &Error| format!("<p id=\"fault\" role=\"alert\">error: {}</p>\n", escaped(&error.headline()));
    format!(
        include_str!("page/page.html"),
        title = escaped(title.unwrap_or(&scenes[0].name)),
        heading = title.map(|title| format!("<h1>{}</h1>\n", escaped(title))).unwrap_or_default(),
        fault = fault.map(alert).unwrap_or_default(),
        style = svg::style_sheet() + include_str!("page/style.css"),
        sheets = scenes.iter().map(sheet).collect::<String>(),
        legend = Role::ALL.map(legend_entry).concat(),
        script = SCRIPT.join("\n"),
    )
}

/// What the script needs to know of an item. `sheets` go by their definition's identity.
fn attributes(item: &Item, sheets: &HashMap<usize, usize>) -> String {
    let mut attributes = String::new();
    if !item.opens.is_empty() {
        let targets: Vec<String> = item.opens.iter().map(|called| sheets[&called.identity()].to_string()).collect();
        attributes += &format!(r#" data-opens="{}" tabindex="0" role="button""#, targets.join(" "));
    }
    if !item.names.is_empty() {
        let names = Value::from_iter(item.names.iter().map(|name| visible(name)));
        attributes += &format!(r#" data-names="{}""#, escaped(&names.to_string()));
    }
    attributes
}

fn legend_entry(role: Role) -> String {
    let shape = match role {
        Role::Real | Role::Discrete => r#"path d="M1 9H35""#,
        Role::Param | Role::Literal => r#"rect x="1" y="1" width="34" height="16" rx="8""#,
        _ => r#"rect x="1" y="1" width="34" height="16" rx="3""#,
    };
    let (class, meaning) = (role.name(), role.meaning());
    format!("<li><svg class=\"marline\" width=\"36\" height=\"18\"><{shape} class=\"{class}\"/></svg>{meaning}</li>\n")
}
