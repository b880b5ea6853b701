"""What changes a module's results or gradients without showing in the operations of its forward pass."""

from collections.abc import Iterable
from typing import Any

import torch

from tarn import _core
from tarn._torch.calls import Refusal

NO_HOOKS = "Tarn derives the gradients from the forward pass alone, and would train without it"
BACKWARD = ("backward", "backward_pre", "post_accumulate_grad", "global_backward", "global_backward_pre")
FORWARD = ("forward", "forward_pre", "global_forward", "global_forward_pre")


def check_module(module: Any) -> None:
    if not isinstance(module, torch.nn.Module) or any(kind.__name__ == "ScriptModule" for kind in type(module).__mro__):
        raise _core.Error(f"expected a torch.nn.Module that is not scripted, got {type(module).__name__}")


def place_of(name: str, part: Any) -> str:
    return f'"{name}" ({type(part).__name__})' if name else type(part).__name__


def places_in(module: Any) -> dict[int, str]:
    return {id(part): place_of(name, part) for name, part in module.named_modules()}


def refuse_hooks(owners: Iterable[tuple[str, Any]], kinds: Iterable[str], what: str, cause: str) -> None:
    """PyTorch has no public way to list hooks, and its older versions lack some kinds."""
    for place, owner in [("every module", torch.nn.modules.module), *owners]:
        if any(getattr(owner, f"_{kind}_hooks", None) for kind in kinds):
            raise Refusal(place, what, cause)


def custom_backward(tensor: Any) -> str | None:
    """The name of the autograd Function that gave a tensor, if one did."""
    node = tensor.grad_fn
    return type(node).__name__ if isinstance(node, torch.autograd.function.BackwardCFunction) else None
