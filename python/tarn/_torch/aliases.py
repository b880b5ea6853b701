"""Tensors that share memory. A layer gives a new tensor, so a write in place reaches none of the other views."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch


def memory_of(tensor: Any) -> int:
    """The same for all views of a tensor."""
    if tensor.layout != torch.strided or tensor.numel() == 0:
        return id(tensor)
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


def overlap(first: Any, second: Any) -> bool:
    """Whether two views of one memory have an element in common."""
    places = [(view.shape, view.stride(), view.storage_offset()) for view in (first, second)]
    if places[0] == places[1] or first.dtype != second.dtype:
        return True
    ends = [start + sum((n - 1) * step for n, step in zip(*axes, strict=True)) for *axes, start in places]
    marks = torch.zeros(max(ends) + 1, dtype=torch.bool)
    marks.as_strided(*places[0]).fill_(True)
    return bool(marks.as_strided(*places[1]).any())


class Aliases:
    """It keeps the tensors alive, since an id or an address stands for one only so long."""

    def __init__(self) -> None:
        self.by_memory: dict[int, dict[int, Any]] = defaultdict(dict)
        # By a tensor's id, the write that has changed it without its layer.
        self.outdated: dict[int, str] = {}

    def note(self, tensors: Iterable[Any]) -> None:
        for tensor in tensors:
            self.by_memory[memory_of(tensor)][id(tensor)] = tensor

    def note_write(self, target: Any, call: str) -> None:
        for view in self.by_memory[memory_of(target)].values():
            if view is not target and overlap(target, view):
                self.outdated[id(view)] = call
