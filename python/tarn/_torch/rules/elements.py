"""Operators on each element alone."""

import math
from typing import Any

import torch

from tarn._torch.calls import Node
from tarn._torch.graph import Graph, require
from tarn._torch.layouts import Layout, lead_of
from tarn._torch.rules.table import Rule, rule
from tarn._torch.views import View


def each(g: Graph, kind: str, input: View, **options: Any) -> View:
    return View(g.add(kind, [input.layer], **options), input.axes)


def detached(g: Graph, input: View) -> View:
    return each(g, "operation", input, op="detach")


def formula(g: Graph, text: str, *operands: Any) -> View:
    """In the text, {0}, {1} and so on stand for the operands, which are views that broadcast, or numbers."""
    views = [operand for operand in operands if isinstance(operand, View)]
    letters = iter(("x", "y", "z", "x4", "x5"))
    text = text.format(*(next(letters) if isinstance(each, View) else f"({float(each)})" for each in operands))
    if len(views) == 1:
        return each(g, "formula", views[0], formula=text)
    shape = torch.broadcast_shapes(*(view.shape for view in views))
    views = [view.expand(shape) for view in views]
    layout, batched = Layout.of(g, lead_of(views)), any(view.layer.batched for view in views)
    inputs = [layout.enter(view, batched, broadcasts=True) for view in views]
    layer = g.add("formula", inputs, tuple(torch.broadcast_shapes(*(each.shape for each in inputs))), formula=text)
    return layout.leave(g.dense(View(layer).expand(layout.shape)))


def plain(kind: str) -> Rule:
    return lambda g, input: each(g, kind, input)


def spelled(text: str, *defaults: float) -> Rule:
    return lambda g, input, *rest: formula(g, text, input, *rest, *defaults[len(rest) :])


for same in ("relu", "sigmoid", "tanh", "silu", "mish", "hardsigmoid", "hardswish"):
    rule(same)(plain(same))
for same in ("abs", "cos", "erf", "exp", "floor", "log", "sin", "sqrt"):
    rule(same)(spelled(same + "({0})"))
FORMULAS = {
    "neg": "0 - {0}",
    "rsqrt": "1 / sqrt({0})",
    "reciprocal": "1 / {0}",
    "log_sigmoid_forward": "0 - softplus(0 - {0})",
    "pow": "pow({0}, {1})",
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
    "sign sgn": "({0} > 0) - ({0} < 0)",
    "ceil": "0 - floor(0 - {0})",
    "round": "floor({0}) + ({0} - floor({0}) > 0.5) + ({0} - floor({0}) == 0.5) * (floor({0}) > 2 * floor({0} / 2))",
    "where": "where({0}, {1}, {2})",
    "masked_fill": "where({1}, {2}, {0})",
    "gt": "{0} > {1}",
    "lt": "{0} < {1}",
    "eq": "{0} == {1}",
    "ne": "1 - ({0} == {1})",
    "ge": "({0} > {1}) + ({0} == {1})",
    "le": "({0} < {1}) + ({0} == {1})",
    "logical_not bitwise_not": "{0} == 0",
    "logical_and bitwise_and": "where({0} == 0, 0, 1 - ({1} == 0))",
    "logical_or bitwise_or": "where({0} == 0, 1 - ({1} == 0), 1)",
}
for names, text in FORMULAS.items():
    rule(names)(spelled(text))
rule("softplus")(spelled("where({1} * {0} > {2}, {0}, softplus({1} * {0}) / {1})", 1, 20))
rule("elu")(spelled("{2} * where({0} > 0, {0}, {1} * (exp(min({0}, 0) * {3}) - 1))", 1, 1, 1))
rule("celu")(spelled("where({0} > 0, {0}, {1} * (exp(min({0}, 0) / {1}) - 1))", 1))
rule("leaky_relu")(lambda g, input, slope=0.01: each(g, "leaky_relu", input, negative_slope=slope))
rule("hardtanh")(lambda g, input, low=-1, high=1: each(g, "hardtanh", input, min_val=low, max_val=high))
rule("clone alias detach")(lambda g, input, memory_format=None: input)


@rule("to_copy")
def cast(g: Graph, input: View, **_: Any) -> View:
    return formula(g, FORMULAS["ne"], input, 0) if g.call.results[0].dtype == torch.bool else input


@rule("straight_through")
def straight_through(g: Graph, old: View, new: View) -> View:
    return formula(g, "{2} + where({1} - {1} == 0, {0} - {1}, 0)", old, detached(g, old), new)


rule("copy")(lambda g, target, source, non_blocking=False: source.expand(g.shape))


@rule("gelu")
def gelu(g: Graph, input: View, approximate: str = "none") -> View:
    if approximate == "none":
        return each(g, "gelu", input)
    return formula(g, "0.5 * {0} * (1 + tanh(0.7978845608 * ({0} + 0.044715 * {0} * {0} * {0})))", input)


def bounded(g: Graph, input: View, bound: Any, beyond: str) -> View:
    """PyTorch's versions differ in how much of the gradient passes at the bound, so this one is asked."""
    with torch.inference_mode(False), torch.enable_grad():
        x = torch.zeros(1, requires_grad=True)
        share = float(torch.autograd.grad(x.clamp(min=x.detach() if isinstance(bound, View) else 0), x)[0])
    at_bound = {0.0: "{1}", 1.0: "{0}"}.get(share, "0.5 * {0} + 0.5 * {1}")
    return formula(g, "where({0} == {1}, " + at_bound + ", where({0} " + beyond + " {1}, {1}, {0}))", input, bound)


@rule("clamp clamp_min")
def clamp(g: Graph, input: View, min: Any = None, max: Any = None) -> View:
    above = input if min is None else bounded(g, input, min, "<")
    return above if max is None else bounded(g, above, max, ">")


rule("clamp_max")(lambda g, input, max: bounded(g, input, max, ">"))


@rule("prelu", whole=True)
def prelu(g: Graph, input: View, weight: View) -> View:
    tensors = {"weight": g.reshape(weight, [math.prod(weight.shape)]) if weight.rank != 1 else weight}
    return Layout.by_rows(g, input).apply("prelu", [input], g.shape, tensors, num_parameters=math.prod(weight.shape))


def summed(text: str) -> Rule:
    def combine(g: Graph, input: Any, other: Any, alpha: float = 1) -> View:
        require(g.call.results[0].dtype != torch.bool, "it adds truth values")
        return formula(g, text if alpha != 1 else text.replace("{2} * ", ""), input, other, alpha)

    return combine


rule("add")(summed("{0} + {2} * {1}"))
rule("sub")(summed("{0} - {2} * {1}"))
rule("rsub")(summed("{1} - {2} * {0}"))


@rule("div")
def div(g: Graph, input: Any, other: Any, rounding_mode: str | None = None) -> View:
    require(rounding_mode is None, "it rounds")
    return formula(g, "{0} / {1}", input, other)


def mask_of(node: Any) -> tuple[float, float] | None:
    """For random zeros and ones, or a multiple of them: the share that is kept, and the factor."""
    match node:
        case Node(call=call) if call is not None:
            match call.name, call.args:
                case "bernoulli", (_, float(share)):
                    return share, 1
                case "bernoulli", (_,) if call.in_place:  # a default is left out
                    return 0.5, 1
                case "div", (mask, float(divisor)) if inner := mask_of(mask):
                    return inner[0], inner[1] / divisor
                case "floor", (Node(call=total),) if total and total.name == "add":
                    noise, share = total.args
                    return (share, 1) if noise.call and noise.call.name == "rand" and type(share) is float else None
    return None


@rule("mul")
def mul(g: Graph, input: Any, other: Any) -> View:
    """A model of its own needs a dropout layer in place of a mask."""
    mask = mask_of(other.node) if g.batch and isinstance(other, View) else None
    if mask is None or input.repeats or input.shape != g.shape or other.rank != input.rank:
        return formula(g, "{0} * {1}", input, other)
    share, factor = mask
    if other.shape == input.shape:
        dropped = each(g, "dropout", input, p=1 - share)
    else:
        kinds = {input.shape[:axes] + (1,) * (input.rank - axes): axes for axes in (2, 1)}
        require(other.shape in kinds, "of random numbers, Tarn has only dropout and stochastic depth")
        is_per_sample = kinds[other.shape] == 1
        stays = is_per_sample and input.axes[0] == View(input.layer).axes[0]
        layout = Layout.of(g, input) if stays else Layout.by_rows(g, input)
        dropped = layout.apply("drop_path" if is_per_sample else "channel_dropout", [input], g.shape, p=1 - share)
    return dropped if math.isclose(share * factor, 1) else formula(g, "{0} * {1}", dropped, share * factor)
