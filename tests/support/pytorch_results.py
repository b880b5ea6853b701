"""Writes pytorch_results.safetensors beside this file. It needs torch and safetensors; the tests need neither.

Each case is a metadata entry "KIND/NAME" with Tarn's configuration for it. Its tensors are "KIND/NAME/TENSOR".
"""

import json
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn, optim

STEPS = 6
tensors, cases = {}, {}


def table(name, **options):
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in options.items())


def record(case, config, results):
    cases[case] = config
    for name, value in results.items():
        tensors[f"{case}/{name}"] = value.detach().clone().contiguous()


def optimizer_case(name, kind, clip_norm=0.0, clip_value=0.0, **options):
    """A linear layer, fed given gradients. They shrink from step to step, or amsgrad would equal adam."""
    layer = nn.Linear(4, 3)
    results = {f"before.{key}": value.clone() for key, value in layer.state_dict().items()}
    inputs = torch.randn(STEPS, 5, 4)
    grads = torch.randn(STEPS, 5, 3) * 0.5 ** torch.arange(STEPS).view(-1, 1, 1)
    make = {"sgd": optim.SGD, "adam": optim.Adam, "adamw": optim.AdamW, "rmsprop": optim.RMSprop}[kind]
    optimizer = make(layer.parameters(), **options)
    for x, grad in zip(inputs, grads, strict=True):
        optimizer.zero_grad()
        layer(x).backward(grad)
        if clip_value:
            nn.utils.clip_grad_value_(layer.parameters(), clip_value)
        if clip_norm:
            nn.utils.clip_grad_norm_(layer.parameters(), clip_norm)
        optimizer.step()
    results |= {f"after.{key}": value for key, value in layer.state_dict().items()}
    config = table("optimizer", type=kind, **options)
    config += table("train", clip_grad_norm=clip_norm, clip_grad_value=clip_value)
    record(f"optimizer/{name}", config, results | {"inputs": inputs.flatten(0, 1), "grads": grads.flatten(0, 1)})


def loss_case(name, kind, **options):
    output = 3 * torch.randn(7, 4)
    output[0, :2] = torch.tensor([100.0, -100.0])  # exp() of these leaves float32
    output.requires_grad_()
    if kind == "cross_entropy":
        target = torch.tensor([1, 0, 3, 2, 2, 1, 3])
        weight = torch.tensor(options["weight"]) if "weight" in options else None
        value = F.cross_entropy(output, target, weight, label_smoothing=options.get("label_smoothing", 0.0))
        target = target.int()
    else:
        target = torch.rand(7, 4)
        value = {"mse": F.mse_loss, "bce_with_logits": F.binary_cross_entropy_with_logits}[kind](output, target)
    value.backward()
    results = {"output": output, "target": target, "value": value, "grad": output.grad}
    record(f"loss/{name}", table("loss", type=kind, **options), results)


def schedule_case(name, make, **options):
    """Five epochs of four steps, from a rate of 0.1."""
    optimizer = optim.SGD([torch.zeros(1)], lr=0.1)
    scheduler = make(optimizer)
    rates = []
    for _ in range(20):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    record(f"schedule/{name}", table("schedule", **options), {"rates": torch.tensor(rates, dtype=torch.float64)})


def warm_cosine(optimizer):
    rise = optim.lr_scheduler.LinearLR(optimizer, start_factor=1 / 4, total_iters=3)
    fall = optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=16, eta_min=0.01)
    return optim.lr_scheduler.SequentialLR(optimizer, [rise, fall], milestones=[4])


class Branching(nn.Module):
    CONFIG = """
    [model]
    input = [2, 6, 6]
    layers = [
      { name = "stem", type = "conv", out_channels = 4, kernel_size = 3, padding = 1, bias = false },
      { name = "norm", type = "batch_norm" },
      { name = "trunk", type = "relu" },
      { name = "branch", type = "conv", out_channels = 4, kernel_size = 3, padding = 1, groups = 2 },
      { name = "gate", type = "sigmoid" },
      { name = "gated", type = "mul", inputs = ["trunk", "gate"] },
      { name = "sum", type = "add", inputs = ["gated", "branch"] },
      { type = "concat", inputs = ["sum", "input"] },
      { type = "max_pool", kernel_size = 2 },
      { type = "flatten" },
      { name = "head", type = "linear", out_features = 3 },
    ]
    """

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(2, 4, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(4)
        self.branch = nn.Conv2d(4, 4, 3, padding=1, groups=2)
        self.head = nn.Linear(54, 3)

    def forward(self, x):
        trunk = self.norm(self.stem(x)).relu()
        branch = self.branch(trunk)
        return self.head(F.max_pool2d(torch.cat([trunk * branch.sigmoid() + branch, x], 1), 2).flatten(1))


def network_case():
    network = Branching()
    results = {f"before.{key}": value.clone() for key, value in network.state_dict().items()}
    x, target = torch.randn(5, 2, 6, 6), torch.tensor([0, 2, 1, 1, 2])
    options = {"lr": 0.05, "momentum": 0.9}
    optimizer = optim.SGD(network.parameters(), **options)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(F.cross_entropy(network(x), target))
        losses[-1].backward()
        optimizer.step()
    results |= {f"after.{key}": value for key, value in network.state_dict().items()}
    results |= {"input": x, "target": target, "losses": torch.stack(losses), "inference": network.eval()(x)}
    record("network/branching", Branching.CONFIG + table("optimizer", type="sgd", **options), results)


def layer_case(kind, module, x, **options):
    """One forward and backward pass of a layer with random weights."""
    for parameter in module.parameters():
        nn.init.normal_(parameter)
    x = x.clone().requires_grad_()
    output = module(x)
    grad = torch.randn_like(output)
    output.backward(grad)
    results = {"input": x, "output": output, "grad_output": grad, "grad.input": x.grad}
    for key, value in module.named_parameters():
        results |= {f"before.{key}": value, f"grad.{key}": value.grad}
    record(f"layer/{kind} {list(x.shape)} {options}", table("layer", type=kind, **options), results)


def layer_cases():
    for shape, groups in (((3, 6), 2), ((2, 4, 5), 4), ((2, 6, 3, 4), 3), ((1, 4, 2, 3, 2), 1)):
        layer_case("group_norm", nn.GroupNorm(groups, shape[1]), torch.randn(shape), num_groups=groups)
    options = {"num_groups": 2, "eps": 0.1, "affine": False}
    layer_case("group_norm", nn.GroupNorm(num_channels=4, **options), torch.randn(2, 4, 3, 3), **options)

    layer_case("lrn", nn.LocalResponseNorm(5), 30 * torch.randn(2, 7, 2, 3), size=5)
    for shape, size in (((2, 5, 3), 2), ((2, 6, 2, 2), 4), ((1, 3, 2, 2, 2), 7), ((2, 2, 3), 1)):
        options = {"size": size, "alpha": 0.7, "beta": 0.6, "k": 2.0}
        layer_case("lrn", nn.LocalResponseNorm(**options), torch.randn(shape), **options)

    for shape, factor, linear in (
        ((2, 2, 3), 4, "linear"),
        ((1, 2, 1), 5, "linear"),
        ((2, 3, 3, 2), 2, "bilinear"),
        ((1, 2, 2, 3), (3, 1), "bilinear"),
        ((1, 2, 2, 2, 3), (2, 1, 3), "trilinear"),
    ):
        for mode in ("nearest", linear):
            options = {"scale_factor": factor, "mode": mode}
            layer_case("upsample", nn.Upsample(**options), torch.randn(shape), **options)

    steps = torch.arange(-8, 8, 0.5).view(2, 4, 4)  # these include every kink
    layer_case("hardtanh", nn.Hardtanh(), steps)
    layer_case("hardtanh", nn.Hardtanh(-0.1, 2.5), steps, min_val=-0.1, max_val=2.5)
    layer_case("relu6", nn.ReLU6(), steps)
    layer_case("hardsigmoid", nn.Hardsigmoid(), steps)
    layer_case("hardswish", nn.Hardswish(), steps)
    layer_case("identity", nn.Identity(), steps)
    layer_case("log_softmax", nn.LogSoftmax(1), torch.randn(2, 3, 2, 4))
    layer_case("log_softmax", nn.LogSoftmax(1), 200 * torch.randn(3, 5))  # the softmax of these underflows


class CellAttention(nn.MultiheadAttention):
    def forward(self, x):
        cells = x.flatten(2).permute(2, 0, 1)
        return super().forward(cells, cells, cells)[0].permute(1, 2, 0).reshape(x.shape)


class ChannelNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


def dense_layer_cases():
    x = torch.randn(2, 4, 4, 6)
    options = {"out_channels": 6, "kernel_size": 3, "stride": 2, "padding": 1, "groups": 2}
    layer_case("conv_transpose", nn.ConvTranspose2d(4, output_padding=1, **options), x, output_padding=1, **options)
    for mode in ("reflect", "replicate", "circular"):
        layer_case("conv", nn.Conv2d(4, padding_mode=mode, **options), x, padding_mode=mode, **options)
    layer_case("pad", nn.ConstantPad2d((1, 1, 2, -1), 0.5), x, padding=[[2, -1], 1], value=0.5)
    layer_case("attention", CellAttention(4, 2), x / 4, num_heads=2)
    layer_case("instance_norm", nn.InstanceNorm2d(4, affine=True), x, affine=True)
    layer_case("layer_norm", ChannelNorm(4), x)
    layer_case("prelu", nn.PReLU(), x)
    layer_case("elu", nn.ELU(0.5), 40 * x, alpha=0.5)
    layer_case("mish", nn.Mish(), 3 * x)
    layer_case("softplus", nn.Softplus(), 40 * x)
    layer_case("pixel_shuffle", nn.PixelShuffle(2), x, upscale_factor=2)
    layer_case("pixel_unshuffle", nn.PixelUnshuffle(2), x, downscale_factor=2)
    for options in (
        {"size": [7, 5]},
        {"scale_factor": 1.7, "mode": "bilinear"},
        {"size": [3, 11], "mode": "bilinear", "align_corners": True},
    ):
        layer_case("upsample", nn.Upsample(**options), x, **options)


def dense_loss_case(name, function, target, config):
    output = (3 * torch.randn(2, 4, 3, 5)).requires_grad_()
    value = function(output, target)
    value.backward()
    target = target if target.is_floating_point() else target.int()
    record(f"loss/{name}", config, {"output": output, "target": target, "value": value, "grad": output.grad})


def dice(belief, truth):
    return (1 - (2 * (belief * truth).sum((2, 3)) + 1) / ((belief + truth).sum((2, 3)) + 1)).mean()


def class_dice(output, target):
    kept = (target != 255).unsqueeze(1)
    return dice(output.softmax(1) * kept, F.one_hot(target % 255, 4).movedim(-1, 1) * kept)


def class_entropy(output, target, **options):
    return F.cross_entropy(output, target, ignore_index=255, **options)


def class_focal(output, target):
    losses = class_entropy(output, target, reduction="none")[target != 255]
    return ((1 - torch.exp(-losses)) ** 2 * losses).mean()


def binary_focal(output, target):
    right = output.sigmoid() * target + (1 - output.sigmoid()) * (1 - target)
    losses = F.binary_cross_entropy_with_logits(output, target, reduction="none")
    return ((0.25 * target + 0.75 * (1 - target)) * (1 - right) ** 2 * losses).mean()


def dense_loss_cases():
    classes, values = torch.randint(4, (2, 3, 5)), torch.rand(2, 4, 3, 5)
    classes[0, 1] = 255
    weight = [0.5, 2.0, 3.0, 1.0]
    positive = torch.tensor(weight).view(-1, 1, 1)
    ignoring = {"ignore_index": 255}
    for kind, function, target, options in (
        ("cross_entropy", class_entropy, classes, ignoring),
        ("cross_entropy", partial(class_entropy, weight=torch.tensor(weight)), classes, ignoring | {"weight": weight}),
        ("l1", F.l1_loss, values, {}),
        ("smooth_l1", partial(F.smooth_l1_loss, beta=2.0), values, {"beta": 2.0}),
        ("bce_with_logits", nn.BCEWithLogitsLoss(pos_weight=positive), values, {"pos_weight": weight}),
        ("dice", class_dice, classes, ignoring),
        ("dice", lambda output, target: dice(output.sigmoid(), target), values, {"binary": True}),
        ("focal", class_focal, classes, ignoring),
        ("focal", binary_focal, values, {"binary": True, "alpha": 0.25}),
    ):
        dense_loss_case(f"{kind} over cells {options}", function, target, table("loss", type=kind, **options))
    terms = "{type = 'cross_entropy', ignore_index = 255}, {type = 'dice', ignore_index = 255, factor = 0.5}"
    config = table("loss", type="sum") + f"terms = [{terms}]"
    dense_loss_case("sum", lambda *pair: class_entropy(*pair) + 0.5 * class_dice(*pair), classes, config)


def generative_case(name, model, update):
    """Ten updates of a model on given pictures and noise."""
    results = {f"before.{key}": value.clone() for key, value in model.state_dict().items()}
    results |= {"input": torch.rand(10, 8, 1, 8, 8), "noise": torch.randn(10, 2, 8, 4)}
    for x, noise in zip(results["input"], results["noise"], strict=True):
        update(x, noise)
    record(f"{name}/ten steps", "", results | {f"after.{key}": value for key, value in model.state_dict().items()})


def minimize(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def decoder(*middle, bias):
    first, last = nn.ConvTranspose2d(4, 6, 4, bias=bias), nn.ConvTranspose2d(6, 1, 4, 2, 1)
    return nn.Sequential(nn.Unflatten(1, (4, 1, 1)), first, *middle, nn.ReLU(), last)


def encoder(*middle, outputs, bias):
    return nn.Sequential(nn.Conv2d(1, 6, 3, 2, 1, bias=bias), *middle, nn.ReLU(), nn.Flatten(), nn.Linear(96, outputs))


def gan_case():
    generator, critic = decoder(nn.BatchNorm2d(6), bias=False), encoder(nn.BatchNorm2d(6), outputs=1, bias=False)
    for_generator, for_critic = (optim.Adam(part.parameters(), 0.01, (0.5, 0.999)) for part in (generator, critic))

    def judged(x, truth):
        return F.binary_cross_entropy_with_logits(critic(x), torch.full((len(x), 1), truth))

    def update(x, noise):
        minimize(for_critic, judged(x, 1.0) + judged(generator(noise[0]).sigmoid().detach(), 0.0))
        minimize(for_generator, judged(generator(noise[1]).sigmoid(), 1.0))

    generative_case("gan", nn.ModuleDict({"decoder": generator, "encoder": critic}), update)


def vae_case():
    model = nn.ModuleDict({"decoder": decoder(bias=True), "encoder": encoder(outputs=8, bias=True)})
    optimizer = optim.Adam(model.parameters(), 0.01)

    def update(x, noise):
        center, log_variance = model.encoder(x).chunk(2, 1)
        logits = model.decoder(center + (log_variance / 2).exp() * noise[0])
        divergence = (center**2 + log_variance.exp() - log_variance - 1).mean() * 2
        minimize(optimizer, F.binary_cross_entropy_with_logits(logits, x) * 64 + divergence)

    generative_case("vae", model, update)


def main():
    torch.manual_seed(0)
    for kind in ("sgd", "adam", "adamw", "rmsprop"):
        optimizer_case(f"{kind} defaults", kind)
    optimizer_case("sgd decay", "sgd", lr=0.1, weight_decay=0.2)
    optimizer_case("sgd momentum", "sgd", lr=0.1, momentum=0.9)
    optimizer_case("sgd dampening", "sgd", lr=0.1, momentum=0.9, dampening=0.3)
    optimizer_case("sgd nesterov", "sgd", lr=0.1, momentum=0.8, nesterov=True, weight_decay=0.1)
    for kind in ("adam", "adamw"):
        optimizer_case(f"{kind} options", kind, lr=0.1, betas=(0.7, 0.8), eps=0.05, weight_decay=0.2)
        optimizer_case(f"{kind} amsgrad", kind, lr=0.1, betas=(0.7, 0.5), amsgrad=True)
    optimizer_case("rmsprop options", "rmsprop", lr=0.05, alpha=0.8, eps=0.05, weight_decay=0.2)
    optimizer_case("rmsprop centered", "rmsprop", lr=0.05, alpha=0.8, centered=True)
    optimizer_case("rmsprop momentum", "rmsprop", lr=0.05, alpha=0.8, momentum=0.7, centered=True)
    optimizer_case("clip norm", "sgd", clip_norm=2.0, lr=0.1, weight_decay=0.1)
    optimizer_case("clip value", "sgd", clip_value=0.5, lr=0.1)
    optimizer_case("clip both", "adam", clip_norm=1.0, clip_value=0.5, lr=0.1)

    weight = [0.5, 2.0, 0.0, 1.0]
    loss_case("cross-entropy", "cross_entropy")
    loss_case("smoothing", "cross_entropy", label_smoothing=0.2)
    loss_case("class weights", "cross_entropy", weight=weight)
    loss_case("smoothing and class weights", "cross_entropy", label_smoothing=0.2, weight=weight)
    loss_case("mse", "mse")
    loss_case("bce", "bce_with_logits")

    rules = optim.lr_scheduler
    cycle = {"pct_start": 0.42, "div_factor": 10, "final_div_factor": 50}
    schedule_case("step", lambda o: rules.StepLR(o, 2 * 4, 0.5), type="step", step_size=2, gamma=0.5)
    schedule_case("cosine", lambda o: rules.CosineAnnealingLR(o, 20), type="cosine")
    schedule_case("warm cosine", warm_cosine, type="cosine", warmup_steps=4, eta_min=0.01)
    schedule_case("one cycle", lambda o: rules.OneCycleLR(o, 0.1, 20), type="one_cycle")
    schedule_case("one cycle options", lambda o: rules.OneCycleLR(o, 0.1, 20, **cycle), type="one_cycle", **cycle)

    network_case()
    layer_cases()
    dense_layer_cases()
    dense_loss_cases()
    gan_case()
    vae_case()
    save_file(tensors, Path(__file__).with_suffix(".safetensors"), cases | {"torch": torch.__version__})


if __name__ == "__main__":
    main()
