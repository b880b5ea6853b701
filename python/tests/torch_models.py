"""Modules for the tests of from_torch and accelerate."""

import pytest

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
nn, F = torch.nn, torch.nn.functional
# In a deep network, rounding moves a few values across a ReLU's kink. So PyTorch's own gradients in float32 are up to
# 1e-2 away from those in float64.
ACROSS_KINKS = 2e-2


class Calls(nn.Module):
    """A module whose forward pass is a function of it and the input."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def unet():
    def forward(m, x):
        full = F.relu(m.norm(F.conv2d(x, m.filters, padding=1)), inplace=True)
        half = F.leaky_relu(m.down(F.max_pool2d(full, 2)), 0.1)
        wide = F.interpolate(half, size=full.shape[-2:], mode="bilinear", align_corners=True)
        return m.out(torch.cat([F.pad(m.up(half), [0, 1, 0, 0]), wide, full], dim=1))

    parts = {
        "norm": nn.BatchNorm2d(4),
        "down": nn.Conv2d(4, 6, 3, padding="same"),
        "up": nn.ConvTranspose2d(6, 2, 2, 2),
    }
    return Calls(forward, filters=nn.Parameter(torch.randn(4, 3, 3, 3)), out=nn.Conv2d(12, 3, 1), **parts)


def odd_calls():
    def forward(m, x):
        x = m.first((x - m.mean) / 2)
        x, winners = F.max_pool2d(m.twice(m.twice(x).tanh()), 2, return_indices=True)
        x = F.max_unpool2d(x, winners, 2)[:, 1:, ::2].clamp(-0.3, 0.3)
        x = m.last_axis(F.gelu(m.norm(x.permute(0, 2, 3, 1)))).permute(0, 3, 1, 2) * m.gain[:, None, None]
        x = x * torch.sigmoid(torch.max(x, 1, keepdim=True)[0] - x.mean(1, True))
        return F.normalize(1 - x**2).flatten(2).softmax(-1)[..., :3].narrow(2, 1, 2).sum(axis=2)

    parts = {"first": nn.Conv2d(3, 4, 3, padding=1, padding_mode="reflect"), "twice": nn.Conv2d(4, 4, 1)}
    parts |= {"norm": nn.LayerNorm(3), "last_axis": nn.Linear(3, 3), "unused": nn.Linear(1, 1)}
    module = Calls(forward, gain=nn.Parameter(torch.rand(3)), **parts)
    module.register_buffer("mean", torch.rand(1, 3, 1, 1))
    return module


def rearranged():
    def forward(m, x):
        x = F.glu(m.first(x[:, :1].repeat(1, 3, 1, 1) + x.flip([1, 3])), 1)
        x = torch.add(F.pad(x[:, :, ::2], (1, 0, 0, 0, 1, 1)), F.selu(m.wide(F.pad(x, (0, 1))))[:, :, ::2], alpha=-0.5)
        total = torch.zeros_like(x)
        total += torch.max(x, x.roll((1, 2), (2, 3))) + torch.min(x, torch.ones_like(x) / 4) * F.celu(x, 0.7)
        rows = torch.linspace(0, 1, x.shape[2]).view(1, 1, -1, 1).repeat(len(x), 1, 1, x.shape[3])
        x = torch.cat([F.softsign(total), rows, x.new_zeros(x[:, :1].shape)], 1).repeat_interleave(2, dim=2)
        figures = [x.std((2, 3)), x.var((2, 3), unbiased=False), x.amin((2, 3)), F.logsigmoid(x).mean((2, 3))]
        return m.out(torch.stack(figures, -1).flatten(1) + torch.stack(figures, 1).flatten(1))

    return Calls(forward, first=nn.Conv2d(3, 4, 3), wide=nn.Conv2d(2, 4, 1), out=nn.Linear(24, 3))


def hooked():
    """With forward hooks, writes in place that no other view sees, and constants that are computed."""

    def forward(m, x):
        x = m.first(x)
        left, right, shift = x[:, :2], x[:, 2:], torch.ones(2, 1, 1)
        x = F.relu(left, inplace=True) ** 1.5 + shift
        x = torch.cat([x + shift.mul_(3), torch.pow(2, right) + 1.5**x], 1)
        return F.linear(x.mean((2, 3)), F.normalize(m.prototypes))

    module = Calls(forward, first=nn.Conv2d(3, 4, 3))
    module.register_buffer("prototypes", torch.randn(3, 4))
    module.register_forward_pre_hook(lambda _, inputs: inputs[0] / 2)
    module.first.register_forward_hook(lambda _, inputs, output: output * 3)
    return module


def attention():
    """With a class token, PyTorch's own attention, and attention within windows that fold into the batch."""

    def forward(m, x):
        x = m.patches(x)
        count, channels, height, width = x.shape
        windows = (
            x.view(count, channels, height // 2, 2, width // 2, 2).permute(0, 2, 4, 3, 5, 1).reshape(-1, 4, channels)
        )
        q, k, v = m.qkv(windows).view(-1, 4, 3, 2, channels // 2).permute(2, 0, 3, 1, 4).unbind(0)
        shares = (torch.einsum("bhid,bhjd->bhij", q, k) + m.table[m.index].permute(2, 0, 1)).softmax(-1)
        tokens = (shares @ v).transpose(1, 2).reshape(count, -1, channels)
        tokens = m.encoder(torch.cat([m.token.expand(count, -1, -1), tokens], 1) + m.places)
        first = m.across(m.query.repeat(1, count, 1), *[tokens.transpose(0, 1)] * 2)[0][0]
        return m.out(first / first.norm(dim=1, keepdim=True) + tokens[:, 0])

    parts = {"patches": nn.Conv2d(3, 8, 2, 2), "qkv": nn.Linear(8, 24), "out": nn.Linear(8, 3)}
    parts |= {
        "encoder": nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True),
        "across": nn.MultiheadAttention(8, 2),
    }
    shapes = {"table": (7, 2), "token": (1, 1, 8), "places": (1, 25, 8), "query": (1, 1, 8)}
    module = Calls(forward, **parts, **{name: nn.Parameter(torch.randn(shape)) for name, shape in shapes.items()})
    module.register_buffer("index", torch.arange(4)[:, None] - torch.arange(4) + 3)
    return module


def folded():
    """Frames go through a convolution as samples of their own."""

    def forward(m, x):
        frames = m.norm(m.conv(x.reshape(-1, 1, *x.shape[2:]))).relu()
        steps = F.layer_norm(frames.view(len(x), 3, 4, -1), frames.flatten(2).shape[1:]).amax(-1)
        mixed = torch.einsum("btc,cd->bdt", torch.where(steps > 1.5, steps * m.gain.exp(), steps.sin()), m.mix)
        mixed = mixed * m.mix.detach()[0, :, None] + mixed.detach() * m.gain[torch.tensor([2, 0, 2])]
        return torch.stack([mixed.mean(-1), mixed.abs().sum(-1)], 0).permute(1, 2, 0).sum(-1)

    parts = {"gain": nn.Parameter(torch.zeros(4)), "mix": nn.Parameter(torch.randn(4, 3) / 4)}
    return Calls(forward, conv=nn.Conv2d(1, 4, 3), norm=nn.BatchNorm2d(4), **parts)


def partly_frozen():
    module = torchvision.models.resnet18(num_classes=3)
    module.layer1.requires_grad_(False)  # its statistics still move
    module.layer2.eval()  # its weights still learn
    module.fc.bias.requires_grad = False
    return module


MODULES = {
    "resnet18": (partly_frozen, (64, 64)),
    "mobilenet_v3_small": (lambda: torchvision.models.mobilenet_v3_small(num_classes=3, dropout=0), (64, 64)),
    "shufflenet_v2": (lambda: torchvision.models.ShuffleNetV2([2, 2, 2], [24, 48, 96, 192, 256], 3), (64, 64)),
    "unet": (unet, (12, 17)),
    "odd_calls": (odd_calls, (8, 10)),
    "rearranged": (rearranged, (8, 10)),
    "hooked": (hooked, (8, 10)),
    "attention": (attention, (8, 12)),
    "folded": (folded, (8, 10)),
}


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x, how):
        if how == "in place":
            context.mark_dirty(x)
        return x.view_as(x) if how == "view" else x

    @staticmethod
    def backward(_, gradient):
        return -gradient, None


def after(write, start=lambda x: x * 2):
    """A forward pass that changes a tensor, and then hides that from its output."""

    def forward(_, x):
        y = start(x)
        view = y.view(len(y), -1)
        write(y, x)
        return x + view.view_as(x) * 0

    return forward


def count_calls(m, x):
    m.calls = getattr(m, "calls", 0) + 1
    return x * (m.calls if m.training else 1)


def tensors_in(value):
    if isinstance(value, dict | list | tuple):
        return [each for item in (value.values() if isinstance(value, dict) else value) for each in tensors_in(item)]
    return [value] if torch.is_tensor(value) else []


def assert_near(got, wanted, tolerance, what):
    """Each tensor by its own norm, unless that is small among the others."""
    assert [each is None for each in got] == [each is None for each in wanted], what
    pairs = [(a.detach().double(), b.detach().double()) for a, b in zip(got, wanted, strict=True) if b is not None]
    floor = 1e-2 * max((b.norm() for _, b in pairs), default=0)
    for at, (a, b) in enumerate(pairs):
        assert a.shape == b.shape and (a - b).norm() <= tolerance * max(b.norm(), floor), (what, at, b.shape)


def assert_same_step(fast, plain, *inputs, tolerance=1e-4, **options):
    """Outputs, gradients, buffers and the random numbers that are left agree. Returns the fast module's outputs."""
    steps = []
    for module in (fast, plain):
        torch.manual_seed(1)
        module.zero_grad(set_to_none=True)
        own = [x.detach().clone().requires_grad_(x.is_floating_point()) for x in inputs]
        result = module(*own, **options)
        outputs, left = tensors_in(result), torch.rand(1)
        sum((output * torch.randn(output.shape)).sum() for output in outputs if output.requires_grad).backward()
        steps.append(
            (result, outputs, [each.grad for each in (*own, *module.parameters())], [*module.buffers()], [left])
        )
    assert type(steps[0][0]) is type(steps[1][0])
    assert [each.requires_grad for each in steps[0][1]] == [each.requires_grad for each in steps[1][1]]
    for what, got, wanted in zip(("outputs", "gradients", "buffers", "dice"), steps[0][1:], steps[1][1:], strict=True):
        assert_near(got, wanted, tolerance if what == "gradients" else 2e-4, what)
    return steps[0][0]
