//! One page that holds a picture of the diagram and of each definition, and the script that moves between them.

use std::collections::HashMap;

use super::svg;
use crate::diagram::Definition;
use crate::draw::scene::{Item, Scene};

/// `scenes` are the diagram's, and then each definition's.
pub(in crate::draw) fn document(scenes: &[Scene], definitions: &[Definition]) -> String {
    let sheets: HashMap<usize, usize> = definitions.iter().map(Definition::identity).zip(1..).collect();
    let opens = |item: &Item| {
        let targets: Vec<String> = item.opens.iter().map(|called| sheets[&called.identity()].to_string()).collect();
        match targets.is_empty() {
            true => String::new(),
            false => format!(r#" data-opens="{}" tabindex="0" role="button""#, targets.join(" ")),
        }
    };
    let sheet = |scene: &Scene| {
        let (name, picture) = (svg::escaped(&scene.name), svg::element(scene, "", &opens));
        format!("<figure hidden><figcaption>{name}</figcaption>{picture}</figure>\n")
    };
    format!(
        include_str!("page.html"),
        title = svg::escaped(&scenes[0].name),
        style = svg::style_sheet() + include_str!("page.css"),
        sheets = scenes.iter().map(sheet).collect::<String>(),
        script = include_str!("page.js"),
    )
}
