"""The Python state on which a forward pass can depend, and whether that is still the same.

It starts at a module's `forward`, and follows each name that the code mentions, through attributes, globals and
closures, into the functions that it finds there. So a dropout's rate is watched, and a trainer's log is not. Where
code computes names, all numbers, tensors and containers among the attributes are watched too.
"""

import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count
from operator import getitem, is_
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from tarn._torch.calls import Unsupported

PLAIN = (type(None), bool, int, float, str, bytes, torch.Size, torch.dtype, torch.device, torch.memory_format)
FIRST_NAMES = {"forward", "training", "__call__", "__getattr__", "__getitem__", "__iter__"}
COMPUTES_NAMES = {"getattr", "hasattr", "vars", "__dict__", "__getattribute__", "attrgetter"}
DATA = (*PLAIN, torch.Tensor, np.ndarray, np.generic, tuple, list, dict)
IS_GONE = (LookupError, AttributeError, ValueError)
# Each call looks at them all.
MOST_ITEMS = 200_000
# A container, and a key or an index in it.
Slot = tuple[Any, Any]


def is_library(package: str | None) -> bool:
    """Whether code of this package depends only on its arguments."""
    top = (package or "").partition(".")[0]
    is_ours = top in ("torch", "numpy", "tarn") and not (package or "").startswith("torch.nn.modules")
    return is_ours or top in sys.stdlib_module_names


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from names_in(constant) if isinstance(constant, CodeType) else [constant] * isinstance(constant, str)


def traits_of(tensor: Any) -> tuple[Any, ...]:
    strides = tensor.is_cpu and tensor.layout == torch.strided and tensor.stride()
    return tensor.requires_grad, tensor.dtype, tensor.shape, strides


def is_same(now: Any, before: Any) -> bool:
    return now is before or (type(now) is type(before) and isinstance(now, PLAIN) and now == before)


class Watch:
    def __init__(self, root: Any) -> None:
        self.names = set(FIRST_NAMES)
        self.computes_names, self.items = False, 0
        self.seen: dict[int, Any] = {}
        self.waiting = [root]
        # The attributes of objects, the names in them that are not watched so far, and whether they are an instance's.
        self.unread: list[tuple[Any, set[str], bool]] = []
        # Kept apart, so that `holds` loops in C.
        self.containers: list[Any] = []
        self.keys: list[Any] = []
        self.values: list[Any] = []
        self.sized: list[Any] = []
        self.tensors: list[Any] = []
        self.probes: list[Callable[[], Any]] = []
        # The places that hold a tensor which the pass does not read, and those of them that it writes.
        self.idle: list[Slot] = []
        self.written: list[Slot] = []
        while self.waiting:
            while self.waiting:
                self.visit(self.waiting.pop())
            for attributes, names, takes_any_name in self.unread:
                is_open = self.computes_names and takes_any_name
                wanted = {
                    name for name in names if name in self.names or (is_open and isinstance(attributes[name], DATA))
                }
                self.watch(attributes, wanted)
                names -= wanted
        self.state = self.read_state()
        self.unread.clear()

    def has(self, value: Any) -> bool:
        return id(value) in self.seen

    def holds(self) -> bool:
        with suppress(*IS_GONE):
            now = [*map(getitem, self.containers, self.keys)]
            is_alike = all(map(is_, now, self.values)) or all(map(is_same, now, self.values))
            return is_alike and self.read_state() == self.state
        return False

    def read_state(self) -> tuple[Any, ...]:
        tensors = [*map(traits_of, self.tensors)], [torch.is_tensor(where[key]) for where, key in self.idle]
        return [*map(len, self.sized)], tensors, [probe() for probe in self.probes]

    def new_tensors(self) -> list[Any]:
        """Those that the pass has put in the place of others, as a layer does that keeps its result."""
        for where, key, before in zip(self.containers, self.keys, self.values, strict=True):
            with suppress(*IS_GONE):
                if where[key] is not before and torch.is_tensor(before) and torch.is_tensor(where[key]):
                    self.written.append((where, key))
        return [where[key] for where, key in self.written]

    def write(self, tensors: list[Any]) -> None:
        for (where, key), tensor in zip(self.written, tensors, strict=True):
            where[key] = tensor

    def keep_only(self, read: set[int]) -> None:
        """From now on, any tensor may stand in the place of one whose id is not among these."""
        slots = [*zip(self.containers, self.keys, self.values, strict=True)]
        unread = {id(tensor) for tensor in self.tensors} - read
        self.idle = [(where, key) for where, key, value in slots if id(value) in unread]
        kept = [slot for slot in slots if id(slot[2]) not in unread]
        self.containers, self.keys, self.values = ([slot[at] for slot in kept] for at in range(3))
        traits = [traits for traits, tensor in zip(self.state[1][0], self.tensors, strict=True) if id(tensor) in read]
        self.tensors = [tensor for tensor in self.tensors if id(tensor) in read]
        self.seen = {key: value for key, value in self.seen.items() if key not in unread}
        self.state = self.state[0], (traits, [True] * len(self.idle)), self.state[2]

    def count(self, items: int) -> None:
        self.items += items
        if self.items > MOST_ITEMS:
            raise Unsupported(f"its code names more than {MOST_ITEMS} values outside tensors, too many to watch")

    def watch(self, container: Any, keys: Any) -> None:
        self.count(len(keys))
        for key in keys:
            self.containers.append(container)
            self.keys.append(key)
            self.values.append(container[key])
            self.waiting.append(container[key])

    def visit(self, value: Any) -> None:
        if isinstance(value, PLAIN) or self.has(value):
            return
        self.seen[id(value)] = value
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
        elif isinstance(value, FunctionType):
            self.visit_function(value)
        elif isinstance(value, MethodType | staticmethod | classmethod | property | partial):
            parts = ("__func__", "__self__", "fget", "func", "args", "keywords")
            self.waiting += [getattr(value, name, None) for name in parts]
        elif isinstance(value, np.ndarray | set | random.Random | np.random.Generator | np.random.RandomState | count):
            self.count(getattr(value, "size", 0))
            self.probes.append(partial(repr if isinstance(value, set | count) else pickle.dumps, value))
        elif isinstance(value, type | ModuleType):
            if not is_library(value.__module__ if isinstance(value, type) else value.__name__):
                self.unread.append((vars(value), set(vars(value)), False))
            self.waiting += getattr(value, "__mro__", ())
        else:
            self.visit_object(value)

    def visit_function(self, function: Any) -> None:
        self.waiting.append(getattr(function, "__wrapped__", None))
        if is_library(package := function.__globals__.get("__name__", "")):
            return
        names = set(names_in(function.__code__))
        self.names |= names
        self.computes_names |= bool(names & COMPUTES_NAMES) and not package.startswith("torch.")
        self.watch(function.__globals__, names & function.__globals__.keys())
        self.waiting += [function.__defaults__, function.__kwdefaults__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty
                self.watch(Attributes(cell), ["cell_contents"])

    def visit_object(self, value: Any) -> None:
        if isinstance(value, tuple):
            self.count(len(value))
            self.waiting += value
        elif isinstance(value, dict | list | deque):
            self.sized.append(value)
            self.watch(value, list(value) if isinstance(value, dict) else range(len(value)))
        self.waiting.append(type(value))
        if isinstance(attributes := getattr(value, "__dict__", None), dict):
            self.sized.append(attributes)
            self.unread.append((attributes, set(attributes), True))
        if hasattr(type(value), "__slots__"):
            members = (each for kind in type(value).__mro__ for each in vars(kind).items())
            slots = {name for name, member in members if isinstance(member, MemberDescriptorType)}
            self.unread.append((Attributes(value), {name for name in slots if hasattr(value, name)}, True))


class Attributes:
    """Those of an object without a dict, as a container."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        return getattr(self.owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self.owner, name, value)
