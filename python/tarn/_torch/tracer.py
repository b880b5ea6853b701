"""Watches a module run, and turns each call on its input into layers.

Only calls are seen, so it does not matter whether the module makes them through other modules, functions or operators.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from tarn._core import Error
from tarn._torch.graph import Graph, Unsupported, tensors_in
from tarn._torch.rules import RULES

# These look only at a tensor's shape and type.
HARMLESS = {"get", "size", "dim", "ndimension", "numel", "len", "is_floating_point", "is_contiguous", "stride"}
MAKERS = {"new_empty", "new_zeros", "new_ones", "new_full", "new_tensor", "zeros_like", "ones_like", "full_like"}
VIEWS = {"view", "reshape", "unsqueeze", "squeeze", "flatten", "contiguous", "to", "float", "getitem"}
WRITERS = {"__iadd__", "__isub__", "__imul__", "__itruediv__", "__set__", "__setitem__"}
RANDOM = ("rand", "bernoulli", "normal", "uniform", "multinomial", "poisson", "exponential")


class Tracer(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, module: Any, batch: int) -> None:
        super().__init__()
        self.graph = Graph(module, batch)
        self.module = module
        self.running: list[tuple[str, Any]] = []
        # An id stands for a tensor only while that lives.
        self.alive: list[Any] = []
        fixed = [tensor for name, tensor in self.graph.state.items() if not name.endswith("num_batches_tracked")]
        self.state_memory = {tensor.data_ptr() for tensor in fixed} - {0}
        for name, part in module.named_modules():
            part.register_forward_pre_hook(lambda part, _, name=name: self.enter(name, part))
            part.register_forward_hook(self.leave)

    def enter(self, name: str, part: Any) -> None:
        self.running.append((name, part))
        if isinstance(part, torch.nn.modules.batchnorm._BatchNorm) and part.momentum is None:
            raise self.refusal("batch_norm", "its momentum is None")

    def leave(self, *_: Any) -> None:
        self.running.pop()

    def refusal(self, call: str, cause: object) -> Error:
        name, part = self.running[-1] if self.running else ("", self.module)
        place = f'"{name}" ({type(part).__name__})' if name else type(part).__name__
        return Error(f"{place}: cannot convert {call}: {cause}")

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = getattr(function, "__name__", str(function))
        writes = name in WRITERS or (name.endswith("_") and not name.endswith("__"))
        # A constant that takes a sum, as in `total += x`, counts with the values that it had.
        is_constant = writes and bool(args) and torch.is_tensor(args[0]) and not self.graph.is_traced(args[0])
        before = (args[0].clone(), *args[1:]) if is_constant else args
        result = function(*args, **kwargs)
        # x += y and x.add_(y) are x + y, with the result in the place of x.
        name = (name.removeprefix("__i") if name in WRITERS else name).strip("_")
        operands = tensors_in([args, kwargs])
        self.alive += [*operands, before, result]
        try:
            if name in MAKERS or (name in HARMLESS and not tensors_in(result)):
                return result
            self.refuse_changed_state(writes, operands)
            if any(self.graph.is_traced(operand) or id(operand) in self.graph.winners for operand in operands):
                return self.follow(name, result, before, kwargs)
            self.note_constant(name, result, [*args, *kwargs.values()])
        except Unsupported as cause:
            raise self.refusal(name, cause) from None
        return result

    def follow(self, name: str, result: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        graph, options = (
            self.graph,
            {"dim" if key == "axis" else key: kwargs[key] for key in kwargs.keys() - {"inplace"}},
        )
        if name not in RULES:
            raise Unsupported("Tarn has no layer for it" if tensors_in(result) else "it reads or sets single values")
        if not torch.is_grad_enabled():
            raise Unsupported("it runs under no_grad. Set requires_grad = False instead")
        try:
            inspect.signature(RULES[name]).bind(graph, *args, **options)
        except TypeError as error:
            raise Unsupported(error) from None
        graph.place, graph.result = self.running[-1][0], result
        first = tensors_in(result)[0]
        if first.dtype != torch.float32 or first.shape[:1] != (graph.batch,):
            raise Unsupported(f"its result, of {first.dtype}, is not floats with the batch first")
        layers = RULES[name](graph, *args, **options)
        for tensor, layer in zip(tensors_in(result), [layers] if isinstance(layers, str) else layers, strict=False):
            graph.sources[id(tensor)] = layer
        return result

    def refuse_changed_state(self, writes: bool, operands: list[Any]) -> None:
        for target in operands[:1] if writes else ():
            if target.data_ptr() in self.state_memory or isinstance(target, torch.nn.Parameter):
                raise Unsupported("it changes a weight or a buffer in the forward pass")

    def note_constant(self, name: str, result: Any, args: list[Any]) -> None:
        """For a call that does not depend on the input."""
        graph = self.graph
        if any(operand.requires_grad or id(operand) in graph.detached for operand in tensors_in(args)):
            graph.detached |= {id(tensor) for tensor in tensors_in(result)}
        first = id(args[0]) if args else 0
        if name == "bernoulli" and len(args) == 2 and result.numel() == len(result) == graph.batch:
            graph.masks[id(result)] = (float(args[1]), False)  # stochastic depth starts so
        elif name in ("div", "truediv") and first in graph.masks and graph.masks[first] == (args[1], False):
            graph.masks[id(result)] = (args[1], True)
        elif name.startswith(RANDOM) or any(id(tensor) in graph.masks for tensor in tensors_in(args)):
            raise Unsupported("of random numbers, Tarn has only dropout and stochastic depth")
        elif name in VIEWS and first in graph.stored and result.numel() == args[0].numel() and result.is_contiguous():
            graph.stored[id(result)] = graph.stored[first]
