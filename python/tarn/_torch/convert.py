"""From a PyTorch module to a Model, and its weights back."""

import copy
import hashlib
from typing import Any

import numpy as np
import torch

from tarn import _core
from tarn._arrays import as_numpy
from tarn._exit import in_library
from tarn._model import Model, Origin, Weights, check_tables
from tarn._torch.calls import Node, Refusal, Unsupported
from tarn._torch.graph import Graph, entries_of, full_name, owners_of, require
from tarn._torch.hooks import BACKWARD, NO_HOOKS, check_module, places_in, refuse_hooks
from tarn._torch.tracer import Tracer
from tarn._torch.translation import Translation
from tarn._torch.views import Layer, View

# Few layers have this many channels, so an axis of this size is the batch.
TRACED_BATCH = 5
TOLERANCE = 1e-3
STATISTICS = ("running_mean", "running_var")


class Conversion:
    """The layers of one call of a module, which moves its statistics."""

    def __init__(self, module: Any, example: Any) -> None:
        self.place = type(module).__name__
        self.state = module.state_dict(keep_vars=True)
        self.names: dict[int, list[str]] = {}
        for name, tensor in self.state.items():
            self.names.setdefault(id(tensor), []).append(name)
        batch = example[torch.arange(TRACED_BATCH) % len(example)]
        tracer = Tracer(places_in(module), self.place, [batch], folds=True)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            result, output = tracer.run(lambda: module(batch.clone()))
        if tracer.refusal:
            raise tracer.refusal
        self.g = Graph(tracer.calls, TRACED_BATCH)
        self.g.input.shape = tuple(batch.shape)
        try:
            for name, tensor in module.state_dict(keep_vars=True).items():
                require(torch.equal(self.state.get(name, tensor), tensor), f'it replaces "{name}" in the forward pass')
            is_tensor = isinstance(output, Node) and output.varies
            require(
                is_tensor, f"in training it gives a {type(result).__name__}, and not one tensor made from its input"
            )
            self.translation = Translation(self.g, {tracer.inputs[0]: View(self.g.input)}, [output])
            self.owners = owners_of(self.g.needed_for([self.last_layer(output)]))
            self.name_layers()
        except Unsupported as cause:
            raise Refusal(self.place, "the module", str(cause)) from None
        self.tensors = {
            full_name(layer, key): (self.values_of(node, layer), shape)
            for layer in set(self.owners.values())
            for key, (node, shape) in layer.tensors.items()
        }

    def last_layer(self, output: Node) -> Layer:
        g, view = self.g, self.translation.view_of(output)
        require(output.dtype == torch.float32, f"its output is of {output.dtype}")
        require(output.shape[:1] == (TRACED_BATCH,), "its output does not have the batch first")
        view = g.reshape(view, [TRACED_BATCH, 1]) if view.rank == 1 else view
        # A loss leaves out a final sigmoid or softmax, so those stay last.
        kind = view.layer.options["type"]
        if kind == "sigmoid" or (kind == "softmax" and view.axes[1] == View(view.layer).axes[1]):
            return g.add(kind, [g.dense(View(view.layer.inputs[0], view.axes))])
        layer = g.dense(view)
        return g.add("identity", [layer]) if layer is g.input else layer

    def names_of(self, node: Node) -> list[str]:
        return self.names.get(id(node.tensor), [])

    def name_layers(self) -> None:
        """A layer with weights is called as its module is."""
        taken, users = {"input"}, dict[Node, Layer]()
        for layer, owner in self.owners.items():
            stored = [name for node, _ in layer.tensors.values() for name in self.names_of(node)]
            wanted = f"{layer.place.split(chr(34))[1]}." if chr(34) in layer.place else ""
            wanted += layer.options.get("op", layer.options["type"])
            wanted = stored[0].removesuffix(f".{next(iter(layer.tensors))}") if stored else wanted
            layer.name, number = wanted, 1
            while layer.name in taken:
                layer.name = f"{wanted}_{(number := number + 1)}"
            taken.add(layer.name)
            for node, _ in layer.tensors.values():
                first = users.setdefault(node, owner) if node.learns or "running_mean" in layer.tensors else owner
                require(first is owner, f'"{first.name}" and "{layer.name}" use the same weights in different ways')

    def values_of(self, node: Node, layer: Layer) -> Any:
        if node.call is None:
            return node.tensor
        if not node.origins:
            return self.g.values_of(node)
        if node.call in self.translation.left_out:
            raise self.translation.left_out[node.call]
        cause = "its weights are computed from other values, as by a parametrization"
        raise Refusal(layer.place, layer.options["type"], cause)

    def digest(self) -> bytes:
        """All that the layers hold, but for the statistics, which each call moves."""
        digest = hashlib.sha256(repr(entries_of(self.owners)).encode())
        for name, (tensor, _) in sorted(self.tensors.items()):
            digest.update(b"" if name.endswith(STATISTICS) else tensor.detach().float().numpy().tobytes())
        return digest.digest()


def conversion_of(module: Any, example: Any) -> Conversion:
    """Runs a copy in training mode. If the module is in that mode, those of its parts that are not stay as they are."""
    places = places_in(module)
    owners = [(places[id(part)], part) for part in module.modules()]
    owners += [(f'"{name}"', weight) for name, weight in module.named_parameters()]  # a copy loses these hooks
    refuse_hooks(owners, BACKWARD, "its backward hook", f"{NO_HOOKS}. Remove the hook first.")
    try:
        double = copy.deepcopy(module)
    except (RuntimeError, TypeError) as error:
        raise _core.Error(
            f"{places[id(module)]}: cannot be copied, as after weight_norm or pruning: {error}"
        ) from error
    if not module.training:
        double.train()
    conversion = Conversion(double, example)
    if conversion.digest() != Conversion(double, example).digest():
        raise Refusal(conversion.place, "the module", "it changes from one call to the next, as by a counter")
    return conversion


def convert(module: Any, example: Any, tables: dict[str, Any]) -> Model:
    check_tables(tables, "device", "task")
    check_module(module)
    example = torch.tensor(as_numpy(example, "example").astype(np.float32))
    if example.dim() < 2 or example.numel() == 0:
        raise _core.Error(f"example: expected a batch of samples, got {list(example.shape)}")
    for name, tensor in module.state_dict().items():
        if tensor.device.type != "cpu" or (tensor.is_floating_point() and tensor.dtype != torch.float32):
            raise _core.Error(f'"{name}" is {tensor.dtype} on {tensor.device}. Call module.float().cpu() first.')
    try:
        with torch.inference_mode(False):
            conversion = conversion_of(module, example)
    except Refusal as refusal:
        raise _core.Error("{}: cannot convert {}: {}".format(*refusal.args)) from None

    # Tracing has moved the copy's running statistics.
    original = {name: tensor.numpy().copy() for name, tensor in module.state_dict().items()}
    weights: Weights = {}
    own_names: dict[str, str] = {}
    for own, (tensor, shape) in conversion.tensors.items():
        names = conversion.names.get(id(tensor), [])
        array = original[names[0]] if names else tensor.detach().numpy()
        weights[own] = array.astype(np.float32, order="C").reshape(shape)
        own_names |= {name: own for name in names if array.dtype == np.float32}
        if own.endswith(".running_mean"):
            counter, *counters = (name.removesuffix("running_mean") + "num_batches_tracked" for name in (own, *names))
            own_names |= {name: counter for name in counters if name in original}
            weights[counter] = next((original[name] for name in counters if name in original), np.zeros((), np.int64))
    frozen = [full_name(layer, key) for layer in set(conversion.owners.values()) for key in layer.frozen]
    shapes = {name: array.shape for name, array in original.items()}
    unused = {name: array for name, array in original.items() if name not in own_names}
    with in_library():
        learner = _core.assemble(example.shape[1:], entries_of(conversion.owners), weights, tables)
        model = Model(learner, tables, Origin(shapes, own_names, unused, frozen))
    check_outputs(model, module, example[:2])
    return model


def check_outputs(model: Model, module: Any, example: Any) -> None:
    """Catches what calls do not show, such as another path in inference."""
    batch = torch.cat([example, torch.randn(example[:1].shape, generator=torch.Generator().manual_seed(0))])
    with torch.no_grad():
        wanted = np.asarray(copy.deepcopy(module).eval()(batch.clone()))
    wanted = wanted[:, None] if wanted.ndim == 1 else wanted
    got = model(batch)
    place = f"{type(module).__name__}: cannot convert the module"
    if got.shape != wanted.shape:
        raise _core.Error(f"{place}: its layers give {list(got.shape)}, but in inference it gives {list(wanted.shape)}")
    finite = np.isfinite(wanted)
    miss = np.abs(got - wanted).max(initial=0, where=finite)
    if not miss <= TOLERANCE * np.abs(wanted).max(initial=1e-30, where=finite):
        raise _core.Error(
            f"{place}: in inference its outputs differ from its layers' by {miss:.3g}. Does it have a dropout that "
            "ignores self.training, take another path in eval mode, or compute with the batch's size?"
        )
