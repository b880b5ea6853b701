"""The configurations that come with the package, and the weights that they name."""

import sys
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from tarn import _core
from tarn._exit import in_library


def find_config(path: str | PathLike[str]) -> Path:
    """The file itself if it is there, or else the package's own, such as configs/tasks/photos.toml."""
    own = Path(__file__).parent / path
    return own if own.is_file() and not Path(path).exists() else Path(path)


def merged(configs: Sequence[str | PathLike[str]], settings: dict[str, Any]) -> dict[str, Any]:
    with in_library():
        tables: dict[str, Any] = tomllib.loads(f"all = {_core.merged(configs, settings)}")["all"]
    return tables


def fetch_model(name: str, folders: Sequence[Path]) -> None:
    """Puts one of timm's models into the hub's cache, if that can be done. Opening it reports whatever is amiss."""
    owner, _, model = name.partition("/")
    if owner != "timm" or model.partition(".")[0] not in _core.architectures():
        return
    if any((folder / name).exists() for folder in folders):
        return
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    except ImportError:
        return
    try:
        for file in ("config.json", "model.safetensors"):
            if not isinstance(try_to_load_from_cache(name, file), str):
                hf_hub_download(name, file)
    except Exception as error:  # the hub's client has no common base for its errors
        print(f"cannot fetch {name}: {error}", file=sys.stderr)


def fetch_pretrained(configs: Sequence[str | PathLike[str]], tables: dict[str, Any]) -> None:
    with suppress(KeyError, TypeError):
        fetch_model(str(tables["model"]["pretrained"]), [Path(), *(Path(config).parent for config in configs)])
