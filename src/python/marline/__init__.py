"""A CPU tensor engine whose programs are typed string diagrams."""

import os as _os

from . import _native
from ._arrays import load_weights, save_weights
from ._builder import Builder, Wire, trace
from ._diagram import Definition, Diagram, load
from ._errors import DTypeError, Error, FileError, InputError, ModelWarning, PanicError, ShapeError
from ._generation import Completion, Generator, Logprob, Sampling, Stream, ToolCall, TopLogprob
from ._images import ImageClassifier, ImageEmbedder
from ._program import Program
from ._rules import Rule
from ._session import ExecutionMode, GraphOptimizationLevel, InferenceSession, NodeArg, SessionOptions
from ._speech import Segment, Transcriber, Transcript
from ._texts import Embedder, Entity, Prediction, Ranked, Reranker, Tagger, TextClassifier
from ._torch import from_torch
from ._types import Dim, Port

__version__: str = _native.VERSION

__all__ = [
    "Builder",
    "Completion",
    "DTypeError",
    "Definition",
    "Diagram",
    "Dim",
    "Embedder",
    "Entity",
    "Error",
    "ExecutionMode",
    "FileError",
    "Generator",
    "GraphOptimizationLevel",
    "ImageClassifier",
    "ImageEmbedder",
    "InferenceSession",
    "InputError",
    "Logprob",
    "ModelWarning",
    "NodeArg",
    "PanicError",
    "Port",
    "Prediction",
    "Program",
    "Ranked",
    "Reranker",
    "Rule",
    "Sampling",
    "Segment",
    "SessionOptions",
    "ShapeError",
    "Stream",
    "Tagger",
    "TextClassifier",
    "ToolCall",
    "TopLogprob",
    "Transcriber",
    "Transcript",
    "Wire",
    "from_torch",
    "load",
    "load_weights",
    "save_weights",
    "trace",
]

if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )
