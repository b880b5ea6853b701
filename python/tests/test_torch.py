import copy
import pickle
import random

import numpy as np
import pytest
import tarn
from torch_models import MODULES, Calls, Reversed, after, count_calls

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
nn, F = torch.nn, torch.nn.functional


@pytest.mark.parametrize("name", MODULES)
def test_a_module_trains_as_in_pytorch_and_loads_back(name):
    torch.manual_seed(0)
    make, size = MODULES[name]
    module, x = make(), torch.randn(16, 3, *size)
    start = copy.deepcopy(module)
    model = pickle.loads(pickle.dumps(tarn.from_torch(module, x[:1])))
    torch.testing.assert_close(module.state_dict(), start.state_dict(), rtol=0, atol=0)
    wanted = copy.deepcopy(module).eval()(x).detach()
    np.testing.assert_allclose(model(x), wanted, atol=1e-4 * float(wanted.abs().max()))

    y = torch.randint(3, wanted[:, 0].shape)
    rate = 0.1 if isinstance(module, Calls) else 1e-5  # deep untrained networks blow up differences in rounding
    model.fit(x, y, epochs=5, batch_size=8, shuffle=False, optimizer={"type": "sgd", "lr": rate}, verbose=False)
    optimizer = torch.optim.SGD(module.parameters(), rate)
    for rows in [slice(8), slice(8, 16)] * 5:
        optimizer.zero_grad()
        F.cross_entropy(module(x[rows]), y[rows]).backward()
        optimizer.step()
    trained = copy.deepcopy(start)
    trained.load_state_dict({key: torch.as_tensor(value) for key, value in model.state_dict().items()}, strict=True)
    torch.testing.assert_close(trained.state_dict(), module.state_dict(), rtol=1e-3, atol=1e-4)
    wanted = copy.deepcopy(trained).eval()(x).detach()
    np.testing.assert_allclose(model(x), wanted, atol=1e-4 * float(wanted.abs().max()))

    def change(of):
        return torch.cat([(a - b).flatten() for a, b in zip(of.parameters(), start.parameters(), strict=True)])

    assert (change(trained) - change(module)).norm() < 0.05 * change(module).norm()
    for new, old in zip(trained.parameters(), start.parameters(), strict=True):
        assert old.requires_grad or torch.equal(new, old)


@pytest.mark.parametrize("name", MODULES)
def test_a_module_goes_on_to_onnx(name, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    make, size = MODULES[name]
    module, x = make(), torch.randn(3, 3, *size)
    tarn.from_torch(module, x[:1]).export(tmp_path / "model.onnx")
    got = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": x.numpy()})[0]
    wanted = module.eval()(x).detach()
    np.testing.assert_allclose(got, wanted, atol=1e-4 * float(wanted.abs().max()))


@pytest.mark.parametrize("p", [0.5, 0.75])
@pytest.mark.parametrize("drop", [nn.Dropout, nn.Dropout2d, lambda p: torchvision.ops.StochasticDepth(p, "row")])
def test_dropout_applies_in_training_alone_also_if_the_module_came_in_eval_mode(drop, p):
    module = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), drop(p), nn.Flatten()).eval()
    nn.init.ones_(module[0].weight)
    x = np.ones((4000, 1, 1, 1), np.float32)
    model = tarn.from_torch(module, x)
    assert (model(x) == 1).all()
    history = model.fit(x, np.zeros((4000, 1)), loss={"type": "mse"}, optimizer={"lr": 0}, verbose=False)
    assert history[0]["train_loss"] == pytest.approx(1 / (1 - p), rel=0.1)


def test_a_final_sigmoid_is_applied_once_also_before_a_squeeze():
    torch.manual_seed(0)
    module, x = Calls(lambda m, x: m.conv(x).sigmoid().squeeze(), conv=nn.Conv2d(1, 1, 2)), torch.randn(8, 1, 2, 2)
    y = (x.sum((1, 2, 3)) > 0).float()
    history = tarn.from_torch(module, x).fit(x, y, loss={"type": "bce_with_logits"}, verbose=False)
    assert history[0]["train_loss"] == pytest.approx(F.binary_cross_entropy(module(x), y).item(), rel=1e-4)


def test_targets_count_in_their_usual_forms_and_are_refused_where_in_doubt():
    def first_loss(module, x, y, **options):
        return tarn.from_torch(module, x).fit(x, y, verbose=False, **options)[0]["train_loss"]

    three, one, x, y = nn.Linear(2, 3), nn.Linear(2, 1), torch.randn(6, 2), torch.arange(6) % 3
    for form in (y, y.float(), y[:, None], F.one_hot(y), F.one_hot(y).float()):
        assert first_loss(three, x, form) == pytest.approx(F.cross_entropy(three(x), y).item(), rel=1e-4)
    for form in (y, y.float(), y[:, None].double()):
        assert first_loss(one, x, form) == pytest.approx(F.mse_loss(one(x)[:, 0], y.float()).item(), rel=1e-4)
    conv, images = nn.Conv2d(3, 3, 1), torch.randint(256, (2, 3, 4, 4), dtype=torch.uint8)
    wanted = F.mse_loss(conv(images / 255), images / 255).item()
    assert first_loss(conv, images, images, task="restore") == pytest.approx(wanted, rel=1e-4)
    for cause, arguments, options in (
        ("channels first", (conv, images, images.permute(0, 2, 3, 1) / 255), {}),
        ("from 0 to 1", (conv, images, images), {"loss": {"type": "bce_with_logits"}}),
        ("only with task", (conv, images, images), {}),
        ("not one-hot", (three, x, torch.randn(6, 3)), {}),
        ("y: sample 0 holds NaN", (one, x, y / 0), {}),
    ):
        with pytest.raises(tarn.Error, match=cause):
            first_loss(*arguments, **options)
    model = tarn.from_torch(three, x)
    model.fit(x, y, verbose=False)
    model.fit(x, F.one_hot(y), task="multilabel", data={"std": 2}, verbose=False)
    with pytest.warns(UserWarning, match="normalised"):
        model.state_dict()


def test_gradient_hooks_are_refused():
    every = nn.modules.module
    for place, register in (
        ('"0.weight"', lambda part: part.weight.register_hook),
        ('"0.bias"', lambda part: getattr(part.bias, "register_post_accumulate_grad_hook", part.bias.register_hook)),
        (r'"0" \(Linear\)', lambda part: part.register_full_backward_hook),
        (r'"0" \(Linear\)', lambda part: getattr(part, "register_full_backward_pre_hook", part.register_backward_hook)),
        ("every module", lambda _: every.register_module_full_backward_hook),
    ):
        module = nn.Sequential(nn.Linear(2, 2))
        with register(module[0])(lambda *_: None), pytest.raises(tarn.Error, match=f"{place}: .* backward hook"):
            tarn.from_torch(module, torch.zeros(1, 2))
        with torch.inference_mode():
            assert tarn.from_torch(module, torch.zeros(1, 2)).output_shape == (2,)


def test_uint16_is_refused_where_no_training_data_says_what_it_counts():
    images = np.zeros((2, 1, 4, 4), np.uint16)
    model = tarn.from_torch(nn.Conv2d(1, 1, 1), images)
    with pytest.raises(tarn.Error, match="x / 65535"):
        model(images)
    with pytest.raises(tarn.Error, match="y / 65535"):
        model.fit(images / 65535, images, task="restore")
    with pytest.raises(tarn.Error, match="only with task"):
        model.fit(images / 65535, images, task="regress")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda m, x: torch.cumsum(x, 2), r'"1.inner" \(Calls\): cannot convert cumsum: Tarn has no layer'),
        (lambda m, x: x if x[:, 0].tolist() else -x, "single values"),
        (lambda m, x: x - x.mean(0, keepdim=True), "batch axis"),
        (lambda m, x: x + torch.randn(1, 3, 4, 4), "random numbers"),
        (lambda m, x: x.flip(0), "batch axis"),
        (lambda m, x: x.roll(1), "no axis|batch axis"),
        (lambda m, x: x * torch.arange(len(x)).view(-1, 1, 1, 1), "not the same for every sample"),
        (lambda m, x: F.conv2d(x, m.weight.expand(3, 3, 1, 1) * 2), "computed from other values"),
        (lambda m, x: x * m.weight.data.clamp_(0, 2), "changes a weight"),
        (lambda m, x: setattr(m.weight, "data", m.weight * 1) or x, "changes a weight"),
        (lambda m, x: x if random.random() < 2 else -x, "NumPy's random numbers"),
        (lambda m, x: (x, x), "gives a tuple"),
        (lambda m, x: x * 2 if m.training else x, "outputs differ"),
        (count_calls, "from one call to the next"),
        (after(lambda y, x: y[:, 1:].mul_(2)), 'mul in "1.inner" .* has changed in place'),
        (after(lambda y, x: y.add_(1)), "changed in place"),
        (after(lambda y, x: F.hardtanh(y[:, 2], inplace=True)), "changed in place"),
        (after(lambda y, x: y[:, :1].add_(x[:, :1]), torch.zeros_like), "changed in place"),
        (lambda m, x: (m.table[1:].add_(1), x)[1], "changes a weight or a buffer"),
        (lambda m, x: x * F.dropout(torch.ones(3, 1, 1)), "ignores self.training"),
        (lambda m, x: x + torch.rand(1, generator=torch.Generator()), "random numbers"),
        (lambda m, x: (m.weight.register_hook(abs), x)[1], "register_hook"),
        (lambda m, x: (x * m.weight).register_hook(abs), "register_hook"),
        (lambda m, x: (x * m.weight).grad_fn.register_hook(abs), "grad_fn"),
        (lambda m, x: setattr(m, "weight", nn.Parameter(torch.zeros(1))) or x, 'replaces "1.inner.weight"'),
        (lambda m, x: Reversed.apply(x * m.weight, "view"), "autograd Function"),
        (lambda m, x: Reversed.apply(x * m.weight, "same"), "autograd Function"),
        (lambda m, x: Reversed.apply(x * m.weight, "in place"), "autograd Function"),
        (lambda m, x: x * Reversed.apply(m.weight, "view"), "autograd Function"),
    ],
)
def test_what_cannot_be_converted_is_named_with_its_place(function, cause):
    inner = Calls(function, weight=nn.Parameter(torch.ones(1)))
    inner.register_buffer("table", torch.zeros(2), persistent=False)
    with pytest.raises(tarn.Error, match=cause):
        tarn.from_torch(nn.Sequential(nn.ReLU(), Calls(lambda m, x: m.inner(x), inner=inner)), torch.rand(2, 3, 4, 4))
