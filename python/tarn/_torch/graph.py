"""The layers that a module's calls have become so far."""

from collections.abc import Iterable, Sequence
from typing import Any

from tarn._torch.calls import Call, Node, Unsupported, calls_for, replay
from tarn._torch.views import REPEATS, Layer, Shape, View, merged


def require(condition: Any, cause: str) -> None:
    if not condition:
        raise Unsupported(cause)


class Graph:
    """With a `batch`, it is a model for any batch, and the calls had that size. With 0, all sizes are fixed."""

    def __init__(self, calls: list[Call], batch: int) -> None:
        self.calls, self.batch = calls, batch
        self.input = Layer({"type": "input"}, [], (), True, name="input")
        self.layers: list[Layer] = []
        self.moves: dict[tuple[Layer, str], Layer] = {}
        # The call that is being translated.
        self.call: Call

    @property
    def shape(self) -> Shape:
        """That of the call's first result."""
        return self.call.results[0].shape

    def add(
        self, kind: str, inputs: Sequence[Layer], shape: Shape | None = None, tensors: Any = None, /, **options: Any
    ) -> Layer:
        """Appends a layer. `tensors` has a view, or None, for each parameter."""
        shape = inputs[0].shape if shape is None else shape
        layer = Layer({"type": kind} | options, list(inputs), shape, any(each.batched for each in inputs))
        layer.place = self.call.place if self.calls else ""
        for key, view in (tensors or {}).items():
            if view is not None:
                node = self.stored(view) or view.node
                if node is None or (node.varies and (self.batch or node.call)):
                    raise Unsupported("its weights are computed from its input")
                layer.tensors[key] = node, view.shape
                layer.frozen += [key] * (key in ("weight", "bias") and not node.learns)
        self.layers.append(layer)
        return layer

    def leaf(self, node: Node) -> View:
        """A tensor that comes from outside the layers."""
        shape, values = node.shape, node.tensor
        if self.batch and node.is_constant and len(shape) > 1 and all(shape) and shape[0] % self.batch == 0:
            rows = values.reshape(self.batch, -1)
            if (rows == rows[:1]).all():  # as zeros_like makes it
                return self.reshape(self.constant(rows[0].clone()).expand(rows.shape), shape)
        layer = Layer({"type": "tensor", "shape": list(shape), "learned": node.learns}, [], shape, False)
        layer.tensors[""] = node, shape
        self.layers.append(layer)
        return View(layer)

    def constant(self, tensor: Any) -> View:
        return self.leaf(Node.like(tensor, False, tensor=tensor, is_constant=True))

    def stored(self, view: View) -> Node | None:
        """The leaf that the view has all of, in its order."""
        return view.layer.tensors[""][0] if "" in view.layer.tensors and view.is_in_order() else None

    def values_of(self, node: Node | None) -> Any:
        """Those of a tensor that is the same in every call."""
        if node is None or not (node.is_constant or (self.batch and not node.origins)):
            raise Unsupported("it needs constants where it has other values")
        values = {node: node.tensor}
        replay(calls_for([node], self.calls), values)
        return values[node]

    def holds_batch(self, view: View, axis: int) -> bool:
        own = view.layer.shape[:1]
        return view.layer.batched and any(at == 0 and (size * step,) == own for size, at, step in view.axes[axis])

    def move(self, op: str, source: Layer, shape: Sequence[int], batched: bool = False, **options: Any) -> Layer:
        """Reshapes, permutes or expands a layer's output."""
        shape, inputs = tuple(shape), [source]
        if op != "permute":
            if shape == source.shape:
                return source
            options["sizes"] = list(shape)
            if batched or source.batched:
                require(shape and shape[0] % self.batch == 0, "it moves the batch axis")
                options["sizes"][0] //= -self.batch
                inputs.append(self.input)
        key = source, repr((op, options))
        if key not in self.moves:
            self.moves[key] = self.add("operation", inputs, shape, op=op, **options)
        return self.moves[key]

    def reshape(self, view: View, shape: Sequence[int]) -> View:
        return view.regrouped(shape) or View(self.move("reshape", self.dense(view), shape))

    def dense(self, view: View, batched: bool = False, broadcasts: bool = False) -> Layer:
        """The layer whose output is the view. With `broadcasts`, axes that only repeat stay at size 1."""
        kinds = [{digit.axis == REPEATS for digit in digits} for digits in view.axes]
        if {True, False} in kinds:
            fine = View(view.layer, ([digit] for digit in view.digits))
            return self.move("reshape", self.dense(fine, batched), view.shape)
        layer, digits = view.layer, merged(digit for digit in view.digits if digit.axis != REPEATS)
        held = sorted(digits, key=lambda digit: (digit.axis, -digit.step))
        is_shared = bool(self.batch) and kinds[:1] == [{True}] and view.shape[0] % self.batch == 0
        if layer.batched:
            require(kinds[:1] == [{False}] and digits[0] == held[0], "it moves the batch axis")
        elif batched:
            require(is_shared, "an operand does not follow from the input, and is not the same for every sample")
        if digits != held:
            layer = self.move("reshape", layer, [digit.size for digit in held])
            layer = self.move("permute", layer, [digit.size for digit in digits], axes=[*map(held.index, digits)])
        small = [1 if kind == {True} else size for kind, size in zip(kinds, view.shape, strict=True)]
        layer = self.move("reshape", layer, small)
        return layer if broadcasts else self.move("expand", layer, view.shape, is_shared)

    def needed_for(self, outputs: Iterable[Layer], through_detach: bool = True) -> list[Layer]:
        wanted = set(outputs)
        for layer in reversed(self.layers):
            if layer in wanted and (through_detach or layer.options.get("op") != "detach"):
                wanted.update(layer.inputs)
        return [layer for layer in self.layers if layer in wanted]


def full_name(layer: Layer, key: str) -> str:
    return f"{layer.name}.{key}".removesuffix(".")


def owners_of(layers: list[Layer]) -> dict[Layer, Layer]:
    """For each layer, the first that has the same weights and uses them alike."""
    firsts: dict[Any, Layer] = {}
    return {
        layer: firsts.setdefault((*layer.tensors.items(), repr((layer.options, layer.frozen))), layer)
        if layer.tensors
        else layer
        for layer in layers
    }


def entries_of(owners: dict[Layer, Layer]) -> list[tuple[str, list[str], dict[str, Any], str]]:
    """The named layers, as `_core` takes them."""
    entries = []
    for layer, owner in owners.items():
        inputs, options = [source.name for source in layer.inputs] or ["input"], layer.options
        if options["type"] == "max_unpool":  # it names the pooling whose mask it takes
            options = options | {"pool": inputs.pop()}
        entries.append((layer.name, inputs, options, owner.name))
    return entries
