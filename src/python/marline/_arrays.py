"""Between NumPy's arrays and the engine's tensors."""

import copyreg
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import error
from ._types import NUMPY_NAMES, Path, dtype_name

Array: TypeAlias = NDArray[Any]
Tensors: TypeAlias = dict[str, _native.Tensor]


def to_tensor(value: ArrayLike, wanted: str | None = None, *, share: bool = False) -> _native.Tensor:
    """An array keeps its dtype; Python's numbers and lists take the one that is wanted, if they can.

    With `share` the tensor may read the array's own memory, and so must not outlive the call that it is made for.
    """
    array = np.asarray(value) if hasattr(value, "__array__") else _from_python(value, wanted)
    dtype = dtype_name(array.dtype)
    if not (array.flags.c_contiguous and array.dtype.isnative):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if (dtype, wanted) == ("f32", "bf16"):
        array = _rounded_to_bf16(array)
        dtype = "bf16"
    return _native.Tensor(dtype, array.shape, array.reshape(-1).view(np.uint8), share)


def _from_python(value: ArrayLike, wanted: str | None) -> Array:
    try:
        array = np.asarray(value)
        if wanted is None:
            return array.astype({"f": np.float32, "c": np.complex64}.get(array.dtype.kind, array.dtype))
        dtype = np.dtype(NUMPY_NAMES["f32" if wanted == "bf16" else wanted])
        are_integers = array.dtype.kind in "iu" and dtype.kind in "iu"
        if are_integers and not np.array_equal(array.astype(dtype), array):
            raise OverflowError(f"a number does not fit in {wanted}")
        fits = are_integers or array.size == 0 or np.can_cast(array.dtype, dtype, "same_kind")
        return array.astype(dtype) if fits else array
    except (ValueError, OverflowError) as cause:
        raise error("input", f"cannot make a tensor: {cause}") from None


def _rounded_to_bf16(array: Array) -> Array:
    """The upper halves, to the nearest with ties to even."""
    bits = array.reshape(-1).view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array.reshape(-1)), 0x7FC0, rounded).astype(np.uint16).reshape(array.shape)


def to_array(tensor: _native.Tensor) -> Array:
    """An array of the caller's own. NumPy has no `bf16`, which widens to `float32`."""
    dtype, shape, data = tensor.parts()
    if dtype == "bf16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
    return np.frombuffer(data, NUMPY_NAMES[dtype]).reshape(shape)


def merged(first: Tensors, second: Tensors) -> Tensors:
    """The weights of two diagrams, whose params of one name are one param."""
    for name in first.keys() & second.keys():
        if first[name] is not second[name] and not first[name].equals(second[name]):
            raise error("weights", f"the param `{name}` is given two different values; a scope keeps them apart")
    return first | second


def scoped(tensors: Tensors, scope: str) -> Tensors:
    return {f"{scope}.{name}": tensor for name, tensor in tensors.items()} if scope else tensors


def load_weights(path: Path) -> dict[str, Array]:
    """The tensors of a checkpoint's folder, or of a safetensors, GGUF, NumPy, JSON or PyTorch file."""
    return {name: to_array(tensor) for name, tensor in _native.load_tensors(path)}


def save_weights(path: Path, weights: Mapping[str, ArrayLike]) -> None:
    """Writes a `.safetensors`, `.npz` or `.json` file."""
    _native.save_tensors(path, [(name, to_tensor(value, share=True)) for name, value in weights.items()])


copyreg.pickle(_native.Tensor, lambda tensor: (_native.Tensor, (*tensor.parts(), False)))
