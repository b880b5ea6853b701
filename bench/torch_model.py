"""A Tarn configuration as a PyTorch module and optimizer, for the benchmarks."""

import functools
import operator
import tomllib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

Table = dict[str, Any]

SHAPELESS = {  # the modules that need not know their input
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "relu6": nn.ReLU6,
    "hardtanh": nn.Hardtanh,
    "hardsigmoid": nn.Hardsigmoid,
    "hardswish": nn.Hardswish,
    "identity": nn.Identity,
    "lrn": nn.LocalResponseNorm,
    "dropout": nn.Dropout,
    "flatten": nn.Flatten,
}
JOINS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": operator.add,
    "mul": operator.mul,
    "concat": lambda first, second: torch.cat((first, second), dim=1),
}
OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "rmsprop": torch.optim.RMSprop,
}


def load_config(path: Path) -> Table:
    return tomllib.loads(path.read_text())


class Join(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.join = JOINS[kind]

    def forward(self, *parts: Tensor) -> Tensor:
        return functools.reduce(self.join, parts)


def make_layer(kind: str, options: Table, shape: torch.Size) -> nn.Module:
    """The module for one layer whose first input has `shape`. Tarn's options have PyTorch's names."""
    channels, axes = shape[1], max(len(shape) - 2, 1)
    if kind in SHAPELESS:
        return SHAPELESS[kind](**options)
    if kind in JOINS:
        return Join(kind)
    if kind == "softmax":
        return nn.Softmax(dim=1)
    if kind == "log_softmax":
        return nn.LogSoftmax(dim=1)
    if kind == "group_norm":
        return nn.GroupNorm(num_channels=channels, **options)
    if kind == "upsample":
        factor, linear = options["scale_factor"], ("linear", "bilinear", "trilinear")[axes - 1]
        mode = "nearest" if options.get("mode", "nearest") == "nearest" else linear
        return nn.Upsample(scale_factor=tuple(factor) if isinstance(factor, list) else factor, mode=mode)
    if kind == "linear":
        return nn.Linear(channels, **options)
    if kind in ("conv", "batch_norm"):
        name = f"{'Conv' if kind == 'conv' else 'BatchNorm'}{axes}d"
        options = {"in_channels" if kind == "conv" else "num_features": channels, **options}
    elif kind in ("max_pool", "avg_pool"):
        name = f"{'Adaptive' if 'output_size' in options else ''}{kind[:3].title()}Pool{axes}d"
    else:
        raise ValueError(f"the benchmarks have no PyTorch form of the layer type '{kind}'")
    layer: nn.Module = getattr(nn, name)(**options)
    return layer


class Network(nn.Module):  # type: ignore[misc, unused-ignore]
    """The `[model]` of a configuration. `classes` is the width of its output."""

    def __init__(self, config: Table) -> None:
        super().__init__()
        self.layers = nn.ModuleList()
        # For each layer, the values that it reads: 0 is the input, and i + 1 the output of layer i.
        self.sources: list[list[int]] = []
        positions = {"input": 0}
        values = [torch.zeros(1, *config["model"]["input"])]
        for index, table in enumerate(config["model"]["layers"]):
            options = {key: value for key, value in table.items() if key not in ("type", "name", "inputs")}
            sources = [positions[name] for name in table.get("inputs", [])] or [index]
            layer = make_layer(table["type"], options, values[sources[0]].shape).eval()
            values.append(layer(*(values[source] for source in sources)))
            positions[table.get("name", str(index))] = index + 1
            self.layers.append(layer)
            self.sources.append(sources)
        self.classes: int = values[-1].shape[1]
        self.train()

    def forward(self, batch: Tensor) -> Tensor:
        values = [batch]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            values.append(layer(*(values[source] for source in sources)))
        return values[-1]


def make_optimizer(config: Table, parameters: Iterable[Tensor], **extra: bool) -> torch.optim.Optimizer:
    """The `[optimizer]` of a configuration, with `extra` options such as `fused=True`."""
    options = dict(config.get("optimizer", {}))
    optimizer: torch.optim.Optimizer = OPTIMIZERS[options.pop("type", "sgd")](parameters, **options, **extra)
    return optimizer


def make_step(config: Table, device: str, channels_last: bool, **extra: bool) -> Callable[[], None]:
    """One training step on a fixed random batch, which is what `tarn bench` times."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    network = Network(config).to(device, memory_format=layout)
    optimizer = make_optimizer(config, network.parameters(), **extra)
    size = config.get("train", {}).get("batch_size", 64)
    batch = torch.randn(size, *config["model"]["input"], device=device).contiguous(memory_format=layout)
    labels = torch.randint(network.classes, (size,), device=device)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(batch), labels).backward()
        optimizer.step()

    return step
