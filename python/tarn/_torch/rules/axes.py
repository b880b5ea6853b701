"""Operators that cut, join or rearrange axes."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch

from tarn._torch.graph import Graph, require
from tarn._torch.layouts import Layout, lead_of
from tarn._torch.rules.elements import formula
from tarn._torch.rules.table import rule
from tarn._torch.views import Shape, View


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[: axis % len(shape)], size, *shape[axis % len(shape) + 1 :])


def transposed(view: View, first: int = 0, second: int = -1) -> View:
    order = list(range(view.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return view.permute(*order)


rule("view unsafe_view reshape_alias squeeze unsqueeze")(lambda g, input, *_: g.reshape(input, g.shape))
rule("permute")(lambda g, input, dims: input.permute(*dims))
rule("transpose t")(lambda g, input, *dims: transposed(input, *dims))
rule("expand")(lambda g, input, size, implicit=False: input.expand(g.shape))


@rule("as_strided")
def as_strided(g: Graph, input: View, size: list[int], stride: list[int]) -> View:
    """PyTorch uses it to mark a pooled tensor as channels-last."""
    own = g.call.operands[0].strides
    is_same = input.shape == g.shape and all(n == 1 or a == b for n, a, b in zip(size, stride, own, strict=True))
    require(is_same, "it gives a tensor other strides")
    return input


@rule("repeat")
def repeat(g: Graph, input: View, counts: list[int]) -> View:
    input = input.expand([1] * (len(counts) - input.rank) + list(input.shape))
    pairs = zip(counts, input.shape, strict=True)
    wide = g.reshape(input, [size for own in input.shape for size in (1, own)])
    return g.reshape(wide.expand([size for pair in pairs for size in pair]), g.shape)


def taken(g: Graph, input: View, axis: int, entries: Sequence[int]) -> View:
    if list(entries) == list(range(input.shape[axis])):
        return input
    layout, shape = Layout.of(g, input, [axis]), resized(input.shape, axis, len(entries))
    if not isinstance(entries, range):
        return layout.apply("gather", [input], shape, dim=layout.axis(axis), indices=entries)
    span = {"start": entries.start, "length": len(entries), "step": entries.step}
    return layout.apply("narrow", [input], shape, dim=layout.axis(axis), **span)


@rule("slice")
def slice_of(g: Graph, input: View, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> View:
    return taken(g, input, dim, range(input.shape[dim])[start:end:step])


@rule("select")
def select(g: Graph, input: View, dim: int, index: int) -> View:
    return g.reshape(taken(g, input, dim, range(input.shape[dim])[index:][:1]), g.shape)


@rule("split unsafe_split split_with_sizes")
def split(g: Graph, input: View, _: Any, dim: int = 0) -> list[View]:
    ends = [0, *accumulate(part.shape[dim] for part in g.call.results)]
    return [taken(g, input, dim, range(*span)) for span in zip(ends, ends[1:], strict=False)]


@rule("unbind")
def unbind(g: Graph, input: View, dim: int = 0) -> list[View]:
    return [g.reshape(taken(g, input, dim, range(at, at + 1)), g.shape) for at in range(input.shape[dim])]


@rule("glu")
def glu(g: Graph, input: View, dim: int = -1) -> View:
    half = g.shape[dim]
    return formula(g, "{0} * sigmoid({1})", *(taken(g, input, dim, range(at, at + half)) for at in (0, half)))


@rule("flip")
def flip(g: Graph, input: View, dims: list[int]) -> View:
    for axis in dims:
        input = taken(g, input, axis, range(input.shape[axis])[::-1])
    return input


@rule("roll")
def roll(g: Graph, input: View, shifts: list[int], dims: Sequence[int] = ()) -> View:
    require(dims, "it has no axis")
    for shift, axis in zip(shifts, dims, strict=True):
        input = taken(g, input, axis, [(at - shift) % input.shape[axis] for at in range(input.shape[axis])])
    return input


def picked(g: Graph, input: View, dim: int, index: View) -> View:
    entries = g.values_of(index.node)
    require(entries.dtype in (torch.int32, torch.int64), "it picks by truth values")
    return g.reshape(taken(g, input, dim, (entries.flatten() % input.shape[dim]).tolist()), g.shape)


rule("index_select")(picked)


@rule("index")
def index(g: Graph, input: View, indices: list[View | None]) -> View:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    require(len(given) == 1, "it has indices for several axes")
    return picked(g, input, *given[0])


def joined(g: Graph, parts: list[View], axis: int, shape: Shape) -> View:
    parts = [part for part in parts if math.prod(part.shape) > 0]
    if len(parts) == 1:
        return parts[0]
    return Layout.of(g, lead_of(parts), [axis], as_channels=True).apply("concat", parts, shape)


rule("cat")(lambda g, tensors, dim=0: joined(g, tensors, dim, g.shape))
rule("stack")(
    lambda g, tensors, dim=0: joined(g, [g.reshape(part, resized(g.shape, dim, 1)) for part in tensors], dim, g.shape)
)


def padded(g: Graph, input: View, pad: list[int], mode: str = "constant", value: float | None = None) -> View:
    for axis, sides in zip(range(input.rank)[::-1], zip(pad[::2], pad[1::2], strict=True), strict=False):
        if any(sides):
            layout, shape = Layout.of(g, input, [axis]), resized(input.shape, axis, input.shape[axis] + sum(sides))
            how = {"axes": [layout.axis(axis)], "sizes": sides, "mode": mode, "numbers": [float(value or 0)]}
            input = layout.apply("operation", [input], shape, op="pad", **how)
    return input


rule("pad", whole=True)(padded)
rule("constant_pad_nd")(lambda g, input, pad, value=0: padded(g, input, pad, value=value))
