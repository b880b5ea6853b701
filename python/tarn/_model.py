"""A model in memory."""

import json
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tarn import _core
from tarn._arrays import Labelled, as_numpy, as_samples, in_own_order, labelled
from tarn._console import console
from tarn._exit import in_library

FilePath = str | PathLike[str]
Prediction = dict[str, Any]
Weights = dict[str, NDArray[Any]]
TABLES = ("optimizer", "schedule", "loss", "augment", "data", "task", "seed")


class Features(NamedTuple):
    """A row of `values` for each sample, and the file that it came from. `origin` names the model and the layer."""

    values: NDArray[np.float32]
    places: list[str]
    origin: str


class Origin(NamedTuple):
    """What a model knows of the PyTorch module that it was made of."""

    # By the module's names: the shapes, the model's own names, and what has none.
    shapes: dict[str, tuple[int, ...]]
    own_names: dict[str, str]
    unused: Weights
    # By the model's names.
    frozen: list[str]

    def renamed(self, weights: Weights) -> Weights:
        return {
            name: self.unused[name].copy() if name in self.unused else weights[self.own_names[name]].reshape(shape)
            for name, shape in self.shapes.items()
        }


class Model:
    """From `load`, `train` or `from_torch`. Threads may share one, and take turns.

    An array holds a batch of raw samples, channels first, in which bytes count from 0 to 1, and uint16 as in the files
    that the model was trained on. A model that was trained with a normalisation applies it.
    """

    def __init__(
        self, learner: _core.Learner, tables: dict[str, Any] | None = None, origin: Origin | None = None
    ) -> None:
        self._learner, self._tables, self._origin = learner, tables or {}, origin
        for name in origin.frozen if origin else ():
            learner.freeze(name)
        self._lock = threading.Lock()
        self._was_given_normalization = False
        self._describe()

    def _describe(self) -> None:
        self.task, shape, output, self.classes, self._unit_of_uint16 = self._learner.describe()
        self.input_shape, self.output_shape = tuple(shape), tuple(output)
        self.history = self._learner.history()

    def __getstate__(self) -> dict[str, Any]:
        with TemporaryDirectory() as folder:
            self.save(path := Path(folder, "model.safetensors"))
            state = {"file": path.read_bytes()}
        return state | {name: value for name, value in vars(self).items() if name not in ("_learner", "_lock")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with TemporaryDirectory() as folder, in_library():
            (path := Path(folder, "model.safetensors")).write_bytes(state.pop("file"))
            tables = {name: table for name, table in state["_tables"].items() if name not in ("model", "task")}
            Model.__init__(self, _core.load(path, tables), origin=state["_origin"])
        vars(self).update(state)

    def __repr__(self) -> str:
        return f"<tarn.Model to {self.task} {list(self.input_shape)}>"

    def __call__(self, x: Any) -> NDArray[np.float32]:
        """The outputs of the last layer, in inference mode."""
        with self._lock, in_library():
            return self._learner.outputs(as_samples(x, self._unit_of_uint16))

    def fit(
        self, x: Any, y: Any = None, *, validation: tuple[Any, Any] | None = None, verbose: bool = True, **options: Any
    ) -> list[dict[str, Any]]:
        """Trains on, with a fresh optimizer, and returns each epoch's figures.

        `y` has a class for each sample or each pixel, or else numbers. The options are the keys of `[train]`, `task`,
        `seed`, and as dicts `optimizer`, `schedule`, `loss`, `augment` and `data` (`validation`, `mean`, `std`).
        `validation` is a further `(x, y)` to score after each epoch. Arrays are read where they lie, also on a disk.
        Without `y`, `x` lists files, for a task that needs no targets. Ctrl-C leaves the model as far as it has come.
        """
        tables = {key: options.pop(key) for key in TABLES if key in options} | {"train": options}
        loss = tables["loss"].get("type") if isinstance(tables.get("loss"), dict) else None
        if validation is not None and (y is None or not isinstance(validation, tuple | list) or len(validation) != 2):
            raise _core.Error(
                'validation is a pair (x, y), beside x and y. For a share, give data={"validation": 0.1}.'
            )
        if y is not None:
            read = partial(self._labelled, task=str(tables.get("task", self.task)), loss=loss)
            train = partial(self._learner.fit, read(x, y), validation and read(*validation))
        elif (paths := paths_in(x)) is not None:
            train = partial(self._learner.fit_files, paths)
        else:
            raise _core.Error("fit takes x and y, or a list of files for a task that needs no targets")
        with self._lock, in_library():
            try:
                train(tables, *console(verbose))
            finally:
                self._describe()
        self._was_given_normalization |= bool({"mean", "std"} & set(tables.get("data") or ()))
        return self.history

    def _labelled(self, x: Any, y: Any, task: str, loss: str | None) -> Labelled:
        return labelled(x, y, self.output_shape, task, loss, self._unit_of_uint16)

    def evaluate(self, x: Any = None, y: Any = None, *, out: FilePath | None = None) -> dict[str, Any]:
        """What `tarn eval --json` prints: for samples and targets as `fit` takes them, or for the run's test data.

        In place of those, `x` may be a folder of other data, or a dict of settings such as {"data.test_path": "new"}.
        For files, `out` names a report to write.
        """
        if y is None and not (x is None or isinstance(x, Mapping | str | PathLike)):
            raise _core.Error('evaluate takes x and y, a folder, or settings such as {"data.test_path": "new_photos"}')
        if y is not None and out is not None:
            raise _core.Error("out needs files, of which to write a report")
        with self._lock, in_library():
            if isinstance(x, str | PathLike):
                text, notes = self._learner.evaluate_files([x], {}, out)
            elif y is None:
                text, notes = self._learner.evaluate_files([], dict(x or {}), out)
            else:
                text, notes = self._learner.evaluate_arrays(self._labelled(x, y, self.task, None)), []
        for note in notes:
            print(note, file=sys.stderr)
        return dict(json.loads(text))

    def predict(self, source: FilePath | Sequence[FilePath] | Any, *, out: FilePath | None = None) -> list[Prediction]:
        """What `tarn predict --json` prints for files or folders, or the same for each sample of an array.

        Masks and restored images go into the folder `out`, or else into each prediction as "image".
        """
        with self._lock, in_library():
            if (paths := paths_in(source)) is not None:
                found, notes = self._learner.predict_files(paths, out)
                warn_of(notes)
                return [prediction_of(text, image) for text, image, _ in found]
            rows = self._rows(source)
            if out is not None:
                raise _core.Error("out needs files, after which to name the predictions")
            return [prediction_of(*self._learner.predict_values(row)) for row in rows]

    def _rows(self, source: Any) -> Iterator[NDArray[Any]]:
        batch = as_samples(source, self._unit_of_uint16)
        if self.input_shape not in (batch.shape, batch.shape[1:]):
            raise _core.Error(
                f"x: expected samples of {list(self.input_shape)}, got {list(batch.shape)}. "
                "predict_image and predict_sound take other sizes."
            )
        # The library multiplies bytes too, which rounds otherwise than dividing does.
        scale = 1 / np.float32(255 if batch.dtype == np.uint8 else 1)
        return (row * np.float32(scale) for row in batch.reshape(-1, *self.input_shape))

    def features(self, source: FilePath | Sequence[FilePath] | Any, layer: str = "") -> Features:
        """What a layer gives for files, folders or an array of samples: pooled by default, or a map like "stage3"."""
        with self._lock, in_library():
            if (paths := paths_in(source)) is not None:
                values, places, origin, notes = self._learner.features_of_files(paths, layer)
            else:
                values, places, origin, notes = self._learner.features_of_rows(np.array([*self._rows(source)]), layer)
        warn_of(notes)
        return Features(values, places, origin)

    def nearest(
        self, queries: Features, among: Features, count: int = 5
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """For each query, the rows of `among` that are most like it, and their cosines."""
        asked, known = (np.ascontiguousarray(side.values, np.float32) for side in (queries, among))
        with self._lock, in_library():
            return self._learner.nearest(asked, queries.origin, known, among.origin, count)

    def predict_image(self, image: Any) -> Prediction:
        """For [height, width] or [height, width, channels] of any size: uint8, uint16, or floats from 0 to 1."""
        pixels = in_own_order(as_numpy(image, "image"))
        if pixels.dtype.kind != "f" and pixels.dtype not in (np.uint8, np.uint16):
            raise _core.Error(f"image: holds {pixels.dtype}, which does not say what white is. Use uint8 or floats.")
        pixels = np.ascontiguousarray(np.atleast_3d(pixels), np.float32 if pixels.dtype.kind == "f" else None)
        with self._lock, in_library():
            return prediction_of(*self._learner.predict_image(pixels[None]))

    def predict_sound(self, samples: Any, rate: int) -> Prediction:
        """For one channel of floats from -1 to 1, of any length and rate."""
        sound = as_numpy(samples, "samples")
        if sound.ndim != 1 or sound.dtype.kind != "f":
            raise _core.Error(f"samples: expected one axis of floats, got {sound.dtype} {list(sound.shape)}")
        with self._lock, in_library():
            return prediction_of(*self._learner.predict_sound(np.ascontiguousarray(sound, np.float32), rate))

    def state_dict(self) -> Weights:
        """Copies of the weights and statistics, under PyTorch's names and in its layouts."""
        if self._was_given_normalization:
            warnings.warn("these weights expect inputs normalised by the mean and std that fit was given", stacklevel=2)
        with self._lock, in_library():
            weights = self._learner.weights()
        return self._origin.renamed(weights) if self._origin else weights

    def save(self, path: FilePath) -> None:
        """Writes a model file, for `load`, the `tarn` command, C and C++."""
        with self._lock, in_library():
            self._learner.save(path)

    def export(self, path: FilePath, *, normalize: bool = False, decode: bool = False) -> None:
        """Writes an ONNX file, as `tarn export` does.

        With `normalize`, the graph takes raw values. With `decode`, it goes from one image to its boxes or points.
        """
        with self._lock, in_library():
            if decode:
                self._learner.export_decoded(path)
            else:
                self._learner.export(path, normalize)


def paths_in(source: Any) -> Sequence[FilePath] | None:
    paths = [source] if isinstance(source, str | PathLike) else source
    return (
        paths if isinstance(paths, list | tuple) and all(isinstance(path, str | PathLike) for path in paths) else None
    )


def warn_of(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=3)


def prediction_of(text: str, image: NDArray[Any] | None, out_of_range: bool = False) -> Prediction:
    if out_of_range:
        warnings.warn("a sample's values are far outside the range of the training data", stacklevel=3)
    prediction = {key: value for key, value in json.loads(text).items() if (key, value) != ("file", "")}
    if image is not None:
        prediction["image"] = image.squeeze(tuple(axis for axis in (0, 3) if image.shape[axis] == 1))
    return prediction


def load(path: FilePath, **tables: Any) -> Model:
    """Opens a model file, a run's folder or a pretrained "timm/NAME".

    The tables may be `device`, `predict`, `data` and `task`, and for the last `model`, with another `input`.
    """
    check_tables(tables, "device", "predict", "data", "task", "model")
    with in_library():
        return Model(_core.load(path, tables), tables)


def check_tables(tables: dict[str, Any], *known: str) -> None:
    for name in tables.keys() - set(known):
        raise _core.Error(f'unknown table "{name}". Choose among {", ".join(known)}.')
