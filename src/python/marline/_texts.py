"""Models that read texts: embedding, reranking, classifying and tagging."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import to_array
from ._errors import error, warn
from ._published import Published

Floats: TypeAlias = NDArray[np.float32]

# Python sees Ctrl-C only between two calls to the engine.
_TEXTS_PER_CALL = 128


@dataclass(frozen=True, kw_only=True)
class Prediction:
    index: int
    """The label's place among the model's, or among those that were given."""
    label: str
    score: float


@dataclass(frozen=True, kw_only=True)
class Ranked:
    index: int
    """The text's place among those that were given."""
    score: float


@dataclass(frozen=True, kw_only=True)
class Entity:
    """Whole words with one label. They are `text[start:end]` of the text that was tagged."""

    label: str
    text: str
    start: int
    end: int
    score: float


def predictions(native: list[tuple[int, str, float]]) -> list[Prediction]:
    return [Prediction(index=index, label=label, score=score) for index, label, score in native]


def strings(texts: str | Iterable[str], name: str = "texts") -> list[str]:
    if isinstance(texts, Mapping | bytes) or not isinstance(texts, Iterable):
        raise error("input", f"`{name}` is a string or a list of strings, not a {type(texts).__name__}")
    listed = [texts] if isinstance(texts, str) else list(texts)
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise error("input", f"text {index} is a {type(text).__name__}, not a str")
    return listed


def _parts(texts: list[str]) -> Iterator[tuple[list[int], list[str]]]:
    """Some texts at a time, with their indices. Those of like length come together, and so need little padding."""
    order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
    for start in range(0, len(order), _TEXTS_PER_CALL):
        indices = order[start : start + _TEXTS_PER_CALL]
        yield indices, [texts[index] for index in indices]


def _warn_if_cut(count: int, max_tokens: int) -> None:
    # With no count in the message, Python shows it once for each line that calls.
    if count:
        warn(f"a text was cut to the {max_tokens} tokens that the model reads")


class Embedder(Published[_native.Embedder]):
    """Turns texts into vectors. A text's bits depend on neither its batch nor the machine."""

    def _load(self, model: _native.Model, pool: _native.Backend) -> _native.Embedder:
        return _native.Embedder(model, pool)

    @property
    def dimensions(self) -> int:
        return self._native.dimensions()

    @property
    def max_tokens(self) -> int:
        return self._native.max_tokens()

    def embed(self, texts: str | Iterable[str], *, prompt_name: str | None = None, prefix: str | None = None) -> Floats:
        """`[texts, dimensions]`, or one vector for one string.

        `prompt_name` names one of the model's own prefixes, such as `query`, and `prefix` spells one out.
        """
        if prompt_name is not None:
            if prefix is not None:
                raise error("attribute", "give `prompt_name` or `prefix`, not both")
            prefix = self._native.prefix(prompt_name)
        listed = strings(texts)
        if len(listed) <= _TEXTS_PER_CALL:
            vectors = self._embed(listed, prefix)
            return vectors[0] if isinstance(texts, str) else vectors
        vectors = np.empty((len(listed), self.dimensions), np.float32)
        for indices, part in _parts(listed):
            vectors[indices] = self._embed(part, prefix)
        return vectors

    def _embed(self, texts: list[str], prefix: str | None) -> Floats:
        vectors, cut = self._native.embed(texts, prefix)
        _warn_if_cut(len(cut), self.max_tokens)
        return to_array(vectors)


class Reranker(Published[_native.Reranker]):
    """A cross-encoder, which says how well each text matches a query."""

    def _load(self, model: _native.Model, pool: _native.Backend) -> _native.Reranker:
        return _native.Reranker(model, pool)

    def score(self, query: str, texts: Iterable[str]) -> Floats:
        """Each text's logit, in the texts' order. Higher is better."""
        listed = strings(texts)
        scores = np.empty(len(listed), np.float32)
        for indices, part in _parts(listed):
            scores[indices], cut = self._native.score(query, part)
            _warn_if_cut(len(cut), self._native.max_tokens())
        return scores

    def rerank(self, query: str, texts: Iterable[str]) -> list[Ranked]:
        """Each text's index and logit, best first."""
        ranked = [Ranked(index=index, score=score) for index, score in enumerate(self.score(query, texts).tolist())]
        return sorted(ranked, key=lambda own: -own.score)


class TextClassifier(Published[_native.TextClassifier]):
    """Labels texts: by the labels that it was trained on or, if it judges entailment, by the caller's."""

    def _load(self, model: _native.Model, pool: _native.Backend) -> _native.TextClassifier:
        return _native.TextClassifier(model, pool)

    @overload
    def classify(  # type: ignore[overload-overlap]
        self, texts: str, *, labels: Iterable[str] | None = ..., template: str | None = ..., multi_label: bool = ...
    ) -> list[Prediction]: ...

    @overload
    def classify(
        self,
        texts: Iterable[str],
        *,
        labels: Iterable[str] | None = ...,
        template: str | None = ...,
        multi_label: bool = ...,
    ) -> list[list[Prediction]]: ...

    def classify(
        self,
        texts: str | Iterable[str],
        *,
        labels: Iterable[str] | None = None,
        template: str | None = None,
        multi_label: bool = False,
    ) -> list[Prediction] | list[list[Prediction]]:
        """For each text, or for one string, every label, likeliest first.

        The caller's own `labels` go in the place of `{}` in `template`. With `multi_label` each is scored alone.
        """
        among = own_labels(labels, template, multi_label)
        listed = strings(texts)
        rows: list[list[Prediction]] = [[] for _ in listed]
        for indices, part in _parts(listed):
            classified, cut = self._native.classify(part, among)
            _warn_if_cut(len(cut), self._native.max_tokens())
            for index, row in zip(indices, classified, strict=True):
                rows[index] = predictions(row)
        return rows[0] if isinstance(texts, str) else rows


def own_labels(
    labels: Iterable[str] | None, template: str | None, multi_label: bool
) -> tuple[list[str], str | None, bool] | None:
    if labels is None and (template is not None or multi_label):
        raise error("attribute", "`template` and `multi_label` need `labels`")
    return None if labels is None else (strings(labels, "labels"), template, multi_label)


class Tagger(Published[_native.Tagger]):
    """Finds named entities, or whatever else a model marks token by token."""

    def _load(self, model: _native.Model, pool: _native.Backend) -> _native.Tagger:
        return _native.Tagger(model, pool)

    @overload
    def tag(self, texts: str) -> list[Entity]: ...  # type: ignore[overload-overlap]

    @overload
    def tag(self, texts: Iterable[str]) -> list[list[Entity]]: ...

    def tag(self, texts: str | Iterable[str]) -> list[Entity] | list[list[Entity]]:
        """The entities of each text, or of one string, in order."""
        listed = strings(texts)
        rows: list[list[Entity]] = [[] for _ in listed]
        for indices, part in _parts(listed):
            for index, row in zip(indices, self._native.tag(part), strict=True):
                rows[index] = [
                    Entity(label=label, text=text, start=start, end=end, score=score)
                    for label, text, start, end, score in row
                ]
        return rows[0] if isinstance(texts, str) else rows
