//! What a model is for.

/// What a [`Model`](super::Model) is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// It loads as a [`Generator`](super::Generator).
    Generate,
    /// It loads as an [`Embedder`](super::Embedder).
    EmbedText,
    /// It loads as a [`Reranker`](super::Reranker).
    Rerank,
    /// It loads as a [`Classifier`](super::Classifier).
    ClassifyImage,
    /// It loads as a [`TextClassifier`](super::TextClassifier).
    ClassifyText,
    /// It loads as a [`Tagger`](super::Tagger).
    Tag,
    /// It loads as an [`ImageEmbedder`](super::ImageEmbedder).
    EmbedImage,
    /// It loads as an [`Embedder`](super::Embedder), as an [`ImageEmbedder`](super::ImageEmbedder), and as a
    /// [`Classifier`](super::Classifier::with_labels) of the caller's labels.
    EmbedTextAndImage,
    /// It loads as a [`Transcriber`](super::Transcriber).
    Transcribe,
}
