//! How a digit classifier is scored, for training and testing.

use marline::{Builder, DType, Diagram, Result, nn};

/// `(classifier ⊗ labels) ; score`: the classifier's answers beside the true labels, to its accuracy and its loss.
fn scored(classifier: Diagram) -> Result<Diagram> {
    let g = Builder::new();
    let labels = g.finish([("label", g.input("label", "i64[batch]"))])?;
    classifier.tensor(&labels)?.then(&score()?)
}

fn score() -> Result<Diagram> {
    let g = Builder::new();
    let logits = g.input("logits", "f32[batch, 10]");
    let (digit, label) = (g.input("digit", "i64[batch]"), g.input("label", "i64[batch]"));
    let accuracy = digit.eq(label).cast(DType::F32).mean(..);
    g.finish([("digit", digit), ("accuracy", accuracy), ("loss", nn::cross_entropy(logits, label))])
}

/// The name and diagram of each graph file of a classifier.
pub fn graph_files(classifier: Diagram) -> Result<[(&'static str, Diagram); 2]> {
    let classifier = classifier.with_weights_location("weights.safetensors");
    Ok([("classifier.json", classifier.clone()), ("scored.json", scored(classifier)?)])
}
