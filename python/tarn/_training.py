"""`tarn train`, as a function."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from tarn import _core
from tarn._console import console
from tarn._exit import in_library
from tarn._model import FilePath, Model
from tarn._recipes import fetch_pretrained, find_config, merged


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
    """Trains as the `tarn train` command does. `settings` stand for its `--set`, such as {"data.path": "photos"}.

    Ctrl-C saves a checkpoint, from which `resume=True` goes on.
    """
    configs = [find_config(path) for path in ([config] if isinstance(config, str | PathLike) else config)]
    if not configs:
        raise _core.Error("training needs a configuration")
    if resume and overwrite:
        raise _core.Error("resume and overwrite exclude each other")
    given = {key: value for key, value in (settings or {}).items() if value is not None}
    fetch_pretrained(configs, merged(configs, given))
    with in_library():
        return Model(_core.train(configs, given, out, weights, resume, overwrite, *console(verbose)))
