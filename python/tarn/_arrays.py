"""From the arrays that people have to those that the library takes."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tarn import _core

# So many bytes of an array are looked at together, which bounds the memory for that.
PIECE_BYTES = 1 << 24


class Labelled(NamedTuple):
    """Samples and their targets, which the library reads where they lie, each times its scale."""

    x: NDArray[Any]
    x_scale: float
    y: NDArray[Any]
    y_scale: float
    has_classes: bool


def as_numpy(values: Any, name: str) -> NDArray[Any]:
    """From a NumPy array, a DLPack tensor or nested lists."""
    try:
        values = values.detach() if hasattr(values, "detach") else values
        is_foreign = hasattr(values, "__dlpack__") and not hasattr(values, "__array__")
        array: NDArray[Any] = np.from_dlpack(values) if is_foreign else np.asarray(values)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise _core.Error(f"{name}: is no array in this machine's memory: {error}") from error
    if array.dtype.kind not in "biuf":
        raise _core.Error(f"{name}: holds {array.dtype}, and not numbers")
    return array


def in_own_order(array: NDArray[Any]) -> NDArray[Any]:
    """With this machine's order of bytes."""
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def scale_of(array: NDArray[Any], name: str, unit: float | None) -> float:
    """For an array that may hold pixels. `unit` is the uint16 that stands for 1, if the model's training data says."""
    if array.dtype.kind != "u" or array.itemsize != 2:
        return float(1 / np.float32(255 if array.dtype == np.uint8 else 1))
    if unit is None:
        raise _core.Error(
            f"{name}: holds uint16, and the model was not trained on files that say what those count. "
            f"Give floats: {name} / 65535 for the pixels of a 16-bit image, or {name}.astype(float) for plain numbers."
        )
    return 1 / unit


def as_samples(values: Any, unit_of_uint16: float | None) -> NDArray[Any]:
    array = in_own_order(as_numpy(values, "x"))
    if array.dtype == np.uint16:
        return np.ascontiguousarray(array * np.float32(scale_of(array, "x", unit_of_uint16)))
    return np.ascontiguousarray(array, np.uint8 if array.dtype == np.uint8 else np.float32)


def pieces_of(array: NDArray[Any]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Runs of rows, each with the number of its first."""
    rows = max(PIECE_BYTES // max(array[:1].nbytes, 1), 1)
    return ((first, array[first : first + rows]) for first in range(0, len(array), rows))


def finite(values: Any, name: str) -> NDArray[Any]:
    array = np.atleast_1d(as_numpy(values, name))
    for first, piece in pieces_of(array) if array.dtype.kind == "f" else ():
        if not (fits := np.abs(piece) <= np.finfo(np.float32).max).all():
            raise _core.Error(f"{name}: sample {first + np.argwhere(~fits)[0][0]} holds NaN or infinity")
    return array


def labelled(x: Any, y: Any, output: tuple[int, ...], task: str, loss: str | None, unit: float | None) -> Labelled:
    """`output` is the shape of one of the model's."""
    targets = as_targets(finite(y, "y"), output, task, loss, unit)
    samples = finite(x, "x")
    return Labelled(samples, scale_of(samples, "x", unit), *targets)


def as_targets(
    y: NDArray[Any], output: tuple[int, ...], task: str, loss: str | None, unit_of_uint16: float | None
) -> tuple[NDArray[Any], float, bool]:
    """With their scale, and whether they are a class for each sample."""
    fields = _core.fields_of(task)
    sides, width = [size for size in y.shape[1:] if size > 1], math.prod(y.shape[1:])
    if len(sides) > 1 and sides not in ([size for size in shape if size > 1] for shape in (output, output[1:])):
        raise _core.Error(
            f"y: has {list(y.shape[1:])} for a sample, but the model gives {list(output)}, channels first"
        )
    if "image" in fields and y.dtype.kind == "u" and y.itemsize <= 2:
        return y, scale_of(y, "y", unit_of_uint16), False
    is_binary = loss == "bce_with_logits"
    if width == math.prod(output):
        if is_binary and y.size and not 0 <= y.min() <= y.max() <= 1:
            raise _core.Error(f"y: runs from {y.min()} to {y.max()}, but {loss} needs values from 0 to 1")
        may_be_image = (width > 1 and y.dtype == np.uint8) or (len(sides) > 1 and y.dtype == np.uint16)
        if may_be_image and "values" in fields and not is_binary:
            raise _core.Error(
                f'y: {y.dtype} is taken as an image only with task="restore". Give floats for other targets.'
            )
    is_whole = y.dtype.kind != "f" or all((piece == np.round(piece)).all() for _, piece in pieces_of(y))
    if width == 1 and is_whole and "labels" not in fields:
        one_number = math.prod(output) == 1 and (y.dtype.kind == "f" or ("values" in fields and not is_binary))
        return y.reshape(-1), 1, not one_number
    if "label" in fields and loss in (None, "cross_entropy") and y.shape[1:] == output:
        if not (is_whole and (y >= 0).all() and (y.sum(1) == 1).all()):
            raise _core.Error('y: is not one-hot. For numbers to predict, give task="regress" or a loss such as "mse".')
        return y.argmax(1), 1, y.ndim == 2
    return y, 1, False
