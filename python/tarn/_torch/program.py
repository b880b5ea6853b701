"""A traced forward pass as one node of PyTorch's autograd, whose two passes run in Tarn."""

import ctypes
import math
import weakref
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tarn import _core
from tarn._exit import in_library
from tarn._torch.calls import Node, Refusal, calls_for, leaves_of, map_leaves, replay
from tarn._torch.graph import Graph, entries_of, full_name, owners_of
from tarn._torch.tracer import Tracer
from tarn._torch.translation import Translation
from tarn._torch.views import Shape

FLOAT_BYTES = 4
ALIGNMENT = _core.SplitStep.alignment


@cache
def open_mp() -> list[int] | None:
    """PyTorch's threads spin while they wait, and would starve a second pool. So Tarn's plans run on them."""
    names = ("GOMP_parallel", "GOMP_barrier", "omp_get_thread_num", "omp_get_num_threads")
    library = ctypes.CDLL(torch._C.__file__)
    if not all(hasattr(library, name) for name in names):
        return None
    return [ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0 for name in names]


class Blocks:
    """Memory that is used again, since the system takes longer to map fresh pages than a kernel to fill them."""

    MOST_IDLE = 2

    def __init__(self) -> None:
        self.idle: list[NDArray[np.uint8]] = []

    def take(self, size: int) -> NDArray[np.uint8]:
        """The block comes back once the result is gone."""
        try:
            block = self.idle.pop()
        except IndexError:
            block = np.empty(0, np.uint8)
        if len(block) < size + ALIGNMENT:
            block = np.empty(size + ALIGNMENT, np.uint8)
        lent = block[-block.ctypes.data % ALIGNMENT :][:size]
        weakref.finalize(lent, self.give_back, block).atexit = False
        return lent

    def give_back(self, block: NDArray[np.uint8]) -> None:
        self.idle += [block] * (len(self.idle) < self.MOST_IDLE)


@dataclass
class Operand:
    """A tensor that the plan reads or writes, and the layout in which it does."""

    node: Node
    shape: Shape
    strides: Shape
    has_grad: bool = False
    # Of its gradient among all of them.
    offset: int = 0

    @staticmethod
    def of(node: Node, shape: Shape) -> "Operand":
        """It keeps the tensor's own layout, if that has no gaps."""
        dense = torch.empty_like(torch.empty_strided(node.shape, node.strides, device="meta"))
        is_dense = all(n == 1 or a == b for n, a, b in zip(node.shape, node.strides, dense.stride(), strict=True))
        strides = node.strides if is_dense and shape == node.shape else torch.empty(shape, device="meta").stride()
        return Operand(node, shape, strides)

    def empty(self) -> Any:
        return torch.empty_strided(self.shape, self.strides, dtype=torch.float32)

    def laid_out(self, tensor: Any) -> Any:
        if tensor.stride() == self.strides and tensor.shape == self.shape and tensor.dtype == torch.float32:
            return tensor.detach()
        return self.empty().copy_(tensor.detach().reshape(self.shape))


class Program:
    """What has no rule and does not follow from the input, such as random numbers, PyTorch computes before each run."""

    def __init__(self, tracer: Tracer, result: Any, nodes: Any, device: _core.Device, memory: "Memory") -> None:
        self.calls, self.counts, self.memory = tracer.calls, tracer.counts, memory
        self.moved = {node for node in tracer.moved if node.dtype.is_floating_point}
        self.inputs, self.result = tracer.inputs, nodes
        traced = dict(zip(leaves_of(nodes, Node), leaves_of(result), strict=True))
        own = [node for node in traced if node.call and (node.varies or node.learns)]
        g = Graph(self.calls, 0)
        translation = Translation(g, {}, [*own, *(call.results[0] for call in self.calls if self.moves(call))])
        ends = [translation.output(node, tracer.home) for node in own]
        self.outputs = [Operand.of(Node.like(traced[node], False), node.shape) for node in own]
        for operand, node in zip(self.outputs, own, strict=True):
            operand.node, operand.has_grad = node, node.learns

        updating = [layer for layer in g.layers if layer.tensors.get("running_mean", [None])[0] in self.moved]
        owners = owners_of(g.needed_for([*ends, *updating]))
        for number, layer in enumerate(owners):
            layer.name = f"{number} {layer.place}"
        names = {
            (layer, key): full_name(layer, key) for layer in owners if owners[layer] is layer for key in layer.tensors
        }
        self.operands = [Operand.of(*layer.tensors[key]) for layer, key in names]
        # For each output, the operands that its gradient reaches.
        self.reached: list[set[int]] = []
        for end, node in zip(ends, own, strict=True):
            layers = {owners[layer] for layer in g.needed_for([end] * node.learns, through_detach=False)}
            keys = enumerate(names)
            self.reached.append({at for at, (layer, _) in keys if layer in layers and self.operands[at].node.learns})
        self.grad_bytes = self.place_gradients()
        if any(sum(operand.node is node for operand in self.operands) != 1 for node in self.moved):
            raise Refusal(tracer.home, "batch_norm", "it uses the same statistics in different ways")

        self.bound = list(dict.fromkeys(operand.node for operand in self.operands))
        random = [node for call in self.calls if call.is_random for node in call.results]
        self.prelude = calls_for([*self.bound, *random, *(node for node in traced if node not in own)], self.calls)
        if any(call.is_random and call.results[0].varies for call in self.prelude):
            raise Refusal(tracer.home, "the module", "it draws random numbers from its input")
        parameters = [
            (name, operand.strides, operand.has_grad, operand.node in self.inputs)
            for name, operand in zip(names.values(), self.operands, strict=True)
        ]
        outputs = [(end.name, each.strides, each.has_grad, False) for end, each in zip(ends, self.outputs, strict=True)]
        frozen = [full_name(layer, key) for layer in set(owners.values()) for key in layer.frozen]
        with in_library():
            self.step = _core.SplitStep(entries_of(owners), device, parameters, outputs, frozen)
        for node in self.inputs:
            node.tensor = None

    def place_gradients(self) -> int:
        """Those of the weights share one block, whose size it returns."""
        size = 0
        for at in sorted(set().union(*self.reached)):
            operand = self.operands[at]
            operand.has_grad, operand.offset = True, size // FLOAT_BYTES
            if operand.node not in self.inputs:
                size += math.ceil(FLOAT_BYTES * math.prod(operand.shape) / ALIGNMENT) * ALIGNMENT
        return size

    def moves(self, call: Any) -> bool:
        return any(node in self.moved for node in call.operands)

    def __call__(self, inputs: list[Any]) -> Any:
        values = dict(zip(self.inputs, inputs, strict=True))
        replay(self.prelude, values)
        for counter, step in self.counts:
            counter.add_(step)
        run = Run(self, [values.get(node, node.tensor) for node in self.bound])
        # The graph holds the run as it holds a saved tensor: until a backward pass frees it.
        with torch.autograd.graph.saved_tensors_hooks(lambda token: (token, run), lambda packed: packed[0]):
            results = Accelerated.apply(run, *run.given.values())
        values |= zip((output.node for output in self.outputs), results, strict=True)
        return map_leaves(lambda n: n.tensor.clone() if n.is_constant else values.get(n, n.tensor), self.result, Node)


@dataclass
class Memory:
    """For all programs of a module."""

    arenas: Blocks
    grads: Blocks


class Run:
    """One forward pass, and what its backward pass needs."""

    def __init__(self, program: Program, tensors: list[Any]) -> None:
        self.program = program
        self.given = dict(zip(program.bound, tensors, strict=True))
        self.operands = [operand.laid_out(self.given[operand.node]) for operand in program.operands]
        self.versions = [0 if tensor.is_inference() else tensor._version for tensor in tensors]
        self.arena: NDArray[np.uint8] | None = None

    def forward(self) -> tuple[Any, ...]:
        outputs = [output.empty() for output in self.program.outputs]
        self.arena = self.program.memory.arenas.take(self.program.step.arena_bytes)
        addresses = [tensor.data_ptr() for tensor in (*self.operands, *outputs)]
        with in_library():
            self.program.step.forward(addresses, self.arena.ctypes.data, open_mp())
        return tuple(outputs)

    def backward(self, output_grads: tuple[Any, ...]) -> list[Any]:
        program, arena, self.arena = self.program, self.arena, None
        in_torch = arena is None or torch.is_grad_enabled()
        for (node, tensor), version in zip(self.given.items(), self.versions, strict=True):
            is_needed = node not in program.moved and (in_torch or node not in program.inputs)
            if is_needed and not tensor.is_inference() and tensor._version != version:
                raise RuntimeError(
                    "one of the variables needed for gradient computation has been modified by an inplace operation: "
                    f"a tensor of {list(tensor.shape)}, between the forward and the backward pass"
                )
        if arena is None or in_torch:
            return self.backward_in_torch(output_grads)
        given = [
            output.empty().zero_() if grad is None else output.laid_out(grad)
            for output, grad in zip(program.outputs, output_grads, strict=True)
            if output.has_grad
        ]
        block = torch.from_numpy(program.memory.grads.take(program.grad_bytes + FLOAT_BYTES)).view(torch.float32)
        grads = {
            at: each.empty() if each.node in program.inputs else block.as_strided(each.shape, each.strides, each.offset)
            for at, each in enumerate(program.operands)
            if each.has_grad
        }
        addresses = [tensor.data_ptr() for tensor in (*self.operands, *given, *grads.values())]
        with in_library():
            program.step.backward(addresses, arena.ctypes.data, open_mp())
        totals: dict[Node, Any] = {}
        for at in set().union(*(r for r, grad in zip(program.reached, output_grads, strict=True) if grad is not None)):
            node, grad = program.operands[at].node, grads[at]
            grad = grad if grad.shape == node.shape else grad.reshape(node.shape)
            totals[node] = totals[node] + grad if node in totals else grad
        return [totals.get(node) for node in program.bound]

    def backward_in_torch(self, output_grads: tuple[Any, ...]) -> list[Any]:
        """For a second backward pass, and for gradients of gradients."""
        program, keeps_graph = self.program, torch.is_grad_enabled()
        with torch.enable_grad():
            starts = {n: t.clone() if n in program.moved else t.view_as(t) for n, t in self.given.items()}
        seeds = {out.node: grad for out, grad in zip(program.outputs, output_grads, strict=True) if grad is not None}
        values, learning = dict(starts), [node for node in program.bound if node.learns]
        replay(calls_for(seeds, program.calls, starts), values)
        grads = torch.autograd.grad(
            [values[node] for node in seeds],
            [starts[node] for node in learning],
            list(seeds.values()),
            create_graph=keeps_graph,
            allow_unused=True,
        )
        return [*map(dict(zip(learning, grads, strict=True)).get, program.bound)]


class Accelerated(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, run: Run, *_: Any) -> tuple[Any, ...]:
        outputs = run.forward()
        context.run = weakref.ref(run)
        context.save_for_backward(torch.empty(0))
        context.set_materialize_grads(False)
        pairs = zip(outputs, run.program.outputs, strict=True)
        context.mark_non_differentiable(*(tensor for tensor, output in pairs if not output.has_grad))
        return outputs

    @staticmethod
    def backward(context: Any, *output_grads: Any) -> tuple[Any, ...]:
        _ = context.saved_tensors  # raises PyTorch's own error if the run has been freed
        return None, *context.run().backward(output_grads)
