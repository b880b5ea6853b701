"""A rule for each of PyTorch's functions. It has the function's arguments, and returns the layer of each result."""

from collections.abc import Callable
from typing import Any

import torch

from tarn._torch.graph import Graph, Unsupported

Rule = Callable[..., str | list[str]]
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """In a name, # stands for 1, 2 and 3."""

    def register(function: Rule) -> Rule:
        RULES.update({name.replace("#", axes): function for name in names.split() for axes in "123"})
        return function

    return register


def require(condition: Any, cause: str) -> None:
    if not condition:
        raise Unsupported(cause)


def sizes(value: Any) -> Any:
    """PyTorch lets a list of one stand for all axes, and an empty one for the default."""
    if not isinstance(value, list | tuple):
        return value
    return list(value) if len(value) > 1 else next(iter(value), None)


# Layers with weights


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


# Windows


@rule("max_pool#d max_pool#d_with_indices")
def max_pool(
    g: Graph,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> str:
    window = {"kernel_size": kernel_size, "stride": stride, "padding": padding, "dilation": dilation}
    name = g.add("max_pool", [input], ceil_mode=ceil_mode, **{key: sizes(value) for key, value in window.items()})
    if isinstance(g.result, tuple):
        g.winners[id(g.result[1])] = name
    return name


@rule("max_unpool#d")
def max_unpool(g: Graph, input: Any, indices: Any, *_: Any, **__: Any) -> str:
    require(id(indices) in g.winners, "its indices are not those of a max pooling")
    return g.add("max_unpool", [input], pool=g.winners[id(indices)])


@rule("avg_pool#d")
def avg_pool(
    g: Graph,
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> str:
    window = {
        "kernel_size": sizes(kernel_size),
        "stride": sizes(stride),
        "padding": sizes(padding),
        "ceil_mode": ceil_mode,
    }
    return g.add(
        "avg_pool", [input], None, count_include_pad=count_include_pad, divisor_override=divisor_override, **window
    )


def adaptive(kind: str) -> Rule:
    return lambda g, input, output_size, return_indices=False: g.add(
        kind, [input], output_size=list(g.result.shape[2:])
    )


rule("adaptive_avg_pool#d")(adaptive("avg_pool"))
rule("adaptive_max_pool#d")(adaptive("max_pool"))


@rule("interpolate")
def interpolate(
    g: Graph,
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> str:
    require(
        mode in ("nearest", "linear", "bilinear", "trilinear") and not antialias, f'it has mode "{mode}", or antialias'
    )
    by_size = scale_factor is None or recompute_scale_factor
    extent = {"size": list(g.result.shape[2:])} if by_size else {"scale_factor": sizes(scale_factor)}
    return g.add("upsample", [input], None, mode=mode, align_corners=bool(align_corners), **extent)


@rule("pad")
def pad(g: Graph, input: Any, pad: Any, mode: str = "constant", value: float | None = None) -> str:
    axes = input.dim() - 2
    require(not any(pad[2 * axes :]), "it pads the channels")
    pairs = [list(pad[2 * axis : 2 * axis + 2]) or [0, 0] for axis in reversed(range(axes))]
    return g.add("pad", [input], padding=pairs, mode=mode, value=value)


@rule("local_response_norm")
def lrn(g: Graph, input: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1) -> str:
    return g.add("lrn", [input], size=size, alpha=alpha, beta=beta, k=k)


rule("pixel_shuffle")(lambda g, input, upscale_factor: g.add("pixel_shuffle", [input], upscale_factor=upscale_factor))
rule("pixel_unshuffle")(
    lambda g, input, downscale_factor: g.add("pixel_unshuffle", [input], downscale_factor=downscale_factor)
)


# Each element alone


def plain(kind: str, **fixed: Any) -> Rule:
    return lambda g, input: g.each(kind, input, **fixed)


for same in ("relu", "relu6", "sigmoid", "tanh", "silu", "mish", "hardsigmoid", "hardswish"):
    rule(same)(plain(same))
for same in ("abs", "erf", "exp", "log", "sqrt"):
    rule(same)(plain("formula", formula=f"{same}(x)"))
rule("neg")(plain("formula", formula="0 - x"))
rule("rsqrt")(plain("formula", formula="1 / sqrt(x)"))
rule("square")(plain("formula", formula="x * x"))
rule("leaky_relu")(lambda g, input, negative_slope=0.01: g.each("leaky_relu", input, negative_slope=negative_slope))
rule("elu")(lambda g, input, alpha=1.0: g.each("elu", input, alpha=alpha))
rule("softplus")(
    lambda g, input, beta=1, threshold=20: g.each("formula", input, formula=f"softplus({beta} * x) / {beta}")
)


@rule("gelu")
def gelu(g: Graph, input: Any, approximate: str = "none") -> str:
    if approximate == "none":
        return g.each("gelu", input)
    return g.each("formula", input, formula="0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)))")


@rule("hardtanh")
def hardtanh(g: Graph, input: Any, min_val: float = -1, max_val: float = 1) -> str:
    return g.each("hardtanh", input, min_val=min_val, max_val=max_val)


@rule("clamp clip")
def clamp(g: Graph, input: Any, min: float | None = None, max: float | None = None) -> str:
    require(not any(map(torch.is_tensor, (min, max))), "its bounds are tensors")
    # At a bound the gradient passes.
    above = "x" if min is None else f"where(x < {min}, {min}, x)"
    return g.each("formula", input, formula=above if max is None else f"where(x > {max}, {max}, {above})")


def dropping(kind: str) -> Rule:
    def drop(g: Graph, input: Any, p: float = 0.5, training: bool = True, train: bool = True) -> str:
        return g.add(kind, [input], p=p) if training and train and p > 0 else g.source(input)

    return drop


rule("dropout")(dropping("dropout"))
rule("dropout#d")(dropping("channel_dropout"))


def arithmetic(kind: str, formula: str) -> Rule:
    def combine(g: Graph, input: Any, other: Any) -> str:
        if kind == "mul" and (mask := g.masks.get(id(other))) and mask[1]:
            return g.add("drop_path", [input], p=1 - mask[0])
        if not torch.is_tensor(other):
            return g.each("formula", input, formula=formula.replace("y", f"({float(other)})"))
        inputs = [g.source(value, g.result.dim()) for value in (input, other)]
        return g.add(kind, inputs, formula=formula if kind == "formula" else None)

    return combine


rule("add radd")(arithmetic("add", "x + y"))
rule("sub")(arithmetic("sub", "x - y"))
rule("mul rmul")(arithmetic("mul", "x * y"))
rule("rsub")(arithmetic("formula", "y - x"))
rule("div truediv true_divide")(arithmetic("formula", "x / y"))
rule("rdiv rtruediv")(arithmetic("formula", "y / x"))
rule("pow")(arithmetic("formula", "pow(x, y)"))


# Axes


def on_axis(kind: str) -> Rule:
    return lambda g, input, dim=None, _stacklevel=3, dtype=None: g.along(1 if dim is None else dim, kind, [input])


rule("softmax")(on_axis("softmax"))
rule("log_softmax")(on_axis("log_softmax"))
rule("cat concat concatenate")(
    lambda g, tensors, dim=0: g.along(dim, "concat", tensors) if len(tensors) > 1 else g.source(tensors[0])
)


def reshaped(g: Graph, source: str, shape: Any) -> str:
    wanted = list(g.result.shape[1:]) or [1]
    if wanted == list(shape[1:]):
        return source
    # A loss leaves out a final sigmoid or softmax, so those stay last.
    kind = g.layers[source].options["type"] if source in g.layers else ""
    if kind == "sigmoid" or (kind == "softmax" and wanted == list(shape[1:2])):
        return g.add(kind, [reshaped(g, g.layers[source].inputs[0], shape)])
    return g.add("flatten", [source]) if len(wanted) == 1 else g.add("reshape", [source], shape=wanted)


@rule("view reshape view_as reshape_as flatten unflatten squeeze unsqueeze contiguous clone float to type_as")
def reshape(g: Graph, input: Any, *_: Any, **__: Any) -> str:
    return reshaped(g, g.source(input), input.shape)


def reduction(mode: str) -> Rule:
    def reduce(g: Graph, input: Any, dim: Any = (), keepdim: bool = False) -> str:
        dims = sorted(axis % input.dim() for axis in ([dim] if isinstance(dim, int) else dim))
        require(dims and dims[0] > 0, "it works along the batch axis")
        kept = [1 if axis in dims else size for axis, size in enumerate(input.shape)]
        return reshaped(g, g.add("reduce", [input], dims=dims, mode=mode), kept)

    return reduce


rule("mean")(reduction("mean"))
rule("sum")(reduction("sum"))
rule("amax")(reduction("max"))


@rule("max")
def largest(g: Graph, input: Any, dim: Any = (), keepdim: bool = False) -> str | list[str]:
    require(isinstance(dim, int), "it has no axis")
    g.result = g.result.values
    return RULES["amax"](g, input, dim, keepdim)


@rule("permute")
def permute(g: Graph, input: Any, *order: Any, dims: Any = None) -> str:
    return g.permute(g.source(input), [axis % input.dim() for axis in dims or (order if len(order) > 1 else order[0])])


@rule("transpose swapaxes")
def transpose(g: Graph, input: Any, dim0: int, dim1: int) -> str:
    order = list(range(input.dim()))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return g.permute(g.source(input), order)


@rule("expand expand_as")
def expand(g: Graph, input: Any, *_: Any) -> str:
    return g.add("expand", [g.source(input, g.result.dim())], shape=list(g.result.shape[1:]))


@rule("chunk split")
def split(g: Graph, input: Any, chunks: Any, dim: int = 0) -> list[str]:
    lengths = [part.shape[dim] for part in g.result]
    starts = [sum(lengths[:count]) for count in range(len(lengths))]
    return [
        g.add("narrow", [input], dim=dim % input.dim(), start=start, length=length)
        for start, length in zip(starts, lengths, strict=True)
    ]


@rule("narrow")
def narrow(g: Graph, input: Any, dim: int, start: int, length: int) -> str:
    return g.add("narrow", [input], dim=dim % input.dim(), start=start % input.shape[dim], length=length)


@rule("normalize")
def normalize(g: Graph, input: Any, p: float = 2, dim: int = 1, eps: float = 1e-12, out: None = None) -> str:
    require(p == 2 and dim % input.dim() > 0, "it has another norm than L2, or works along the batch axis")
    squares = g.add("reduce", [g.add("formula", [input], formula="x * x")], dims=[dim % input.dim()], mode="sum")
    return g.add("formula", [input, squares], formula=f"x / sqrt(max(y, {eps**2}))")


@rule("getitem")
def getitem(g: Graph, input: Any, index: Any) -> str:
    parts = [part for part in (index if isinstance(index, tuple) else (index,)) if part is not None]
    require(
        all(part is ... or type(part) in (int, slice) for part in parts), "its index is more than numbers and slices"
    )
    if ... in parts:
        parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * (input.dim() - len(parts) + 1)
    source, shape = g.source(input), list(input.shape)
    for axis, part in enumerate(parts):
        kept = range(shape[axis])[slice(part, part + 1 or None) if isinstance(part, int) else part]
        if len(kept) < shape[axis]:
            source = g.add("narrow", [source], dim=axis, start=kept.start, length=len(kept), step=kept.step)
            shape[axis] = len(kept)
    return reshaped(g, source, shape)


@rule("matmul bmm")
def matmul(g: Graph, input: Any, other: Any) -> str:
    require(input.dim() > 2, "its rows are the batch")
    return g.add("matmul", [g.source(value, g.result.dim()) for value in (input, other)])
