"""A Tarn configuration as a PyTorch module and optimizer, for the benchmarks."""

import functools
import inspect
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
    "sub": operator.sub,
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


def batch_size(config: Table) -> int:
    return int(config.get("train", {}).get("batch_size", 64))


class Join(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.join = JOINS[kind]

    def forward(self, *parts: Tensor) -> Tensor:
        return functools.reduce(self.join, parts)


class OverPositions(nn.Module):  # type: ignore[misc, unused-ignore]
    """A layer norm or self-attention, which take a sample's positions as a sequence."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.inner, nn.LayerNorm):
            return torch.movedim(self.inner(x.movedim(1, x.dim() - 1)), x.dim() - 1, 1)
        tokens = x.flatten(2).transpose(1, 2)
        return torch.transpose(self.inner(tokens, tokens, tokens, need_weights=False)[0], 1, 2).reshape(x.shape)


class Scale(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, shape: torch.Size, init: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((shape[1], *(1 for _ in shape[2:])), init))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight


class Unpool(nn.Module):  # type: ignore[misc, unused-ignore]
    """Makes a max pooling hand its indices over, and puts values back there."""

    def __init__(self, pool: nn.Module) -> None:
        super().__init__()
        pool.return_indices = True  # type: ignore[assignment, unused-ignore]
        pool.register_forward_hook(self.keep)

    def keep(self, _pool: nn.Module, inputs: tuple[Tensor], outputs: tuple[Tensor, Tensor]) -> Tensor:
        self.shape, self.indices = inputs[0].shape, outputs[1]
        return outputs[0]

    def forward(self, x: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():  # which does not know max_unpool
            return x.new_zeros(self.shape).flatten(2).scatter(2, self.indices.flatten(2), x.flatten(2)).view(self.shape)
        unpool: Callable[..., Tensor] = getattr(nn.functional, f"max_unpool{x.dim() - 2}d")
        return unpool(x, self.indices, 2, output_size=self.shape[2:])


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
    if kind == "layer_norm":
        return OverPositions(nn.LayerNorm(channels, **options))
    if kind == "attention":
        return OverPositions(nn.MultiheadAttention(channels, batch_first=True, **options))
    if kind == "scale":
        return Scale(shape, **options)
    if kind == "upsample":
        factor, linear = options["scale_factor"], ("linear", "bilinear", "trilinear")[axes - 1]
        mode = "nearest" if options.get("mode", "nearest") == "nearest" else linear
        return nn.Upsample(scale_factor=tuple(factor) if isinstance(factor, list) else factor, mode=mode)
    if kind == "linear":
        return nn.Linear(channels, **options)
    if kind in ("conv", "conv_transpose", "batch_norm", "instance_norm"):
        name = f"{kind.title().replace('_', '')}{axes}d"
        options = {"in_channels" if kind.startswith("conv") else "num_features": channels, **options}
    elif kind in ("max_pool", "avg_pool"):
        name = f"{'Adaptive' if 'output_size' in options else ''}{kind[:3].title()}Pool{axes}d"
    else:
        raise ValueError(f"the benchmarks have no PyTorch form of the layer type '{kind}'")
    layer: nn.Module = getattr(nn, name)(**options)
    return layer


class Network(nn.Module):  # type: ignore[misc, unused-ignore]
    """The `[model]` of a configuration. `output` is the shape of one sample's output."""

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
            if table["type"] == "max_unpool":
                pool = positions[table["pool"]] - 1
                layer: nn.Module = Unpool(self.layers[pool])
                self.layers[pool](values[self.sources[pool][0]])
            else:
                layer = make_layer(table["type"], options, values[sources[0]].shape).eval()
            values.append(layer(*(values[source] for source in sources)))
            positions[table.get("name", str(index))] = index + 1
            self.layers.append(layer)
            self.sources.append(sources)
        self.output = values[-1].shape[1:]
        self.train()

    def forward(self, batch: Tensor) -> Tensor:
        values = [batch]
        for layer, sources in zip(self.layers, self.sources, strict=True):
            values.append(layer(*(values[source] for source in sources)))
        return values[-1]


def make_optimizer(config: Table, parameters: Iterable[Tensor], **extra: bool) -> torch.optim.Optimizer:
    """The `[optimizer]` of a configuration, with those of the `extra` options, such as `fused=True`, that it has."""
    options = dict(config.get("optimizer", {}))
    kind = OPTIMIZERS[options.pop("type", "sgd")]
    options |= {name: value for name, value in extra.items() if name in inspect.signature(kind).parameters}
    optimizer: torch.optim.Optimizer = kind(parameters, **options)
    return optimizer


def make_step(
    config: Table, device: str, channels_last: bool, wrap: Callable[[Any], Any] = lambda net: net, **extra: bool
) -> Callable[[], None]:
    """One training step on a fixed random batch, which is what `tarn bench` times."""
    layouts = {3: torch.channels_last, 4: torch.channels_last_3d} if channels_last else {}
    layout = layouts.get(len(config["model"]["input"]), torch.contiguous_format)
    network = wrap(Network(config).to(device, memory_format=layout))
    optimizer = make_optimizer(config, network.parameters(), **extra)
    size = batch_size(config)
    batch = torch.randn(size, *config["model"]["input"], device=device).contiguous(memory_format=layout)
    loss: nn.Module
    if config.get("loss", {}).get("type") == "mse":
        loss, target = nn.MSELoss(), torch.randn(size, *network.output, device=device)
    else:
        classes, *spatial = network.output
        loss, target = nn.CrossEntropyLoss(), torch.randint(classes, (size, *spatial), device=device)

    def step() -> None:
        optimizer.zero_grad()
        loss(network(batch), target).backward()
        optimizer.step()

    return step
