//! Which of a repository's GGUF files `OWNER/NAME:TYPE` means.

use crate::error::{Result, bail, listed};
use crate::formats::split_name;

/// Without `.gguf` or the number of a part.
fn stem(file: &str) -> Option<&str> {
    split_name(file).map(|(name, _)| name).or(file.strip_suffix(".gguf"))
}

/// The file that `wanted` names, or whose name ends in that type. Of `a-Q4_0.gguf` and `a-UD-Q4_0.gguf` it is the first.
pub(super) fn choose<'a>(files: &'a [String], wanted: &str, model: &str) -> Result<&'a str> {
    if let Some(named) = files.iter().find(|file| *file == wanted) {
        return Ok(named);
    }
    // A projector for images lies beside its model, in the same types.
    let models = files.iter().filter(|file| !file.contains("mmproj"));
    let mut models: Vec<(&str, &str)> = models.filter_map(|file| Some((stem(file)?, file.as_str()))).collect();
    models.sort_unstable_by_key(|&(stem, file)| (stem.len(), file));
    models.dedup_by_key(|(stem, _)| *stem);
    let matching: Vec<(String, &str)> =
        models.iter().filter_map(|(stem, file)| Some((before(stem, wanted)?, *file))).collect();
    match &matching[..] {
        [] if models.is_empty() => bail!(Model, "{model} has no GGUF file"),
        [] => bail!(
            Model,
            "{model} has no GGUF file of the type {wanted}, only {}",
            listed(models.iter().map(|(_, file)| file))
        ),
        [(shortest, file), others @ ..] if others.iter().all(|(other, _)| is_variant(other, shortest)) => Ok(file),
        _ => bail!(
            Model,
            "{model} has several files of the type {wanted}; put one's name after the colon: {}",
            listed(matching.iter().map(|(_, file)| file))
        ),
    }
}

/// What comes before the type in the last part of a path, in lower case.
fn before(stem: &str, kind: &str) -> Option<String> {
    let name = stem.rsplit('/').next()?.to_lowercase();
    let rest = name.strip_suffix(&kind.to_lowercase())?;
    (rest.is_empty() || rest.ends_with(['-', '.', '_'])).then(|| rest.into())
}

fn is_variant(name: &str, of: &str) -> bool {
    name.len() > of.len() && name.starts_with(of)
}

#[test]
fn a_type_picks_its_plain_file() {
    let files = [
        "README.md",
        "a-UD-Q4_0.gguf",
        "a-Q4_0.gguf",
        "a-BF16.gguf",
        "mmproj-F16.gguf",
        "a.f16.gguf",
        "a-Q5_0.gguf",
        "b-Q5_0.gguf",
        "Q8_0/a-Q8_0-00002-of-00002.gguf",
        "Q8_0/a-Q8_0-00001-of-00002.gguf",
    ];
    let files = files.map(String::from);
    let chosen = |wanted| choose(&files, wanted, "m").map_err(|error| error.to_string());
    for (wanted, index) in [("q4_0", 2), ("UD-Q4_0", 1), ("F16", 5), ("Q8_0", 9), ("b-Q5_0.gguf", 7)] {
        assert_eq!(chosen(wanted).unwrap(), files[index]);
    }
    assert!(chosen("Q5_0").unwrap_err().contains("several") && chosen("Q6_K").unwrap_err().contains("a-BF16.gguf"));
}
