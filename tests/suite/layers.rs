//! Imports point one way: as the table in `docs/architecture.md` says.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The row of each module, counted from the top, and of each item that `lib.rs` exports from one.
fn rows() -> HashMap<String, usize> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| In `src/`")).skip(2);
    let mut rows = HashMap::new();
    for (row, line) in table.take_while(|line| !line.is_empty()).enumerate() {
        rows.extend(words(line.split('|').nth(1).unwrap()).map(|module| (module.to_owned(), row)));
    }
    for export in fs::read_to_string(root().join("src/lib.rs")).unwrap().split("pub use ").skip(1) {
        let mut path = words(export.split(';').next().unwrap());
        if let Some(&row) = rows.get(path.next().unwrap()) {
            path.for_each(|item| _ = rows.entry(item.to_owned()).or_insert(row));
        }
    }
    rows
}

fn source_files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(_) if path.ends_with("tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| source_files(entry.unwrap().path())).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => vec![path],
        Err(_) => Vec::new(),
    }
}

/// What follows each `crate::` in a file's code, its tests aside.
fn imports(source: &str) -> Vec<String> {
    let lines = source.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let names = |path: &str| match path.strip_prefix('{') {
        Some(list) => words(list.split('}').next().unwrap()).map(str::to_owned).collect(),
        None => Vec::from_iter(words(path).next().map(str::to_owned)),
    };
    code.split("crate::").skip(1).flat_map(names).collect()
}

#[test]
fn no_module_imports_from_a_row_above_its_own() {
    let rows = rows();
    for entry in fs::read_dir(root().join("src")).unwrap().map(|entry| entry.unwrap().path()) {
        let module = entry.file_stem().unwrap().to_str().unwrap().to_owned();
        if module == "lib" || module == "main" {
            continue;
        }
        let own = rows.get(&module).unwrap_or_else(|| panic!("add `{module}` to the table in docs/architecture.md"));
        for file in source_files(entry) {
            for name in imports(&fs::read_to_string(&file).unwrap()) {
                assert!(rows.get(&name).is_none_or(|row| row >= own), "{} imports `{name}`", file.display());
            }
        }
    }
}
