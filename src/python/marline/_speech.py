"""Speech to text."""

import os
import queue
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import to_tensor
from ._errors import error, warn
from ._options import options_text
from ._published import Published
from ._types import Path

Audio: TypeAlias = Path | bytes | ArrayLike
_Recording: TypeAlias = Path | bytes | tuple[_native.Tensor, int]


@dataclass(frozen=True, kw_only=True)
class Segment:
    """A phrase or a sentence, with its times in seconds."""

    start: float
    end: float
    text: str


@dataclass(frozen=True, kw_only=True)
class Transcript:
    text: str
    language: str | None
    duration: float
    """In seconds."""
    segments: list[Segment]


class Options(TypedDict, total=False):
    """By default the language is detected, and the text is written in it."""

    language: str | None
    translate: bool
    prompt: str
    beams: int
    temperature: float
    fallback: bool


class _Abandoned(Exception):
    """Nobody reads the stream any more."""


def _recording(audio: Audio, rate: int | None) -> _Recording:
    if isinstance(audio, str | bytes | os.PathLike):
        if rate is not None:
            raise error("input", "a file states its own rate; `rate` is for an array of samples")
        return audio
    samples = np.asarray(audio)
    if rate is None:
        raise error("input", "an array of samples needs its `rate`")
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise error("input", f"samples must be one channel of floats, not {samples.dtype}{list(samples.shape)}")
    return to_tensor(samples.astype(np.float32, copy=False)), rate


class Transcriber(Published[_native.Transcriber]):
    """Whisper. Threads that share one are batched together."""

    def _load(self, model: _native.Model, pool: _native.Backend) -> _native.Transcriber:
        return _native.Transcriber(model, pool)

    def transcribe(self, audio: Audio, *, rate: int | None = None, **options: Unpack[Options]) -> Transcript:
        """All that is said in a sound file, its bytes, or an array of samples from -1 to 1 at `rate`."""
        segments: list[Segment] = []
        text, language, duration = self._hear(_recording(audio, rate), options, segments.extend)
        return Transcript(text=text, language=language, duration=duration, segments=segments)

    def stream(self, audio: Audio, *, rate: int | None = None, **options: Unpack[Options]) -> Iterator[Segment]:
        """The segments, as each 30 seconds are heard. Leaving the loop ends the work."""
        return self._stream(_recording(audio, rate), options)

    def _stream(self, recording: _Recording, options: Options) -> Iterator[Segment]:
        passages: queue.SimpleQueue[list[Segment] | Exception | None] = queue.SimpleQueue()
        is_abandoned = threading.Event()

        def pass_on(segments: list[Segment]) -> None:
            if is_abandoned.is_set():
                raise _Abandoned
            passages.put(segments)

        def listen() -> None:
            try:
                self._hear(recording, options, pass_on)
                passages.put(None)
            except Exception as failure:  # noqa: BLE001, the reader raises it
                passages.put(failure)

        threading.Thread(target=listen, daemon=True).start()
        try:
            while (passage := passages.get()) is not None:
                if isinstance(passage, Exception):
                    raise passage
                yield from passage
        finally:
            is_abandoned.set()

    def _hear(
        self, recording: _Recording, options: Options, take: Callable[[list[Segment]], None]
    ) -> tuple[str, str | None, float]:
        def on_passage(segments: list[tuple[float, float, str]]) -> None:
            take([Segment(start=start, end=end, text=text.strip()) for start, end, text in segments])

        text, language, duration, warnings = self._native.transcribe(recording, options_text(options), on_passage)
        for warning in warnings:
            warn(warning)
        return text, language, duration
