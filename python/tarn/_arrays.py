"""From the arrays that people have to those that the library takes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tarn import _core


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
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def from_uint16(array: NDArray[Any], name: str, unit: float | None) -> NDArray[np.float32]:
    """`unit` is the value that stands for 1, if the model's training data says."""
    if unit is None:
        raise _core.Error(
            f"{name}: holds uint16, and the model was not trained on files that say what those count. "
            f"Give floats: {name} / 65535 for the pixels of a 16-bit image, or {name}.astype(float) for plain numbers."
        )
    return np.ascontiguousarray(array / np.float32(unit))


def as_samples(values: Any, unit_of_uint16: float | None) -> NDArray[Any]:
    array = as_numpy(values, "x")
    if array.dtype == np.uint16:
        return from_uint16(array, "x", unit_of_uint16)
    return np.ascontiguousarray(array, np.uint8 if array.dtype == np.uint8 else np.float32)


def check_finite(array: NDArray[Any], name: str) -> None:
    if array.dtype.kind == "f" and array.size and not np.isfinite([array.min(), array.max()]).all():
        raise _core.Error(f"{name}: sample {np.argwhere(~np.isfinite(array))[0][0]} holds NaN or infinity")


def as_targets(
    values: Any, output: tuple[int, ...], task: str, loss: str | None, unit_of_uint16: float | None
) -> NDArray[Any]:
    """A class for each sample as int64, and all else as float32. `output` is the shape of one of the model's."""
    fields = _core.fields_of(task)
    y = np.atleast_1d(as_numpy(values, "y"))
    check_finite(y, "y")
    sides, width = [size for size in y.shape[1:] if size > 1], math.prod(y.shape[1:])
    if len(sides) > 1 and sides not in ([size for size in shape if size > 1] for shape in (output, output[1:])):
        raise _core.Error(
            f"y: has {list(y.shape[1:])} for a sample, but the model gives {list(output)}, channels first"
        )
    if "image" in fields and y.dtype == np.uint8:
        return np.ascontiguousarray(y * np.float32(1 / 255))
    if "image" in fields and y.dtype == np.uint16:
        return from_uint16(y, "y", unit_of_uint16)
    is_binary = loss == "bce_with_logits"
    if width == math.prod(output):
        if is_binary and y.size and not 0 <= y.min() <= y.max() <= 1:
            raise _core.Error(f"y: runs from {y.min()} to {y.max()}, but {loss} needs values from 0 to 1")
        may_be_image = (width > 1 and y.dtype == np.uint8) or (len(sides) > 1 and y.dtype == np.uint16)
        if may_be_image and "values" in fields and not is_binary:
            raise _core.Error(
                f'y: {y.dtype} is taken as an image only with task="restore". Give floats for other targets.'
            )
    is_whole = bool((y == np.round(y)).all()) if y.dtype.kind == "f" else True
    if width == 1 and is_whole and "labels" not in fields:
        one_number = math.prod(output) == 1 and (y.dtype.kind == "f" or ("values" in fields and not is_binary))
        return np.ascontiguousarray(y.reshape(-1), np.float32 if one_number else np.int64)
    if "label" in fields and loss in (None, "cross_entropy") and y.shape[1:] == output:
        if not (is_whole and (y >= 0).all() and (y.sum(1) == 1).all()):
            raise _core.Error('y: is not one-hot. For numbers to predict, give task="regress" or a loss such as "mse".')
        return np.ascontiguousarray(y.argmax(1), np.int64)
    return np.ascontiguousarray(y, np.float32)
