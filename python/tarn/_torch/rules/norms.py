"""The normalisation layers."""

from collections.abc import Sequence
from typing import Any

from tarn._torch.graph import Graph, require
from tarn._torch.layouts import Layout
from tarn._torch.rules.elements import formula
from tarn._torch.rules.reductions import variance
from tarn._torch.rules.table import rule
from tarn._torch.views import View


def scaled(g: Graph, input: View, weight: View | None, bias: View | None, shape: Sequence[int]) -> View:
    input = input if weight is None else formula(g, "{0} * {1}", input, g.reshape(weight, shape))
    return input if bias is None else formula(g, "{0} + {1}", input, g.reshape(bias, shape))


def standardized(g: Graph, input: View, axes: Sequence[int], eps: float) -> View:
    spread, offsets = variance(g, input, axes)
    return formula(g, "{0} * {1}", offsets, formula(g, "1 / sqrt({0} + {1})", spread, eps))


def normed(layout: Layout, kind: str, input: View, weight: Any, bias: Any, more: Any = None, **options: Any) -> View:
    """A layer has both a weight and a bias, or neither."""
    is_affine = weight is not None and bias is not None
    tensors = ({"weight": weight, "bias": bias} if is_affine else {}) | (more or {})
    result = layout.apply(kind, [input], input.shape, tensors, affine=is_affine, **options)
    channels = layout.groups[1][0][0]
    shape = [input.shape[channels], *[1] * (input.rank - channels - 1)]
    return result if is_affine else scaled(layout.g, result, weight, bias, shape)


@rule("native_batch_norm")
def batch_norm(
    g: Graph, input: View, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float
) -> View:
    if mean is None:
        result = standardized(g, input, [0, *range(2, input.rank)], eps)
        return scaled(g, result, weight, bias, [input.shape[1], *[1] * (input.rank - 2)])
    statistics, first = {"running_mean": mean, "running_var": var}, len(g.layers)
    result = normed(Layout.by_rows(g, input), "batch_norm", input, weight, bias, statistics, eps=eps, momentum=momentum)
    for layer in g.layers[first:]:
        layer.frozen += ["running_mean"] if "running_mean" in layer.tensors and not training else []
    return result


@rule("native_group_norm")
def group_norm(g: Graph, input: View, weight: Any, bias: Any, *sizes: Any) -> View:
    return normed(Layout.by_rows(g, input), "group_norm", input, weight, bias, num_groups=sizes[3], eps=sizes[4])


@rule("instance_norm", whole=True)
def instance_norm(
    g: Graph, input: View, running_mean: Any = None, weight: Any = None, bias: Any = None, eps: float = 1e-5, **_: Any
) -> View:
    require(running_mean is None, "it keeps running statistics")
    return normed(Layout.by_rows(g, input), "instance_norm", input, weight, bias, eps=eps)


@rule("native_layer_norm")
def layer_norm(g: Graph, input: View, shape: list[int], weight: Any, bias: Any, eps: float) -> View:
    if len(shape) > 1:
        return scaled(g, standardized(g, input, range(-len(shape), 0), eps), weight, bias, shape)
    return normed(Layout.of(g, input, [-1], as_channels=True), "layer_norm", input, weight, bias, eps=eps)


@rule("local_response_norm", whole=True)
def lrn(g: Graph, input: View, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1) -> View:
    return Layout.by_rows(g, input).apply("lrn", [input], g.shape, size=size, alpha=alpha, beta=beta, k=k)
