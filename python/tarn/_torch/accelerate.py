"""A module that runs in Tarn where it can, and in PyTorch where it cannot."""

import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import torch

from tarn import FallbackWarning, _core
from tarn._model import check_tables
from tarn._torch.calls import Node, Refusal, Unsupported, leaves_of, map_leaves
from tarn._torch.comparison import compare
from tarn._torch.hooks import BACKWARD, FORWARD, check_module, places_in, refuse_hooks
from tarn._torch.program import Blocks, Memory, Program
from tarn._torch.tracer import CHECKPOINT, Tracer, is_called_from
from tarn._torch.watch import PLAIN, Watch, traits_of

MOST_PLANS = 16
# Once a part has made that many, it makes one more for every so many calls, since a plan costs several steps.
CALLS_PER_PLAN = 32
TRANSFORMS = (CHECKPOINT, "torch._functorch", "functorch", "torch.fx")

autocasts = torch.is_autocast_cpu_enabled if torch.__version__ < "2.4" else partial(torch.is_autocast_enabled, "cpu")


class Tracing(threading.local):
    is_on = False


tracing = Tracing()


class Engine:
    """What the parts of an accelerated module share."""

    def __init__(self, module: Any, options: dict[str, Any]) -> None:
        self.module, self.options = module, options
        self.devices: dict[int, _core.Device] = {}
        self.said: set[str] = set()
        self.parts: dict[Any, Part | None] = {}
        self.device()

    def part_for(self, module: Any) -> "Part | None":
        """A module without products, such as a lone activation, would lose more to the call than it gains."""
        if module not in self.parts:
            multiplies = any(weight.dim() > 1 for weight in module.parameters())
            self.parts[module] = Part(self, module, module.forward) if multiplies else None
        return self.parts[module]

    def device(self) -> _core.Device:
        if (threads := torch.get_num_threads()) not in self.devices:
            self.devices[threads] = _core.Device({"device": {"threads": threads} | self.options})
        return self.devices[threads]

    def say(self, refusal: Refusal) -> None:
        message = "{}: {} stays in PyTorch: {}".format(*refusal.args)
        if message not in self.said:
            self.said.add(message)
            warnings.warn_explicit(message, FallbackWarning, "tarn.accelerate", 0)


class Part:
    """One module. It runs whole in Tarn, or else its own code runs in PyTorch, and each module inside it is a part."""

    def __init__(self, engine: Engine, module: Any, forward: Callable[..., Any]) -> None:
        self.engine, self.module, self.forward = engine, module, forward
        self.memory = Memory(Blocks(), Blocks())
        # The latest is first.
        self.programs: list[tuple[Hashable, Watch, Program]] = []
        # By the kind of call: while the watch holds, or with none for good, it stays in PyTorch.
        self.refused: dict[Hashable, Watch | None] = {}
        # The kinds whose last trace has changed the module, as when it fills a cache.
        self.unsettled: set[Hashable] = set()
        self.credit: float = MOST_PLANS

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if tracing.is_on or is_transformed():
            return self.forward(*args, **kwargs)
        inputs = list({id(tensor): tensor for tensor in leaves_of((args, kwargs))}.values())
        modes = self.module.training, torch.is_grad_enabled(), autocasts()
        kind = modes, *map(type, args), *kwargs, frozenset((type(each), each.dtype, each.device) for each in inputs)
        signature = kind, torch.get_num_threads(), repr(map_leaves(partial(describe, inputs), (args, kwargs)))
        self.credit = min(self.credit + 1 / CALLS_PER_PLAN, MOST_PLANS)
        known = [entry for entry in self.programs if entry[0] == signature]
        for entry in known:
            _, state, program = entry
            if state.holds():
                self.programs = [entry, *(other for other in self.programs if other is not entry)]
                result, kept = program(inputs)
                state.write(kept)
                return result
        tensors = [*inputs, *self.module.parameters(), *self.module.buffers()]
        if any(map(torch.nn.parameter.is_lazy, tensors)):
            return self.forward(*args, **kwargs)
        if cause := other_arithmetic(tensors):
            self.engine.say(Refusal(self.place(), "all of it", cause))
            return self.forward(*args, **kwargs)
        if kind in self.refused and ((watch := self.refused[kind]) is None or watch.holds()):
            return self.run_in_parts(args, kwargs)
        if self.credit >= 1:
            return self.convert(kind, signature, inputs, args, kwargs)
        what = "its attributes" if known else "the sizes of its inputs"
        self.engine.say(Refusal(self.place(), "most of its calls", f"{what} change more often than planning pays"))
        return self.run_in_parts(args, kwargs) if known else self.forward(*args, **kwargs)

    def place(self) -> str:
        return places_in(self.engine.module).get(id(self.module), type(self.module).__name__)

    def run_in_parts(self, args: Any, kwargs: dict[str, Any]) -> Any:
        """The parts stand in for the modules' `forward` only during the call, so the modules stay as they are."""
        inner = (module for module in self.module.modules() if module is not self.module)
        parts = [part for module in inner if "forward" not in vars(module) and (part := self.engine.part_for(module))]
        try:
            for part in parts:
                vars(part.module)["forward"] = part
            return self.forward(*args, **kwargs)
        finally:
            for part in parts:
                vars(part.module).pop("forward", None)

    def convert(self, kind: Hashable, signature: Hashable, inputs: list[Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """The traced pass is a real one. Its result stands if Tarn cannot take over."""
        self.credit -= 1
        places, place = places_in(self.engine.module), self.place()
        watch, dice = None, torch.get_rng_state()
        try:
            watch, arguments = Watch(self.module), Watch((args, kwargs))
            self.check_call(places, args, kwargs)
            tracer = Tracer(places, place, inputs, folds=False)
        except (Refusal, Unsupported) as cause:
            self.refuse(kind, watch, cause)
            return self.run_in_parts(args, kwargs)
        with traced():
            (result, kept), nodes = tracer.run(lambda: (self.forward(*args, **kwargs), watch.new_tensors()))
        if not tracer.refusal:
            watch.keep_only({id(leaf.tensor) for leaf in tracer.leaves})
        try:
            if not watch.holds():
                if kind not in self.unsettled:
                    self.unsettled.add(kind)
                    return result
                restless = Unsupported("each call changes an attribute or a variable, as a counter does")
                self.refuse(kind, None, tracer.refusal or restless)
                return result
            self.unsettled.discard(kind)
            if tracer.refusal:
                raise tracer.refusal
            check_trace(tracer, watch, arguments, nodes)
            program = Program(tracer, (result, kept), nodes, self.engine.device(), self.memory)

            def run_instead() -> Any:
                tracer.undo()
                torch.set_rng_state(dice)
                return program(inputs)

            weights = [leaf.tensor for leaf in tracer.leaves if leaf not in tracer.inputs]
            compare(run_instead(), (result, kept), inputs, weights)
            own, kept = run_instead()
        except (Refusal, Unsupported, _core.Error) as cause:
            self.refuse(kind, watch, cause)
            return result
        self.programs = [(signature, watch, program), *self.programs[: MOST_PLANS - 1]]
        watch.write(kept)
        return own

    def check_call(self, places: dict[int, str], args: Any, kwargs: dict[str, Any]) -> None:
        inner = [(places.get(id(part), ""), part) for part in self.module.modules() if part is not self.module]
        refuse_hooks(inner, BACKWARD + FORWARD, "its hook", "PyTorch has to call it, with the tensors at that place")
        for value in leaves_of((args, kwargs), object):
            if not isinstance(value, (*PLAIN, torch.Tensor)):
                raise Unsupported(f"it takes a {type(value).__name__}, which Tarn cannot look into")

    def refuse(self, kind: Hashable, watch: Watch | None, cause: Exception) -> None:
        self.refused[kind] = watch
        self.engine.say(cause if isinstance(cause, Refusal) else Refusal(self.place(), "its own code", cause))


def describe(inputs: list[Any], value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value if isinstance(value, PLAIN) else type(value)
    position = next(at for at, tensor in enumerate(inputs) if tensor is value)
    return position, traits_of(value)


def other_arithmetic(tensors: list[Any]) -> str | None:
    """A cause that would keep every part from Tarn."""
    if not any(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors):
        return "Tarn takes float32 on the CPU"
    return "Tarn does not follow autocast" if autocasts() else None


def check_trace(tracer: Tracer, watch: Watch, arguments: Watch, nodes: Any) -> None:
    if not arguments.holds():
        raise Unsupported("it changes a list or a dict that it is given")
    if any(watch.has(leaf.tensor) == (leaf in tracer.inputs) for leaf in tracer.leaves):
        raise Unsupported("it reads a tensor of which Tarn cannot tell whether the next call reads it too")
    for value in leaves_of(nodes, object):
        if not isinstance(value, (*PLAIN, Node)):
            raise Unsupported(f"it gives a {type(value).__name__}, which Tarn cannot look into")


def is_transformed() -> bool:
    """Whether one of PyTorch's tools is to see the operators: to export, compile or count them, or for a checkpoint."""
    signs = (("compiler", "is_compiling"), ("jit", "is_tracing"), ("_C", "_len_torch_dispatch_stack"))
    if any(getattr(getattr(torch, part, None), sign, bool)() for part, sign in signs):  # each version lacks some
        return True
    return torch.autograd.forward_ad._current_level >= 0 or is_called_from(TRANSFORMS)


@contextmanager
def traced() -> Iterator[None]:
    tracing.is_on = True
    try:
        yield
    finally:
        tracing.is_on = False


def accelerate(module: Any, tables: dict[str, Any]) -> Any:
    """The result is of a subclass, and has the module's own dict of attributes."""
    check_tables(tables, "device")
    check_module(module)
    if "forward" in vars(module):
        raise _core.Error(f"{type(module).__name__}: its forward has been replaced, as by torch.compile")
    module = getattr(type(module), "_tarn_original", [module])[0]
    own = type(module)

    @wraps(own.forward)
    def forward(_: Any, /, *args: Any, **kwargs: Any) -> Any:
        return part(*args, **kwargs)

    members: dict[str, Any] = {"forward": forward, "__reduce_ex__": lambda *_: (accelerate, (module, tables))}
    members |= {"_tarn_original": [module], "__module__": __name__}
    fast: Any = object.__new__(type(own.__name__, (own,), members))
    object.__setattr__(fast, "__dict__", vars(module))
    part = Part(Engine(module, dict(tables.get("device") or {})), module, partial(own.forward, fast))
    return fast
