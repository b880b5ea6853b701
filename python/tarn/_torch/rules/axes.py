"""Functions that reduce, cut, join or rearrange axes."""

import math
from typing import Any

import torch

from tarn._torch.graph import Graph
from tarn._torch.rules.table import RULES, Rule, require, rule


def on_axis(kind: str) -> Rule:
    return lambda g, input, dim=None, _stacklevel=3, dtype=None: g.along(1 if dim is None else dim, kind, [input])


rule("softmax")(on_axis("softmax"))
rule("log_softmax")(on_axis("log_softmax"))
rule("cat concat concatenate")(
    lambda g, tensors, dim=0: g.along(dim, "concat", tensors) if len(tensors) > 1 else g.source(tensors[0])
)


def reshaped(g: Graph, source: str, shape: Any, to: Any = None) -> str:
    """From `shape` to the result's, unless another is given."""
    wanted = list((to or g.result.shape)[1:]) or [1]
    if wanted == list(shape[1:]):
        return source
    # A loss leaves out a final sigmoid or softmax, so those stay last.
    kind = g.layers[source].options["type"] if source in g.layers else ""
    if kind == "sigmoid" or (kind == "softmax" and wanted == list(shape[1:2])):
        return g.add(kind, [reshaped(g, g.layers[source].inputs[0], shape, to)])
    return g.add("flatten", [source]) if len(wanted) == 1 else g.add("reshape", [source], shape=wanted)


@rule("view reshape view_as reshape_as flatten unflatten squeeze unsqueeze contiguous clone float to type_as")
def reshape(g: Graph, input: Any, *_: Any, **__: Any) -> str:
    return reshaped(g, g.source(input), input.shape)


@rule("stack")
def stack(g: Graph, tensors: Any, dim: int = 0) -> str:
    shape = [1 if axis == dim % g.result.dim() else size for axis, size in enumerate(g.result.shape)]
    return g.along(dim, "concat", [reshaped(g, g.source(part, part.dim()), part.shape, shape) for part in tensors])


def reduced_axes(input: Any, dim: Any) -> tuple[list[int], list[int]]:
    """The axes in order, and the shape that is left."""
    dims = sorted(axis % input.dim() for axis in ([dim] if isinstance(dim, int) else dim or ()))
    require(dims and dims[0] > 0, "it works along the batch axis")
    return dims, [1 if axis in dims else size for axis, size in enumerate(input.shape)]


def reduction(mode: str, sign: str = "") -> Rule:
    def reduce(g: Graph, input: Any, dim: Any = (), keepdim: bool = False) -> str:
        def signed(source: Any) -> str:
            return g.add("formula", [source], formula=sign) if sign else g.source(source)

        dims, kept = reduced_axes(input, dim)
        return reshaped(g, signed(g.add("reduce", [signed(input)], dims=dims, mode=mode)), kept)

    return reduce


def extreme(name: str) -> Rule:
    def either(g: Graph, input: Any, dim: Any = None, keepdim: bool = False, other: Any = None) -> str | list[str]:
        if not isinstance(dim, int):
            return RULES[f"{name}imum"](g, input, dim if other is None else other)
        g.result = g.result.values
        return RULES[f"a{name}"](g, input, dim, keepdim)

    return either


def spread(formula: str) -> Rule:
    def measure(
        g: Graph, input: Any, dim: Any = (), unbiased: bool = True, keepdim: bool = False, correction: Any = None
    ) -> str:
        dims, kept = reduced_axes(input, dim)
        count = math.prod(input.shape[axis] for axis in dims) - (unbiased if correction is None else correction)
        mean = g.add("reduce", [input], dims=dims)
        squares = g.add("reduce", [g.add("formula", [input, mean], formula="pow(x - y, 2)")], dims=dims, mode="sum")
        return reshaped(g, g.add("formula", [squares], formula=formula.format(count)), kept)

    return measure


rule("mean")(reduction("mean"))
rule("sum")(reduction("sum"))
rule("amax")(reduction("max"))
rule("amin")(reduction("max", "0 - x"))
rule("max")(extreme("max"))
rule("min")(extreme("min"))
rule("var")(spread("x / {}"))
# As in PyTorch, equal values get no gradient, where the root's is infinite.
rule("std")(spread("where(x > 0, sqrt(max(x, 1e-37) / {}), 0)"))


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


@rule("glu")
def glu(g: Graph, input: Any, dim: int = -1) -> str:
    half = g.result.shape[dim]
    return g.add("formula", [narrow(g, input, dim, start, half) for start in (0, half)], formula="x * sigmoid(y)")


def rearranging(name: str) -> Rule:
    """For a function that treats each axis by itself. Where it sends the positions' numbers says what to gather."""

    def rearrange(g: Graph, input: Any, *args: Any, **kwargs: Any) -> str:
        require(g.result.dim() == input.dim() and not any(map(torch.is_tensor, args)), "it changes the axes")
        source = g.source(input)
        for axis, size in enumerate(input.shape):
            numbers = torch.arange(size).view(-1, *[1] * (input.dim() - axis - 1)).expand(input.shape)
            moved = getattr(numbers, name)(*args, **kwargs).transpose(0, axis).reshape(g.result.shape[axis], -1)
            require((moved == moved[:, :1]).all(), "it has no axis")
            if (indices := moved[:, 0].tolist()) != list(range(size)):
                require(axis > 0, "it works along the batch axis")
                source = g.add("gather", [source], dim=axis, indices=indices)
        return source

    return rearrange


for same in ("repeat", "repeat_interleave", "tile", "flip", "roll"):
    rule(same)(rearranging(same))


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
