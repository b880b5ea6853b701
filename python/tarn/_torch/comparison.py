"""A last guard against a wrong conversion: Tarn's first pass beside the traced one."""

from typing import Any

import torch

from tarn._torch.calls import Unsupported, leaves_of

# Shares of a norm. Rounding stays far below them, also where it moves values across a ReLU's kink.
MOST_IN_OUTPUTS = 0.05
MOST_IN_GRADIENTS = 0.25


def deviates(own: Any, wanted: Any, most: float) -> bool:
    with torch.no_grad():
        own, wanted = (torch.where(wanted.isfinite(), each, each.new_zeros(())).double() for each in (own, wanted))
        return not (own - wanted).norm() <= most * wanted.norm() + 1e-5 * wanted.numel() ** 0.5


def gradients_of(outputs: list[Any], sources: list[Any]) -> Any:
    """In one row, for the same random gradients of the outputs at each call."""
    dice = torch.Generator().manual_seed(0)
    seeds = [torch.randn(output.shape, generator=dice) for output in outputs]
    try:
        grads = torch.autograd.grad(outputs, sources, seeds, retain_graph=True, allow_unused=True)
    except RuntimeError as error:
        raise Unsupported(f"its backward pass fails: {error}") from None
    dense = (
        torch.zeros_like(source) if grad is None else grad.to_dense()
        for grad, source in zip(grads, sources, strict=True)
    )
    return torch.cat([grad.flatten() for grad in dense])


def compare(own: Any, wanted: Any, inputs: list[Any], weights: list[Any]) -> None:
    """No hook may see these gradients, and they may not go on into the graph that has made an input."""
    pairs = [*zip(leaves_of(own), leaves_of(wanted), strict=True)]
    if any(a.requires_grad != b.requires_grad or deviates(a, b, MOST_IN_OUTPUTS) for a, b in pairs):
        raise Unsupported("Tarn's results differ from PyTorch's")
    made = [tensor for tensor in inputs if tensor.grad_fn]
    sources = made[:1] or [tensor for tensor in (*inputs, *weights) if tensor.requires_grad]
    sources = [tensor for tensor in sources if not tensor._backward_hooks and not tensor.retains_grad]
    learning = [pair for pair in pairs if pair[1].grad_fn and pair[0] is not pair[1]]
    if len(made) > 1 or not sources or not learning:
        return
    got, right = (gradients_of([pair[side] for pair in learning], sources) for side in (0, 1))
    if deviates(got, right, MOST_IN_GRADIENTS):
        raise Unsupported("Tarn's gradients differ from PyTorch's")
