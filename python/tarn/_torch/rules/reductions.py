"""Operators that reduce axes, or normalise along them."""

import math
from typing import Any

import torch

from tarn._torch.graph import Graph, require
from tarn._torch.layouts import Layout
from tarn._torch.rules.elements import detached, formula
from tarn._torch.rules.table import Rule, rule
from tarn._torch.views import View


def axes_of(input: View, dim: Any) -> list[int]:
    require(input.rank > 0, "it reduces a scalar")
    return sorted(axis % input.rank for axis in ([dim] if isinstance(dim, int) else dim or range(input.rank)))


def reduced(g: Graph, mode: str, input: View, dim: Any) -> View:
    """The axes stay, with a size of 1."""
    axes = [axis for axis in axes_of(input, dim) if input.shape[axis] > 1]
    if not axes:
        return input
    layout, shape = Layout.of(g, input, axes), tuple(1 if at in axes else n for at, n in enumerate(input.shape))
    dims = sorted(map(layout.axis, axes))
    if mode == "mean" and dims == list(range(2, len(layout.groups))) and len(dims) <= 3:
        return layout.apply("avg_pool", [input], shape, output_size=1)
    return layout.apply("reduce", [input], shape, dims=dims, mode=mode)


def variance(g: Graph, input: View, dim: Any, correction: float = 0) -> tuple[View, View]:
    """With the offsets from the mean."""
    offsets = formula(g, "{0} - {1}", input, reduced(g, "mean", input, dim))
    count = math.prod(input.shape[axis] for axis in axes_of(input, dim)) - correction
    return formula(g, "{0} / {1}", reduced(g, "sum", formula(g, "{0} * {0}", offsets), dim), count), offsets


def first_maximum(g: Graph, input: View, axis: int) -> View:
    """The input with its later maxima at minus infinity, since `max` along an axis gives the gradient to one alone."""
    values, size = detached(g, input), input.shape[axis]
    ranks = g.constant(torch.arange(size, 0.0, -1).view(size, *[1] * (input.rank - axis % input.rank - 1)))
    ranks = formula(g, "({0} == {1}) * {2}", values, reduced(g, "max", values, axis), ranks)
    return formula(
        g, "where((0 < {0}) * ({0} < {1}), {3}, {2})", ranks, reduced(g, "max", ranks, axis), input, -math.inf
    )


def reduction(mode: str, sign: str = "") -> Rule:
    def reduce(g: Graph, input: View, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> View:
        input = formula(g, sign, input) if sign else input
        picks_one = len(g.call.results) > 1 and g.call.results[0].learns and input.rank > 0
        result = reduced(g, mode, first_maximum(g, input, dim) if picks_one else input, dim)
        return g.reshape(formula(g, sign, result) if sign else result, g.shape)

    return reduce


rule("mean")(reduction("mean"))
rule("sum")(reduction("sum"))
rule("amax max")(reduction("max"))
rule("amin min")(reduction("max", "0 - {0}"))
# As in PyTorch, a root of zero passes no gradient, though its own is infinite.
ROOT = "where({0} == 0, 0, sqrt(max({0}, 1e-37)))"


def spread(text: str) -> Rule:
    def measure(g: Graph, input: View, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> View:
        return g.reshape(formula(g, text, variance(g, input, dim, 1 if correction is None else correction)[0]), g.shape)

    return measure


rule("var")(spread("{0}"))
rule("std")(spread(ROOT))


@rule("norm linalg_vector_norm")
def norm(g: Graph, input: View, p: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> View:
    require(p in (1, 2, math.inf, None), "it has another norm than L1, L2 and the maximum")
    if p in (2, None):
        return g.reshape(formula(g, ROOT, reduced(g, "sum", formula(g, "{0} * {0}", input), dim)), g.shape)
    return g.reshape(reduced(g, "sum" if p == 1 else "max", formula(g, "abs({0})", input), dim), g.shape)


def on_channels(g: Graph, kind: str, input: View, dim: int) -> View:
    return Layout.of(g, input, [dim], as_channels=True).apply(kind, [input], input.shape)


def safe_softmax(g: Graph, input: View, dim: int, dtype: Any = None) -> View:
    """A row that is all masked gives zeros."""
    is_masked = formula(g, "{0} == {1}", reduced(g, "max", detached(g, input), dim), -math.inf)
    shares = on_channels(g, "softmax", formula(g, "where({0}, 0, {1})", is_masked, input), dim)
    return formula(g, "where({0}, 0, {1})", is_masked, shares)


rule("softmax")(lambda g, input, dim, half_to_float: on_channels(g, "softmax", input, dim))
rule("log_softmax")(lambda g, input, dim, half_to_float: on_channels(g, "log_softmax", input, dim))
rule("safe_softmax")(safe_softmax)
