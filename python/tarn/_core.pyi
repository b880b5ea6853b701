from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]
_Table: TypeAlias = dict[str, Any]
_Write: TypeAlias = Callable[[str], None] | None
_Answer: TypeAlias = tuple[str, NDArray[Any] | None, bool]

version: str

class Error(RuntimeError): ...

class Learner:
    def describe(self) -> tuple[str, list[int], list[int], list[str]]: ...
    def fit(
        self, x: NDArray[Any], y: NDArray[Any], tables: _Table, write: _Write, redraws: bool, /
    ) -> list[_Table]: ...
    def outputs(self, x: NDArray[Any], /) -> NDArray[Any]: ...
    def predict_files(self, paths: Sequence[_Path], out: _Path | None, /) -> tuple[list[_Answer], list[str]]: ...
    def predict_values(self, values: NDArray[Any], /) -> _Answer: ...
    def predict_image(self, pixels: NDArray[Any], /) -> _Answer: ...
    def predict_sound(self, samples: NDArray[Any], rate: int, /) -> _Answer: ...
    def weights(self) -> dict[str, NDArray[Any]]: ...
    def save(self, path: _Path, /) -> None: ...

def load(path: _Path, tables: _Table, /) -> Learner: ...
def assemble(
    shape: Sequence[int],
    layers: Sequence[tuple[str, list[str], _Table, str]],
    weights: dict[str, NDArray[Any]],
    frozen: list[str],
    tables: _Table,
    /,
) -> Learner: ...
def train(
    configs: Sequence[_Path],
    settings: _Table,
    out: _Path | None,
    weights: _Path | None,
    resume: bool,
    overwrite: bool,
    write: _Write,
    redraws: bool,
    /,
) -> tuple[Path, list[_Table]]: ...
def merged(configs: Sequence[_Path], settings: _Table, /) -> str: ...
def run_program(words: Sequence[_Path], /) -> int: ...
