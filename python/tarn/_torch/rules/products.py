"""Matrix products and attention."""

import math
from typing import Any

import torch

from tarn._torch.graph import Graph, require
from tarn._torch.layouts import Layout, lead_of
from tarn._torch.rules.axes import transposed
from tarn._torch.rules.elements import formula
from tarn._torch.rules.reductions import on_channels, safe_softmax
from tarn._torch.rules.table import rule
from tarn._torch.views import REPEATS, View


def product(g: Graph, a: View, b: View, bias: View | None = None) -> View:
    """Of two matrices. If the second is a weight, it is a linear layer on the rows as they lie."""
    shape, weight = (a.shape[0], b.shape[1]), transposed(b)
    if b.layer.batched and not a.layer.batched:
        return transposed(product(g, weight, transposed(a)))
    if g.stored(weight):
        layout = Layout.of(g, a, [1], as_channels=True)
        layout = layout if len(layout.groups) <= 5 else Layout.by_rows(g, a)
        options = {"out_features": shape[1], "bias": bias is not None, "per_position": len(layout.groups) > 2}
        return layout.apply("linear", [a], shape, {"weight": weight, "bias": bias}, **options)
    require(not b.layer.batched, "it works along the batch axis")
    layout, turns = Layout.by_rows(g, a), b.is_inner(0)
    factors = [layout.enter(a), g.dense(weight if turns else b)]
    return layout.leave(g.add("operation", factors, shape, op="matmul", sizes=[0, int(turns)]))


def products(g: Graph, a: View, b: View) -> View:
    """Of two stacks of matrices, of which one may be the same throughout."""
    count, rows, depth = a.shape
    shared = [not view.layer.batched and all(digit.axis == REPEATS for digit in view.axes[0]) for view in (a, b)]
    if shared[1]:
        flat = product(g, g.reshape(a, [count * rows, depth]), View(b.layer, b.axes[1:]))
        return g.reshape(flat, [count, rows, b.shape[2]])
    if shared[0]:
        return transposed(products(g, transposed(b, 1), transposed(a, 1)), 1)
    # Tarn's matrices lie transposed in memory, so the factors trade places.
    lead, batched = lead_of([a, b]), a.layer.batched or b.layer.batched
    turned = [not view.is_inner(2) for view in (b, a)]
    layouts = [Layout.by_rows(g, lead, [1, 2] if turns else [2, 1]) for turns in (*turned, False)]
    factors = [layouts[0].enter(b, batched), layouts[1].enter(a, batched)]
    layer = g.add("matmul", factors, (count, b.shape[2], rows), transpose_a=turned[0], transpose_b=turned[1])
    return layouts[2].leave(layer)


rule("mm")(lambda g, a, b: product(g, a, b))
rule("bmm")(products)


@rule("addmm baddbmm")
def add_product(g: Graph, bias: View, a: View, b: View, *, beta: float = 1, alpha: float = 1) -> View:
    is_linear = g.stored(transposed(b)) and g.stored(bias) and bias.shape == b.shape[1:]
    if is_linear and a.rank == 2 and alpha == beta == 1:
        return product(g, a, b, bias)
    result = (product if a.rank == 2 else products)(g, a, b)
    return formula(g, "{0} * {1} + {2} * {3}", alpha, result, beta, bias if beta else 0)


@rule("scaled_dot_product_flash_attention_for_cpu")
def attention(
    g: Graph,
    q: View,
    k: View,
    v: View,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    **more: Any,
) -> View:
    batch, heads, count, width = q.shape
    require(k.shape[:2] == v.shape[:2] == (batch, heads), "its keys have other heads than its queries")
    scale = width**-0.5 if more.get("scale") is None else more["scale"]
    if attn_mask is None and not is_causal and q.shape == k.shape == v.shape:
        q = q if math.isclose(scale, width**-0.5) else formula(g, "{0} * {1}", q, scale * width**0.5)
        parts = [g.reshape(transposed(view, 2), [batch, heads * width, count]) for view in (q, k, v)]
        layout = Layout.by_rows(g, lead_of(parts))
        all_three = layout.apply("concat", parts, (batch, 3 * heads * width, count))
        mixed = layout.apply("operation", [all_three], parts[0].shape, op="attention", sizes=[heads])
        return transposed(g.reshape(mixed, [batch, heads, width, count]), 2)
    q, k, v = (g.reshape(view, [batch * heads, *view.shape[2:]]) for view in (formula(g, "{0} * {1}", q, scale), k, v))
    scores = g.reshape(products(g, q, transposed(k, 1)), [batch, heads, count, k.shape[1]])
    if is_causal:
        scores = formula(g, "{0} + {1}", scores, g.constant(torch.full((1, *scores.shape[2:]), -math.inf).triu(1)))
    if attn_mask is None:
        shares = on_channels(g, "softmax", scores, -1)
    else:
        shares = safe_softmax(g, formula(g, "{0} + {1}", scores, attn_mask), -1)
    return g.reshape(products(g, g.reshape(shares, [batch * heads, count, k.shape[1]]), v), g.shape)
