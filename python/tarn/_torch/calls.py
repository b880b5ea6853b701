"""A forward pass as a list of calls, which PyTorch can make again."""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch


class Unsupported(Exception):
    """Says why Tarn cannot take a call. Whoever catches it knows the call."""


class Refusal(Exception):
    """Has a place in the module, what happens there, and why Tarn cannot take that."""


@dataclass(eq=False)
class Node:
    """A tensor, as it was at one time. A leaf has the tensor itself, and any other has the call that gives it."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any
    # Whether a gradient goes through it.
    learns: bool
    call: "Call | None" = None
    tensor: Any = None
    # What it follows from: "input" for the floats among those, "weights" that learn, and "chance".
    origins: frozenset[str] = frozenset()
    # A leaf that the forward pass has made from nothing.
    is_constant: bool = False

    @staticmethod
    def like(tensor: Any, learns: bool, /, **rest: Any) -> "Node":
        return Node(tuple(tensor.shape), tensor.stride(), tensor.dtype, learns, **rest)

    @property
    def varies(self) -> bool:
        return "input" in self.origins


@dataclass(eq=False)
class Call:
    """`name` is that of its rule. `place` and `spelling` say where and how the module has asked for it."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    place: str
    spelling: str
    keeps_grad: bool
    in_place: bool = False
    is_random: bool = False
    results: list[Node] = field(default_factory=list)

    @property
    def operands(self) -> list[Node]:
        return leaves_of((self.args, self.kwargs), Node)

    def refusal(self, cause: object) -> Refusal:
        return Refusal(self.place, self.spelling, cause)


def map_leaves(change: Callable[[Any], Any], value: Any, kind: type = object) -> Any:
    """A copy of nested tuples, lists, dicts and dataclasses, with `change` applied to what they hold of this kind."""
    if isinstance(value, tuple | list) and not isinstance(value, torch.Size):
        items = [map_leaves(change, item, kind) for item in value]
        return getattr(value, "_make", type(value))(items)
    is_record = dataclasses.is_dataclass(value) and hasattr(value, "__dict__") and not isinstance(value, Node | type)
    if not is_record and not isinstance(value, dict):
        return change(value) if isinstance(value, kind) else value
    result = copy.copy(value)
    if is_record:
        vars(result).update(map_leaves(change, vars(value), kind))
    for key, item in value.items() if isinstance(value, dict) else ():
        result[key] = map_leaves(change, item, kind)
    return result


def leaves_of(value: Any, kind: type = torch.Tensor) -> list[Any]:
    found: list[Any] = []
    map_leaves(lambda leaf: found.append(leaf) or leaf, value, kind)  # type: ignore[func-returns-value]
    return found


def calls_for(wanted: Iterable[Node], calls: list[Call], known: Iterable[Node] = ()) -> list[Call]:
    """Those of the calls that lead from the known nodes and the leaves to the wanted nodes."""
    missing, given, needed = set(wanted), set(known), []
    for call in reversed(calls):
        if any(result in missing and result not in given for result in call.results):
            missing.update(call.operands)
            needed.append(call)
    return needed[::-1]


def replay(calls: list[Call], values: dict[Node, Any]) -> None:
    """Adds the results of the calls to the values. It changes no tensor in place."""

    def value_of(node: Node) -> Any:
        return values.get(node, node.tensor)

    for call in calls:
        args, kwargs = map_leaves(value_of, (call.args, call.kwargs), Node)
        with torch.set_grad_enabled(call.keeps_grad):
            result = call.function(*((args[0].clone(), *args[1:]) if call.in_place else args), **kwargs)
        values |= zip(call.results, leaves_of(result), strict=True)
