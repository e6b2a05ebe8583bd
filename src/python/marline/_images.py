"""Models that look at images."""

import os
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import to_array
from ._diagram import Quantization
from ._errors import error
from ._published import Published
from ._texts import Floats, Prediction, own_labels, predictions
from ._types import Path

Image: TypeAlias = Path | bytes | ArrayLike


def _image(image: Image) -> _native.Image:
    if isinstance(image, str | os.PathLike):
        return _native.Image.open(image)
    if isinstance(image, bytes):
        return _native.Image.decode(image)
    # One of Pillow's may be grey, or have a palette.
    pixels = np.asarray(image.convert("RGB") if hasattr(image, "convert") else image)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise error(
            "input", f"an image's array must be uint8[height, width, 3], not {pixels.dtype}{list(pixels.shape)}"
        )
    return _native.Image.from_rgb(pixels.shape[1], pixels.shape[0], pixels.tobytes())


class ImageClassifier(Published[_native.ImageClassifier]):
    """Labels images: by the labels that it was trained on or, with CLIP or SigLIP, by the caller's."""

    def __init__(
        self,
        model: Path,
        *,
        labels: Iterable[str] | None = None,
        template: str | None = None,
        multi_label: bool = False,
        revision: str | None = None,
        quantize: Quantization | None = None,
        threads: int | None = None,
    ) -> None:
        self._labels = own_labels(labels, template, multi_label)
        super().__init__(model, revision=revision, quantize=quantize, threads=threads)

    def _load(self, model: _native.Model, pool: _native.Backend) -> _native.ImageClassifier:
        return _native.ImageClassifier(model, pool, self._labels)

    def classify(self, image: Image) -> list[Prediction]:
        """Every label, likeliest first, for a PNG or JPEG file, its bytes, or an array of RGB pixels."""
        return predictions(self._native.classify(_image(image)))


class ImageEmbedder(Published[_native.ImageEmbedder]):
    """Turns images into vectors."""

    def _load(self, model: _native.Model, pool: _native.Backend) -> _native.ImageEmbedder:
        return _native.ImageEmbedder(model, pool)

    @property
    def dimensions(self) -> int:
        return self._native.dimensions()

    def embed(self, image: Image) -> Floats:
        """The vector of a PNG or JPEG file, its bytes, or an array of RGB pixels."""
        return to_array(self._native.embed(_image(image)))
