//! What the manual says of other files. Its self-contained snippets are doctests.

use std::fs;
use std::path::Path;

/// Each `rust,ignore` block of the page has to be a run of the source's lines, however they are indented.
fn assert_quotes(page: &str, source: &str) {
    let lines = |code: &str| code.lines().map(|line| format!("{}\n", line.trim())).collect::<String>();
    let source = lines(source);
    let blocks = Vec::from_iter(page.split("```rust,ignore\n").skip(1));
    assert!(!blocks.is_empty());
    for block in blocks {
        let code = block.split_once("```").unwrap().0;
        assert!(source.contains(&lines(code)), "the source lacks:\n{code}");
    }
}

#[test]
fn the_tutorial_quotes_its_program() {
    assert_quotes(include_str!("../../docs/tutorial.md"), include_str!("../../docs/examples/tutorial.rs"));
}

#[test]
fn the_op_reference_quotes_a_real_op() {
    assert_quotes(include_str!("../../docs/ops.md"), include_str!("../../src/ops/rotary.rs"));
}

#[test]
fn links_lead_to_files_and_headings() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([root.join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        // Every second part is code.
        let links = text.split('`').step_by(2).flat_map(|prose| prose.split("](").skip(1));
        for link in links.filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !heading.is_empty() && !anchors(&target).iter().any(|anchor| anchor == heading) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

fn anchors(page: &Path) -> Vec<String> {
    let anchor = |title: &str| {
        let kept = title.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    fs::read_to_string(page).unwrap().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}
