"""Functions that have weights."""

from typing import Any

import torch

from tarn._torch.graph import Graph
from tarn._torch.rules.table import require, rule, sizes


def filters(g: Graph, kind: str, input: Any, weight: Any, bias: Any, **window: Any) -> str:
    options = {key: sizes(value) for key, value in window.items()}
    options |= {"out_channels": g.result.shape[1], "kernel_size": list(weight.shape[2:]), "bias": bias is not None}
    return g.add(kind, [input], {"weight": weight, "bias": bias}, **options)


@rule("conv#d")
def conv(
    g: Graph,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> str:
    return filters(g, "conv", input, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)


@rule("conv_transpose#d")
def conv_transpose(
    g: Graph,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> str:
    window = {"stride": stride, "padding": padding, "output_padding": output_padding, "dilation": dilation}
    return filters(g, "conv_transpose", input, weight, bias, groups=groups, **window)


@rule("linear")
def linear(g: Graph, input: Any, weight: Any, bias: Any = None) -> str:
    tensors = {"weight": weight, "bias": bias}
    if input.dim() == 2:
        return g.add("linear", [input], tensors, out_features=len(weight), bias=bias is not None)
    shapes = {"weight": [*weight.shape, *[1] * (input.dim() - 2)]}
    return g.along(
        -1, "conv", [input], tensors, shapes=shapes, out_channels=len(weight), kernel_size=1, bias=bias is not None
    )


def affine(weight: Any, bias: Any) -> dict[str, Any]:
    require((weight is None) == (bias is None), "it has only one of a weight and a bias")
    return {"weight": weight, "bias": bias}


@rule("batch_norm")
def batch_norm(
    g: Graph,
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> str:
    require(running_mean is not None, "it keeps no running statistics")
    counters = [name.removesuffix("running_mean") + "num_batches_tracked" for name in g.names_of(running_mean)]
    count = next((g.state[name] for name in counters if name in g.state), torch.tensor(0))
    tensors = affine(weight, bias) | {
        "running_mean": running_mean,
        "running_var": running_var,
        "num_batches_tracked": count,
    }
    name = g.add("batch_norm", [input], tensors, eps=eps, momentum=momentum, affine=weight is not None)
    g.layers[name].frozen += [] if training else ["running_mean"]
    return name


@rule("group_norm")
def group_norm(g: Graph, input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> str:
    return g.add("group_norm", [input], affine(weight, bias), num_groups=num_groups, eps=eps, affine=weight is not None)


@rule("instance_norm")
def instance_norm(
    g: Graph, input: Any, running_mean: Any = None, weight: Any = None, bias: Any = None, eps: float = 1e-5, **_: Any
) -> str:
    require(running_mean is None, "it keeps running statistics")
    return g.add("instance_norm", [input], affine(weight, bias), eps=eps, affine=weight is not None)


@rule("layer_norm")
def layer_norm(
    g: Graph, input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> str:
    require(isinstance(sizes(normalized_shape), int), "it normalises over several axes")
    return g.along(-1, "layer_norm", [input], affine(weight, bias), eps=eps, affine=weight is not None)


@rule("prelu")
def prelu(g: Graph, input: Any, weight: Any) -> str:
    return g.add("prelu", [input], {"weight": weight}, num_parameters=weight.numel())
