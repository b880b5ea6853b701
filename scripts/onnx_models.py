"""Models written in plain PyTorch, in the ways that people write them, for check_onnx.py to import."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    """Applies `formula` to the input and to the result of each part on it."""

    def __init__(self, formula: Callable[..., Tensor], **parts: nn.Module) -> None:
        super().__init__()
        self.formula = formula
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, x: Tensor) -> Tensor:
        return self.formula(x, *(part(x) for part in self.children()))


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def head(features: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, 10)]


def resnet18() -> nn.Module:
    layers: list[nn.Module] = [conv_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // inputs
        body = nn.Sequential(conv_norm(inputs, width, 3, stride), nn.ReLU(), conv_norm(width, width, 3))
        shortcut = conv_norm(inputs, width, 1, stride) if stride > 1 else nn.Identity()
        layers.append(Block(lambda _, a, b: torch.relu(a + b), body=body, shortcut=shortcut))
        inputs = width
    return nn.Sequential(*layers, *head(512))


def mobile_net() -> nn.Module:
    gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(32, 8, 1), nn.ReLU(), nn.Conv2d(8, 32, 1), nn.Hardsigmoid())
    body = nn.Sequential(
        conv_norm(8, 32, 1),
        nn.ReLU6(),
        conv_norm(32, 32, 5, groups=32),
        nn.SiLU(),
        Block(lambda x, scale: scale * x, gate=gate),
        conv_norm(32, 8, 1),
    )
    return nn.Sequential(conv_norm(3, 8, 3, 2), nn.Hardswish(), Block(torch.add, body=body), nn.Dropout(0.2), *head(8))


def squeeze_excite() -> nn.Module:
    def gate(squeeze: Callable[[Tensor], Tensor]) -> nn.Module:
        return nn.Sequential(Block(squeeze), nn.Linear(8, 4, bias=False), nn.ReLU(), nn.Linear(4, 8), nn.Sigmoid())

    by_view = gate(lambda x: functional.adaptive_avg_pool2d(x, 1).view(x.size(0), -1))
    return nn.Sequential(
        conv_norm(3, 8, 3),
        Block(lambda x, y: x * y.view(x.size(0), x.size(1), 1, 1).expand_as(x), gate=by_view),
        Block(lambda x, y: x * y[:, :, None, None], gate=gate(lambda x: x.mean((2, 3)))),
        *head(8),
    )


def assorted() -> nn.Module:
    return nn.Sequential(
        Block(lambda x: (x - torch.tensor([0.4, 0.5, 0.6]).view(1, 3, 1, 1)) / 0.25),
        nn.Conv2d(3, 8, 2, padding="same"),
        nn.AdaptiveMaxPool2d(8),
        nn.GroupNorm(2, 8),
        nn.GELU(),
        nn.ZeroPad2d((0, 1, 0, 1)),
        nn.Conv2d(8, 8, 3, 2),
        nn.LeakyReLU(0.1),
        nn.LocalResponseNorm(4, alpha=0.3),
        nn.Upsample(scale_factor=2),
        nn.GroupNorm(4, 8, affine=False),
        nn.Upsample(size=(16, 16), mode="bilinear"),
        nn.InstanceNorm2d(8, affine=True),
        Block(lambda x, y: torch.cat((x, y), 1), branch=nn.Sequential(nn.Conv2d(8, 4, 1), nn.Hardtanh())),
        Block(lambda x: functional.max_pool2d(functional.pad(x, (0, 1, 0, 1)), 3, 2, ceil_mode=True)),
        nn.AvgPool2d(3, 1, 1),
        nn.LPPool2d(2, 2),
        Block(lambda x: x.reshape(-1, 12 * 4 * 4)),
        nn.Linear(12 * 4 * 4, 10),
        nn.BatchNorm1d(10),
        nn.LogSoftmax(1),
    )


def signal() -> nn.Module:
    layers = [nn.Conv1d(2, 8, 5, dilation=2), nn.BatchNorm1d(8), nn.Tanh(), nn.MaxPool1d(2), nn.AvgPool1d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, 3))


def volume() -> nn.Module:
    layers = [nn.Conv3d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool3d(2), nn.AdaptiveAvgPool3d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 3))


def refreshed(module: nn.Module) -> nn.Module:
    """Some of torchvision's initial weights are zero or tiny, which would hide whole branches."""
    for name, weight in module.named_parameters():
        if name.endswith(("layer_scale", "class_token")):
            nn.init.uniform_(weight, 0.1, 0.5)
        elif weight.dim() > 1:
            nn.init.kaiming_uniform_(weight, nonlinearity="linear")
    return module


def googlenet() -> nn.Module:
    return refreshed(models.googlenet(num_classes=10, aux_logits=False, transform_input=True, init_weights=False))


def lraspp() -> nn.Module:
    net = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=4)
    return Block(lambda _, outputs: outputs["out"], net=refreshed(net))


def vit() -> nn.Module:
    return refreshed(models.VisionTransformer(32, 8, num_layers=2, num_heads=2, hidden_dim=16, mlp_dim=32))


# Each with the shape of one sample.
MODELS: dict[str, tuple[Callable[[], nn.Module], list[int]]] = {
    "resnet18": (resnet18, [3, 64, 64]),
    "mobile_net": (mobile_net, [3, 16, 16]),
    "squeeze_excite": (squeeze_excite, [3, 8, 8]),
    "assorted": (assorted, [3, 16, 16]),
    "signal": (signal, [2, 40]),
    "volume": (volume, [1, 4, 6, 6]),
    "shufflenet_v2": (lambda: refreshed(models.shufflenet_v2_x1_0(num_classes=10)), [3, 64, 64]),
    "convnext_tiny": (lambda: refreshed(models.convnext_tiny(num_classes=10)), [3, 64, 64]),
    "googlenet": (googlenet, [3, 64, 64]),
    "lraspp": (lraspp, [3, 64, 64]),
    "vit": (vit, [3, 32, 32]),
}
