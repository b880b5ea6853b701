"""Watches a forward pass, and lists its calls. The pass runs as it would unwatched, also once Tarn has given up on it.

The calls are ATen's operators, the small set to which torch.export also lowers a module, whatever modules, functions
or methods it is spelled in. A few functions that Tarn has a layer for stay whole. An operator without a rule gives way
to PyTorch's own decomposition, if there is one.
"""

import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
import torch._decomp
from torch.utils._python_dispatch import TorchDispatchMode

from tarn._torch.aliases import Aliases, memory_of
from tarn._torch.calls import Call, Node, Refusal, Unsupported, leaves_of, map_leaves
from tarn._torch.hooks import NO_HOOKS, custom_backward
from tarn._torch.rules import RULES, WHOLE_FUNCTIONS

# These give no tensor, and look only at one's shape and type.
HARMLESS = {"get", "setitem", "size", "dim", "ndimension", "numel", "nelement", "len", "stride", "storage_offset"}
HARMLESS |= {"type", "element_size", "result_type", "is_floating_point", "is_complex", "is_contiguous", "has_names"}
FOR_AUTOGRAD = {"register_hook", "retain_grad", "requires_grad", "backward", "grad", "grad_fn"}
CHECKPOINT = "torch.utils.checkpoint"
READS_VALUES = "it reads single values, on which Python may then branch"


def host_randomness() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


def straight_through(old: Any, new: Any) -> Any:
    """After a write under no_grad, a tensor has the new values and the old graph."""
    return new + torch.where(old.isfinite(), old - old.detach(), torch.zeros_like(new))


def callers() -> Iterator[Any]:
    """The frames, from the innermost, up to the start of a trace."""
    frame: Any = sys._getframe()
    while frame is not None and frame.f_code is not Tracer.run.__code__:
        yield frame
        frame = frame.f_back


def is_called_from(packages: str | tuple[str, ...]) -> bool:
    return any(frame.f_globals.get("__name__", "").startswith(packages) for frame in callers())


@cache
def decompositions() -> Any:
    return getattr(torch._decomp, "core_aten_decompositions", dict)()


class Tracer:
    """`folds` is for a model of its own. Then what follows from buffers alone counts as a constant."""

    def __init__(self, places: dict[int, str], place: str, inputs: list[Any], folds: bool) -> None:
        self.places, self.home, self.folds = places, place, folds
        self.calls: list[Call] = []
        self.refusal: Refusal | None = None
        # By a tensor's id. Those that are made from nothing have no node.
        self.nodes: dict[int, Node] = {}
        self.made: set[int] = set()
        self.aliases = Aliases()
        self.unwritten: set[int] = set()
        self.leaves: dict[Node, set[str]] = {}  # with the names of the calls that read them
        self.leaf_memory: set[int] = set()
        # The statistics and counters that the pass has moved, with their values before.
        self.moved: dict[Node, Any] = {}
        self.counts: list[tuple[Any, int]] = []
        self.spelling, self.is_muted = "", False
        self.operators = Operators(self)
        self.inputs = [self.add_leaf(tensor) for tensor in inputs]
        for node in self.inputs:
            node.origins = frozenset({"input"} if node.dtype == torch.float32 else ())

    def run(self, forward: Callable[[], Any]) -> tuple[Any, Any]:
        """What the function returns, and the same with nodes for its tensors."""
        dice, nodes = host_randomness(), None
        with Functions(self), self.operators:
            result = forward()
        self.spelling = "the module"
        with self.watching():
            if host_randomness() != dice:
                raise Unsupported("it draws from Python's or NumPy's random numbers")
            if any(self.leaves[node] - {"native_batch_norm"} for node in self.moved):
                raise Unsupported("it reads a statistic or a counter that it also changes")
            self.refuse_own_backward(leaves_of(result))
            nodes = map_leaves(self.read, result, torch.Tensor)
        self.aliases = Aliases()
        return result, nodes

    def undo(self) -> None:
        for node, before in self.moved.items():
            node.tensor.data.copy_(before)

    def place(self) -> str:
        for frame in callers():
            if frame.f_code.co_name == "_call_impl" and id(frame.f_locals["self"]) in self.places:
                return self.places[id(frame.f_locals["self"])]
        return self.home

    @contextmanager
    def muted(self, is_muted: bool = True) -> Iterator[None]:
        was_muted, self.is_muted = self.is_muted, is_muted
        try:
            yield
        finally:
            self.is_muted = was_muted

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Goes around the tracer's own work, and keeps the first cause to give up."""
        try:
            with self.muted():
                yield
        except Unsupported as cause:
            self.refusal = self.refusal or Refusal(self.place(), self.spelling, str(cause))

    def add_leaf(self, tensor: Any) -> Node:
        is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        if not is_plain or tensor.device.type != "cpu":
            raise Unsupported(f"it reads a {type(tensor).__name__} on {tensor.device} that is no dense one on the CPU")
        origins = frozenset({"weights"} if tensor.requires_grad else ())
        node = self.nodes[id(tensor)] = Node.like(tensor, tensor.requires_grad, tensor=tensor, origins=origins)
        self.leaves[node] = set()
        self.leaf_memory.add(memory_of(tensor))
        self.aliases.note([tensor])
        return node

    def is_fixed(self, tensor: Any) -> bool:
        """Whether it is the same in every call."""
        if id(tensor) in self.made:
            return id(tensor) not in self.aliases.outdated
        node = self.nodes.get(id(tensor)) or self.add_leaf(tensor)
        return self.folds and node.call is None and not node.origins and not isinstance(tensor, torch.nn.Parameter)

    def read(self, tensor: Any) -> Node:
        if write := self.aliases.outdated.get(id(tensor)):
            raise Unsupported(
                f"it reads a tensor that {write} has changed in place, through a slice or another view. "
                "Compute the new tensor instead, as with torch.cat"
            )
        if id(tensor) not in self.made:
            return self.nodes.get(id(tensor)) or self.add_leaf(tensor)
        if memory_of(tensor) in self.unwritten:
            raise Unsupported("it reads a tensor that no operator of PyTorch's has filled")
        return Node.like(tensor, False, tensor=tensor.detach().clone(), is_constant=True)

    def refuse_own_backward(self, tensors: list[Any]) -> None:
        for tensor in tensors:
            if (name := custom_backward(tensor)) and self.nodes.get(id(tensor)) not in self.inputs:
                raise Unsupported(f"it reads the result of an autograd Function, with its own {name}. {NO_HOOKS}")

    def on_function(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Sees what the operators do not show."""
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__.strip("_")
        self.spelling, operands = name, leaves_of((args, kwargs))
        with self.watching():
            self.refuse_own_backward(operands)
            if not self.folds and is_called_from(CHECKPOINT):
                self.spelling = "checkpoint"
                raise Unsupported("the backward pass is to run that part again")
        result = self.record(name, function, args, kwargs) if name in WHOLE_FUNCTIONS else function(*args, **kwargs)
        with self.watching():
            if all(map(self.is_fixed, operands)):
                return result
            is_getter = function.__name__ == "__get__"
            if name == "set":
                raise Unsupported("it changes a weight or a buffer in the forward pass")
            if name in FOR_AUTOGRAD and not isinstance(result, bool) and (name != "grad_fn" or result is not None):
                raise Unsupported(f"it may get a hook, or a gradient of its own. {NO_HOOKS}")
            if not leaves_of(result) and not is_getter and name not in HARMLESS:
                raise Unsupported(READS_VALUES)
            if name == "data" and id(result) not in self.nodes:
                self.add_call(self.call_of("detach", torch.detach, args, {}), result)
        return result

    def on_operator(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), composite):  # only in inference mode
            with self.operators:
                return operator._op_dk(composite, *args, **kwargs)
        name = operator._schema.name.removeprefix("aten::")
        if name == "lift_fresh":  # as torch.tensor() gives it
            self.made.add(id(args[0]))
        return self.record(name, operator, args, kwargs)

    def record(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        call, parts, dice = None, None, torch.get_rng_state()
        with self.watching():
            call = self.prepare(name, function, args, kwargs)
            parts = self.decompose(call, args, kwargs)
        with self.muted():
            result = function(*args, **kwargs)
        with self.watching():
            if call is not None:
                call.is_random = kwargs.get("generator") is not None or not torch.equal(dice, torch.get_rng_state())
                self.note_results(call, args, result, parts)
        return result

    def call_of(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Call:
        args, kwargs = map_leaves(self.read, (args, kwargs), torch.Tensor)
        call = Call(name.strip("_"), function, args, kwargs, self.place(), self.spelling, torch.is_grad_enabled())
        call.in_place = name.endswith("_")
        for node in call.operands:
            self.leaves.get(node, set()).add(call.name)
        return call

    def prepare(self, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Call | None:
        """Notes the operands before the call changes any."""
        if name.endswith("_like") or name.startswith("new_"):
            args = (torch.empty_like(args[0]), *args[1:])
            self.made.add(id(args[0]))
            self.aliases.note(args[:1])
        if name == "add_" and args[0].dtype == torch.int64 and args[0].dim() == 0 and type(args[1]) is int:
            counter = self.read(args[0])
            if counter in self.leaves and counter not in self.inputs and not kwargs:
                self.moved.setdefault(counter, args[0].clone())
                self.counts.append((args[0], args[1]))
                return None
        if name == "native_batch_norm" and args[5] and args[3] is not None:
            for statistic in map(self.read, args[3:5]):
                if statistic not in self.leaves or statistic in self.inputs:
                    raise Unsupported("its running statistics are not its own buffers")
                self.moved.setdefault(statistic, statistic.tensor.clone())
        is_fixed = all([*map(self.is_fixed, leaves_of((args, kwargs)))])
        for target in leaves_of(args[0] if name.endswith("_") else kwargs.get("out")):
            self.unwritten.discard(memory_of(target))
            if memory_of(target) in self.leaf_memory:
                raise Unsupported("it changes a weight or a buffer in the forward pass, or its input")
        if not is_fixed and not name.endswith("_") and getattr(getattr(function, "_schema", None), "is_mutable", False):
            raise Unsupported("it writes into a tensor that it is given")
        try:
            return self.call_of(name, function, args, kwargs)
        except Unsupported:
            if not is_fixed:
                raise
            return Call("empty", function, (), {}, "", "", False)

    def decompose(self, call: Call | None, args: Any, kwargs: dict[str, Any]) -> list[Node] | None:
        """Traces the simpler operators that define a call, and gives the nodes of their results."""
        if call is None or call.name in RULES or not any(node.varies for node in call.operands):
            return None
        operator: Any = call.function
        if call.in_place:
            operator = getattr(getattr(torch.ops.aten, call.name, None), operator._overloadname, None)
        if operator not in decompositions() or torch.Tag.nondeterministic_seeded in operator.tags:
            return None
        with self.muted(False), self.operators:
            results = decompositions()[operator](*args, **kwargs)
        return None if results is NotImplemented else [*map(self.read, leaves_of(results))]

    def note_results(self, call: Call, args: Any, result: Any, parts: list[Node] | None) -> None:
        results = leaves_of(result)
        self.aliases.note(results)
        if not call.is_random and all(node.is_constant or self.is_fixed_leaf(node) for node in call.operands):
            self.made.update(id(tensor) for tensor in results if id(tensor) not in self.nodes)
            self.unwritten.update(memory_of(tensor) for tensor in results if "empty" in call.name and tensor.numel())
            return
        shapes_by_value = torch.Tag.dynamic_output_shape in getattr(call.function, "tags", ())
        if call.name == "index":
            shapes_by_value = any(index.dtype != torch.int64 and not index.is_constant for index in call.operands[1:])
        if not results or shapes_by_value:
            raise Unsupported(READS_VALUES if not results else "the shape of its result depends on values")
        if call.in_place:
            self.aliases.note_write(args[0], f"{self.spelling} in {call.place}")
        self.add_call(call, result, parts)
        if call.in_place and not call.keeps_grad and call.args[0].learns:
            operands = call.args[0], self.read(result)
            self.add_call(
                Call("straight_through", straight_through, operands, {}, call.place, call.spelling, True), result
            )

    def is_fixed_leaf(self, node: Node) -> bool:
        return node.call is None and self.is_fixed(node.tensor)

    def add_call(self, call: Call, result: Any, parts: list[Node] | None = None) -> None:
        operands, tensors = call.operands, leaves_of(result)
        origins = frozenset({"chance"} if call.is_random else ()).union(*(node.origins for node in operands))
        learns = call.keeps_grad and call.name != "detach" and any(node.learns for node in operands)
        if call.name == "detach" and operands[0].call and not operands[0].learns:
            parts = operands
        elif parts is None:
            parts = [Node.like(t, learns and t.is_floating_point(), call=call, origins=origins) for t in tensors]
            call.results = parts
            self.calls.append(call)
        self.aliases.note(tensors)
        for tensor, node in zip(tensors, parts, strict=True):
            self.nodes[id(tensor)] = node
            self.made.discard(id(tensor))


class Functions(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.tracer.refusal or self.tracer.is_muted:
            return function(*args, **(kwargs or {}))
        return self.tracer.on_function(function, args, kwargs or {})


class Operators(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.tracer.refusal or self.tracer.is_muted:
            return operator(*args, **(kwargs or {}))
        return self.tracer.on_operator(operator, args, kwargs or {})
