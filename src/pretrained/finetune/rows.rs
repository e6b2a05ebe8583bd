//! Examples as tokens, and those as batches.

use sha2::{Digest, Sha256};

use crate::error::error;
use crate::{Port, Result, Tensor};

/// So many batches' rows are sorted by length together: enough to save most padding, and few enough to stay mixed.
const BATCHES_SORTED: usize = 16;

/// One text, and what the model should say of it.
pub(super) struct Row {
    pub ids: Vec<u32>,
    /// Positions, each with the token that follows it. For a classifier, the label at position 0.
    pub answers: Vec<(usize, u32)>,
    pub is_cut: bool,
}

/// Tells a resumed run whether it has the examples that it began with.
pub(super) fn checksum(rows: &[Row], labels: &[String]) -> String {
    let mut hash = Sha256::new_with_prefix(labels.join("\n"));
    rows.iter().for_each(|row| hash.update(serde_json::json!([row.ids, row.answers]).to_string()));
    hash.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

/// One pass over the rows, as the indices in each batch.
pub(super) fn shuffled(rows: &[Row], batch_size: usize, rng: &mut fastrand::Rng) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..rows.len()).collect();
    rng.shuffle(&mut order);
    for some in order.chunks_mut(batch_size.saturating_mul(BATCHES_SORTED)) {
        some.sort_by_key(|&index| rows[index].ids.len());
    }
    let mut batches: Vec<Vec<usize>> = order.chunks(batch_size).map(<[usize]>::to_vec).collect();
    rng.shuffle(&mut batches);
    batches
}

/// The tensor for each port. Texts are padded on the right, and `places` counts through the whole batch.
pub(super) fn batch(ports: &[Port], rows: &[&Row]) -> Result<Vec<Tensor>> {
    let length = rows.iter().map(|row| row.ids.len()).fold(1, usize::max);
    let matrix = |value: fn(u32) -> i64| {
        let padded = rows.iter().flat_map(|row| (0..length).map(move |at| row.ids.get(at).map_or(0, |&id| value(id))));
        Tensor::new([rows.len(), length], padded.collect())
    };
    let answers = || rows.iter().enumerate().flat_map(|(index, row)| row.answers.iter().map(move |own| (index, own)));
    let tensor = |port: &Port| match port.name() {
        "input_ids" => matrix(i64::from),
        "attention_mask" => matrix(|_| 1),
        "token_type_ids" => matrix(|_| 0),
        "places" => Ok(Tensor::vector(answers().map(|(row, (at, _))| (row * length + at) as i64).collect())),
        "labels" => Ok(Tensor::vector(answers().map(|(_, &(_, label))| i64::from(label)).collect())),
        other => Err(error!(Unsupported, "the model takes `{other}`, which examples do not give")),
    };
    ports.iter().map(tensor).collect()
}
