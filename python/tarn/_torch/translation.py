"""From a list of calls to layers."""

import inspect

import torch

from tarn._torch.calls import Call, Node, Refusal, Unsupported, calls_for, map_leaves
from tarn._torch.graph import Graph, require
from tarn._torch.rules import RULES
from tarn._torch.rules.elements import detached
from tarn._torch.views import Layer, View


class Translation:
    """A call without a rule is refused if it follows from the input. Otherwise its results count as leaves."""

    def __init__(self, g: Graph, views: dict[Node, View], outputs: list[Node]) -> None:
        self.g, self.views = g, views
        self.left_out: dict[Call, Refusal] = {}
        for call in calls_for(outputs, g.calls):
            g.call = call
            try:
                self.translate(call)
            except Unsupported as cause:
                self.left_out[call] = call.refusal(str(cause))
                if call.results[0].varies:
                    raise self.left_out[call] from None

    def view_of(self, node: Node) -> View:
        if node not in self.views:
            require(node.call is None or not node.varies, "it uses a result that Tarn's layer does not give")
            self.views[node] = self.g.leaf(node)
        return View(self.views[node].layer, self.views[node].axes, node)

    def translate(self, call: Call) -> None:
        first, operands = call.results[0], call.operands
        require(not call.is_random, "of random numbers, Tarn has only dropout and stochastic depth")
        require(call.name in RULES, "Tarn has no layer for it")
        require(first.dtype == torch.float32 or (first.dtype == torch.bool and first.varies), f"it gives {first.dtype}")
        require(all(first.shape), "its result is empty")
        takes_indices = any(node.varies and node.dtype == torch.int64 for node in operands)
        require(not takes_indices or "unpool" in call.name, "it computes with the indices of a pooling")
        args, kwargs = map_leaves(self.view_of, (call.args, call.kwargs), Node)
        try:
            inspect.signature(RULES[call.name]).bind(self.g, *args, **kwargs)
        except TypeError as error:
            raise Unsupported(error) from None
        views = RULES[call.name](self.g, *args, **kwargs)
        for node, view in zip(call.results, views if isinstance(views, list) else [views], strict=False):
            require(view.shape == node.shape, f"Tarn's layer would give {list(view.shape)}, and not {list(node.shape)}")
            if not first.learns and any(operand.learns for operand in operands):
                view = detached(self.g, view)
            self.views[node] = view

    def output(self, node: Node, place: str) -> Layer:
        try:
            require(node.dtype == torch.float32, f"it is of {node.dtype}")
            return self.g.dense(self.view_of(node))
        except Unsupported as cause:
            raise Refusal(place, "the output", str(cause)) from None
