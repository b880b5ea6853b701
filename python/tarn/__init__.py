"""Train small convolutional networks on a CPU: from a folder or a recipe, from arrays, or from a PyTorch module."""

from typing import Any, TypeVar, cast

from tarn import _libstdcxx  # noqa: F401  (it has to come before the module)
from tarn._core import Error
from tarn._core import __file__ as _module_file
from tarn._core import version as __version__
from tarn._model import Features, Model, load
from tarn._training import Look, look, recipes, train

__all__ = ["Error", "FallbackWarning", "Features", "Look", "Model", "__version__"]
__all__ += ["accelerate", "from_torch", "load", "look", "recipes", "train"]

# Python prefers a module for its own version, which the distribution "tarn" of 0.2.0 has in the same folder.
if not _module_file.endswith(".abi3.so"):
    raise ImportError(f"{_module_file} is from an older Tarn. Run `pip uninstall tarn tarn-nn`, and install anew.")

Module = TypeVar("Module")


class FallbackWarning(UserWarning):
    """Says which part of an accelerated module stays in PyTorch, and why."""


def accelerate(module: Module, **tables: Any) -> Module:
    """A `torch.nn.Module` with the very same parameters and buffers, whose forward and backward pass run in Tarn.

    What Tarn cannot take stays in PyTorch, with a FallbackWarning. The one table is `device`.
    """
    from tarn._torch import accelerate

    return cast(Module, accelerate.accelerate(module, tables))


def from_torch(module: Any, example: Any, **tables: Any) -> Model:
    """A copy of a PyTorch module, which is left as it is. `example` is one batch of its input.

    The tables may be `device` and `task`. Raises Error at what Tarn cannot express, and names its place in the module.
    """
    from tarn._torch.convert import convert  # PyTorch is no dependency of the rest

    return convert(module, example, tables)
