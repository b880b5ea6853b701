"""The arrangements in which layers take a view. Each keeps as much of the order in memory as its layer allows."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from tarn._torch.graph import Graph, require
from tarn._torch.views import Layer, Shape, View

# A view's axis and the number of one of its digits, or WHOLE.
Part = tuple[int, int]
WHOLE = -1


class Layout:
    """For each of Tarn's axes, the parts that make it up. A whole axis stands alone, and a layer may resize it."""

    def __init__(self, g: Graph, view: View, groups: list[list[Part]]) -> None:
        self.g, self.rank, self.groups = g, view.rank, groups
        self.order = [part for group in groups for part in group]
        self.sizes = {(axis, at): view.axes[axis][at].size for axis, at in self.order if at != WHOLE}
        # Without the sizes of the whole axes.
        self.shape = [math.prod(self.sizes.get(part, 1) for part in group) for group in groups]
        for axis, at in self.order:
            require(at != WHOLE or not g.holds_batch(view, axis), "it works along the batch axis")

    @staticmethod
    def by_rows(g: Graph, view: View, axes: Sequence[int] | None = None) -> "Layout":
        """Axis 0 in any order, and then these, or all others. A convolution takes that."""
        rows = sorted(range(len(view.axes[0])), key=lambda at: view.place_in_memory(view.axes[0][at]))
        return Layout(g, view, [[(0, at) for at in rows], *([(axis, WHOLE)] for axis in axes or range(1, view.rank))])

    @staticmethod
    def of(g: Graph, view: View, whole: Sequence[int] = (), as_channels: bool = False) -> "Layout":
        """The axes of the view's layer, cut so that the `whole` axes stand alone, and are not first."""
        if view.repeats:
            view = View(Layer({}, [], view.shape, False))
        whole, rank = [axis % view.rank for axis in whole], len(view.layer.shape)
        places: dict[Part, tuple[int, int]] = {}
        for axis, digits in enumerate(view.axes):
            if axis not in whole:
                places |= {(axis, at): view.place_in_memory(digit) for at, digit in enumerate(digits)}
            else:
                places[axis, WHOLE] = view.place_in_memory(digits[-1]) if digits and not as_channels else (rank, 0)
        groups: list[list[Part]] = []
        for own in [0, *range(2, rank), rank] if rank > 1 or whole else range(rank):
            parts = sorted((part for part in places if places[part][0] == own), key=places.__getitem__)
            runs = [list(run) for _, run in groupby(parts, lambda part: part[1] == WHOLE and part)]
            stays_empty = not runs and (own == 0 or (own < rank or rank > 1) and view.layer.shape[own % rank or 1] == 1)
            groups += [[], *runs] if stays_empty or (own == 0 and runs[0][0][1] == WHOLE) else runs
        return Layout(g, view, groups[:1] + groups[1:][-1:] + groups[1:-1])

    def axis(self, axis: int) -> int:
        """Where Tarn has a whole axis."""
        return self.groups.index([(axis % self.rank, WHOLE)])

    def enter(self, view: View, batched: bool = False, broadcasts: bool = False) -> Layer:
        """The layer that has the view in this layout."""
        sizes, parts = {part: view.shape[part[0]] for part in self.order} | self.sizes, sorted(self.order)
        moved = self.g.reshape(view, [sizes[part] for part in parts]).permute(*map(parts.index, self.order))
        shape = [math.prod(sizes[part] for part in group) for group in self.groups]
        return self.g.dense(self.g.reshape(moved, shape), batched, broadcasts)

    def leave(self, layer: Layer) -> View:
        sizes = {group[0]: size for group, size in zip(self.groups, layer.shape, strict=True) if group} | self.sizes
        parts = sorted(self.order)
        moved = self.g.reshape(View(layer), [sizes[part] for part in self.order]).permute(*map(self.order.index, parts))
        shape = [math.prod(sizes[part] for part in parts if part[0] == axis) for axis in range(self.rank)]
        return self.g.reshape(moved, shape)

    def apply(self, kind: str, views: Sequence[View], shape: Shape, tensors: Any = None, **options: Any) -> View:
        """Adds a layer on views of this layout, whose result has `shape` as a view."""
        batched = any(view.layer.batched for view in views)
        inputs = [self.enter(view, batched) for view in views]
        sizes = zip(self.groups, inputs[0].shape, strict=True)
        own = tuple(shape[group[0][0]] if group and group[0][1] == WHOLE else size for group, size in sizes)
        return self.leave(self.g.add(kind, inputs, own, tensors, **options))


def lead_of(views: Sequence[View]) -> View:
    """Among views of one shape, the one whose layout the others should take."""
    return max(views, key=lambda view: (not view.repeats, view.layer.batched, bool(view.layer.inputs), view.shape))
