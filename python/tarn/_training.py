"""`tarn train`, `tarn look` and `tarn recipes`, as functions."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from tarn import _core
from tarn._console import console
from tarn._exit import in_library
from tarn._model import FilePath, Model


class Look(NamedTuple):
    """The page that was written, what was chosen and why, and what would stop the training."""

    page: Path
    notes: list[str]
    problems: list[str]


def find_config(path: FilePath) -> FilePath:
    """The file itself if it is there, or else the package's own, such as configs/zoo/lenet5.toml."""
    own = Path(__file__).parent / path
    return own if str(path).startswith("configs/") and own.is_file() and not Path(path).exists() else path


def words_of(
    config: FilePath | Sequence[FilePath], settings: Mapping[str, Any] | None
) -> tuple[list[FilePath], dict[str, Any]]:
    sources = [find_config(path) for path in ([config] if isinstance(config, str | PathLike) else config)]
    if not sources:
        raise _core.Error("training needs a configuration, a recipe or a folder")
    return sources, {key: value for key, value in (settings or {}).items() if value is not None}


def recipes() -> dict[str, str]:
    """The name of each ready recipe, and what it is for."""
    return _core.recipes()


def look(
    config: FilePath | Sequence[FilePath], settings: Mapping[str, Any] | None = None, *, out: FilePath = "look.html"
) -> Look:
    """Writes a page about the data that `train` would get from the same arguments."""
    with in_library():
        return Look(*_core.look(*words_of(config, settings), out))


def train(
    config: FilePath | Sequence[FilePath],
    settings: Mapping[str, Any] | None = None,
    *,
    out: FilePath | None = None,
    weights: FilePath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> Model:
    """Trains as the `tarn train` command does: on a folder, or by recipes and TOML files.

    `settings` stand for its `--set`, such as {"train.minutes": 1}. Ctrl-C saves a checkpoint, from which `resume=True`
    goes on.
    """
    if resume and overwrite:
        raise _core.Error("resume and overwrite exclude each other")
    with in_library():
        return Model(_core.train(*words_of(config, settings), out, weights, resume, overwrite, *console(verbose)))
