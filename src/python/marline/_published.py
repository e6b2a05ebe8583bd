"""What all published models share: their names, their loading and their pickles."""

import abc
import os
from typing import Any, Generic, Protocol, TypeVar

from . import _native
from ._diagram import Quantization
from ._errors import warn
from ._program import backend
from ._types import Path


class _Loaded(Protocol):
    def warnings(self) -> list[str]: ...


Loaded = TypeVar("Loaded", bound=_Loaded)


def located(model: Path) -> str:
    """A name that means the same from any folder."""
    return os.path.abspath(model) if os.path.exists(model) else os.fspath(model)


class Published(abc.ABC, Generic[Loaded]):
    def __init__(
        self,
        model: Path,
        *,
        revision: str | None = None,
        quantize: Quantization | None = None,
        threads: int | None = None,
    ) -> None:
        """Loads a Hugging Face id, downloading it if need be, or a folder in that layout, or a `.gguf` file.

        `revision` is a branch, tag or commit, and the attribute of that name is the commit that was loaded.
        `threads` gives the model a pool of its own; by default it shares one that has a thread for each core.
        """
        self._model = located(model)
        self._revision = revision
        self._quantize = quantize
        self._threads = threads
        self._open()

    @property
    def model(self) -> str:
        """The id, or the absolute path."""
        return self._model

    @property
    def revision(self) -> str | None:
        """The commit that was loaded, for a model from the Hub."""
        return self._revision

    @property
    def quantize(self) -> Quantization | None:
        return self._quantize

    @property
    def threads(self) -> int | None:
        return self._threads

    @abc.abstractmethod
    def _load(self, model: _native.Model, pool: _native.Backend) -> Loaded: ...

    def _open(self) -> None:
        model = _native.Model(self.model, self.revision, self.quantize)
        self._native = self._load(model, backend(self.threads))
        # A branch may have moved by the time that another machine reads the pickle.
        self._revision = model.commit() or self.revision
        for warning in self._native.warnings():
            warn(warning)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_native"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r}, revision={self.revision!r}, quantize={self.quantize!r})"
