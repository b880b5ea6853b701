"""PyTorch's tensors as views of the layers' outputs, so that a change of shape or order moves nothing by itself."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tarn._torch.calls import Node

Shape = tuple[int, ...]
# The axis of a digit that `expand` has made.
REPEATS = -1


@dataclass(eq=False)
class Layer:
    options: dict[str, Any]
    inputs: list["Layer"]
    # Of its output, as Tarn counts the axes: axis 1 comes last in memory.
    shape: Shape
    # Whether axis 0 is a multiple of a batch that may change, with the samples one after the other.
    batched: bool
    place: str = ""
    # Its parameters by name, such as "weight", each with the shape that it has in Tarn.
    tensors: dict[str, tuple[Node, Shape]] = field(default_factory=dict)
    frozen: list[str] = field(default_factory=list)
    name: str = ""


class Digit(NamedTuple):
    """A factor of a view's axis. It counts along an axis of the layer, by `step` entries."""

    size: int
    axis: int
    step: int


def merged(digits: Iterable[Digit]) -> list[Digit]:
    """The same count in the fewest digits."""
    result: list[Digit] = []
    for digit in digits:
        if result and result[-1][1:] == (digit.axis, digit.size * digit.step):
            digit = digit._replace(size=result.pop().size * digit.size)
        result.append(digit)
    return result


class View:
    """It meets every element of its layer. Each axis is a list of digits, the slowest first."""

    def __init__(self, layer: Layer, axes: Iterable[Sequence[Digit]] | None = None, node: Node | None = None) -> None:
        self.layer, self.node = layer, node
        own = ([Digit(size, axis, 1)] * (size != 1) for axis, size in enumerate(layer.shape))
        self.axes = [list(digits) for digits in (own if axes is None else axes)]
        self.shape: Shape = tuple(math.prod(digit.size for digit in digits) for digits in self.axes)
        self.rank = len(self.axes)
        self.digits = [digit for digits in self.axes for digit in digits]
        self.repeats = any(digit.axis == REPEATS for digit in self.digits)

    def permute(self, *order: int) -> "View":
        return View(self.layer, [self.axes[axis] for axis in order])

    def expand(self, shape: Sequence[int]) -> "View":
        axes = zip([[]] * (len(shape) - self.rank) + self.axes, shape, strict=True)
        return View(self.layer, [digits or [Digit(size, REPEATS, 0)] * (size != 1) for digits, size in axes])

    def regrouped(self, shape: Sequence[int]) -> "View | None":
        """The view of that shape, if its axes end where digits can be cut."""
        left, axes = merged(self.digits)[::-1], []
        for size in shape:
            digits = []
            while size > 1:
                digit = left.pop()
                if digit.size % size == 0 and digit.size > size:
                    left.append(digit._replace(size=digit.size // size))
                    digit = Digit(size, digit.axis, digit.step * left[-1].size)
                elif size % digit.size != 0:
                    return None
                digits.append(digit)
                size //= digit.size
            axes.append(digits)
        return View(self.layer, axes)

    def place_in_memory(self, digit: Digit) -> tuple[int, int]:
        """It sorts the slowest digit first."""
        return len(self.layer.shape) if digit.axis == 1 else digit.axis, -digit.step

    def is_inner(self, axis: int) -> bool:
        """Whether no other axis is faster in memory."""
        return not self.digits or max(self.digits, key=self.place_in_memory) in self.axes[axis]

    def is_in_order(self) -> bool:
        return merged(self.digits) == View(self.layer).digits
