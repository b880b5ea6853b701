import copy
import dataclasses
import itertools
import pickle
import random
import threading
import warnings
from operator import setitem

import numpy as np
import pytest
import tarn
from torch_models import ACROSS_KINKS, MODULES, Calls, Reversed, after, assert_near, assert_same_step, count_calls

torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("error::tarn.FallbackWarning")
FACTOR = 1


def pair(module):
    return tarn.accelerate(module), copy.deepcopy(module)


def small():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Dropout(0.25), nn.Conv2d(4, 2, 3))


def nodes_in_tarn(tensor):
    """How many nodes of the tensor's graph are Tarn's, and how many are convolutions of PyTorch's."""
    waiting, seen = [tensor.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return [sum(word in type(node).__name__ for node in seen) for word in ("Accelerated", "Convolution")]


@pytest.mark.parametrize("name", [name for name in MODULES if name != "hooked"])
def test_a_module_is_one_node_with_pytorchs_results_in_both_modes_and_at_any_batch(name):
    torch.manual_seed(0)
    make, size = MODULES[name]
    fast, plain = pair(make())
    tolerance = 2e-4 if isinstance(plain, Calls) else ACROSS_KINKS
    for batch, mode in ((6, None), (6, None), (3, None), (1, False), (6, False)):
        for module in (fast, plain) if mode is not None else ():
            module.train(mode)
        output = assert_same_step(fast, plain, torch.randn(batch, 3, *size), tolerance=tolerance)
        assert nodes_in_tarn(output) == [1, 0]


@pytest.mark.parametrize("seed", range(40))
def test_random_chains_of_views_and_operations_match(seed):
    dice = random.Random(seed)

    def shuffled(x):
        return x.permute(dice.sample(range(x.dim()), x.dim()))

    def reshaped(x):
        sizes = [1] * dice.randint(1, 5)
        for prime in (2, 3, 5):
            for _ in itertools.takewhile(lambda power, prime=prime: x.numel() % prime**power == 0, itertools.count(1)):
                sizes[dice.randrange(len(sizes))] *= prime
        return x.reshape(sizes)

    steps = [
        shuffled,
        reshaped,
        lambda x: x.softmax(dice.randrange(x.dim())) * 3,
        lambda x: x - x.mean(dice.sample(range(x.dim()), dice.randint(1, x.dim())), keepdim=True) / 2,
        lambda x: x * shuffled(x).reshape(x.shape).tanh(),
        lambda x: torch.cat([x, x.sin()], dice.randrange(x.dim())),
        lambda x: x.chunk(2, dice.randrange(x.dim()))[0] if all(n % 2 == 0 for n in x.shape) else x.flip(0),
        lambda x: x.unsqueeze(0).expand(2, *x.shape).transpose(0, -1) if x.dim() < 5 else x,
        lambda x: (x @ x.transpose(-1, -2)).tanh() if x.dim() > 1 and x.shape[-2] < 40 else x,
    ]

    def forward(m, x):
        dice.seed(seed)
        x = m.conv(x)
        for _ in range(8):
            x = dice.choice(steps)(x)
        return x

    torch.manual_seed(seed)
    module, x = Calls(forward, conv=nn.Conv2d(3, 6, 1)), torch.randn(2, 3, 5, 4)
    module(x)  # from now on, each call leaves the dice as it finds them
    assert nodes_in_tarn(assert_same_step(*pair(module), x, tolerance=1e-3)) == [1, 0]


def test_it_has_the_very_same_parameters_and_follows_an_optimizer():
    module = small()
    fast, plain = pair(module)
    assert isinstance(fast, nn.Sequential) and list(fast.state_dict()) == list(plain.state_dict())
    assert all(a is b for a, b in zip(fast.parameters(), module.parameters(), strict=True))
    batches = torch.randn(12, 4, 3, 8, 8)
    for model in (fast, plain):
        torch.manual_seed(2)
        optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.01)
        for step, x in enumerate(batches):
            model(x).square().mean().backward()
            if step % 3 == 2:
                nn.utils.clip_grad_norm_(model.parameters(), 0.5)
                optimizer.step()
                optimizer.zero_grad(set_to_none=step < 6)
    torch.testing.assert_close(module.state_dict(), plain.state_dict(), rtol=1e-4, atol=1e-5)
    assert module[0].weight.is_contiguous() and not fast.eval().training and not module.training
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert twin[0].weight is not module[0].weight
        assert nodes_in_tarn(assert_same_step(twin, plain.eval(), batches[0])) == [1, 0]


@dataclasses.dataclass
class Found:
    score: object


@dataclasses.dataclass(slots=True)
class Settings:
    gain: float = 1


def clamped_unseen(x):
    with torch.no_grad():
        x.clamp_(-0.5, 0.5)
    return x


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.clamp(0, 1) + x.clamp_min(0) + x.clamp_max(1) + x.clamp(x.flip(1)) + x.masked_fill(x < 0, 0),
        lambda x: x.max(1)[0] + x.min(-1)[0] * 2 + x.amax(1) * 3 + x.max(),
        lambda x: torch.maximum(x, x.flip(1)) + x.abs() + x.relu() + F.relu6(x) + F.leaky_relu(x) + F.hardtanh(x),
        lambda x: F.hardswish(x) + F.hardsigmoid(x) + F.elu(x, 0.5) + x.norm(1, 1, True) + x.norm(2, 1, True),
        lambda x: x + (x.round() - x).detach() + x * x.sign() + x.ceil(),
        lambda x: F.cosine_similarity(x[:, :3], x[:, 3:]),
        clamped_unseen,
    ],
)
def test_gradients_are_pytorchs_at_ties_and_kinks_and_past_no_grad(function):
    fast, plain = pair(Calls(lambda m, x: function(x * m.gain), gain=nn.Parameter(torch.ones(1))))
    torch.manual_seed(0)
    for x in torch.randint(-5, 6, (3, 40, 6)) / 2:
        assert nodes_in_tarn(assert_same_step(fast, plain, x)) == [1, 0]


def test_a_wrong_rule_would_be_noticed(monkeypatch):
    from tarn._torch.rules import RULES

    for kind, text in (("results", "0 * {0}"), ("gradients", "{0} + 1e-5 * sin(1e6 * {0})")):
        monkeypatch.setitem(RULES, "clone", tarn._torch.rules.elements.spelled(text))
        with pytest.warns(tarn.FallbackWarning, match=f"{kind} differ"):
            assert_same_step(*pair(Calls(lambda m, x: x.clone())), torch.randn(50))


def test_it_takes_several_inputs_and_gives_nested_outputs():
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.table, self.aside = nn.Conv2d(3, 4, 3), nn.Embedding(5, 4), nn.Linear(4, 1)

        def forward(self, x, kinds, y, *, gain=1.0):
            maps = self.conv(x) * gain + self.conv(y).detach() + self.table(kinds)[..., None, None]
            return {
                "maps": [maps, maps, x],
                "found": (Found(self.aside(maps.mean((2, 3)))), None, 3),
                "kinds": kinds + 1,
            }

    fast, plain = pair(Two())
    x, y = torch.randn(2, 2, 3, 6, 6)
    for kinds, gain in (([0, 4], 1.0), ([2, 1], 1.0), ([2, 1], 3.0)):
        result = assert_same_step(fast, plain, x, torch.tensor(kinds), y.flip(2), gain=gain)
        assert result["maps"][0] is result["maps"][1] and result["found"][1:] == (None, 3)
        assert result["found"][0].score.requires_grad and fast.aside.weight.grad is None  # no gradient reached it
    for other in (x, x.contiguous(memory_format=torch.channels_last), x[..., :1].expand(x.shape)):
        got, wanted = (model(other, torch.tensor([1, 1]), y)["maps"][0] for model in (fast, plain))
        assert got.stride() == wanted.stride()
        torch.testing.assert_close(got, wanted)


def test_passes_may_overlap_be_repeated_and_be_differentiated():
    def penalty(model, x):
        (slopes,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        slopes.square().sum().backward()

    def twice(model, x):
        y = model(x)
        y.sum().backward(retain_graph=True)
        y.square().sum().backward()
        with pytest.raises(RuntimeError, match="second time"):
            y.sum().backward()

    def overlapping(model, x):
        first, _, second = model(x * 2), model(x * 3), model(x * 4).relu_()
        first.square().sum().backward()
        second.square().sum().backward()

    for use in (penalty, twice, overlapping):
        results = []
        for model in pair(small()):
            torch.manual_seed(3)
            use(model, x := torch.randn(4, 3, 8, 8, requires_grad=True))
            results.append([x.grad, *(weight.grad for weight in model.parameters()), *model.buffers()])
        assert_near(*results, 1e-4, use.__name__)


def test_a_write_between_the_passes_is_harmless_to_an_input_and_an_error_for_a_weight():
    (fast, plain), x = pair(small().eval()), torch.randn(2, 3, 8, 8).contiguous(memory_format=torch.channels_last)
    plain(x).square().sum().backward()
    y = fast(x)
    x.zero_()
    y.square().sum().backward()
    torch.testing.assert_close(fast[0].weight.grad, plain[0].weight.grad)
    y = fast(x)
    nn.init.zeros_(fast[4].weight)
    with pytest.raises(RuntimeError, match="inplace operation"):
        y.sum().backward()


def test_it_follows_what_changes_between_calls(monkeypatch):
    closed = [1.0]
    fast, plain = pair(
        Calls(lambda m, x: m.body(x) * m.gains["all"] * FACTOR + closed[0], body=small(), gains={"all": 1})
    )
    x = torch.randn(4, 3, 8, 8)
    for change in (
        lambda m: m.gains.update(all=2),
        lambda m: monkeypatch.setitem(globals(), "FACTOR", 3),
        lambda m: closed.__setitem__(0, 5.0),
        lambda m: setattr(m.body[3], "p", 0.5),
        lambda m: m.body[1].eval(),
        lambda m: m.body[0].requires_grad_(False),
        lambda m: setattr(m.body[4].weight, "data", m.body[4].weight.data * 2),
        lambda m: m.to(memory_format=torch.channels_last),
        lambda m: m.body.__setitem__(2, nn.Tanh()),
        lambda m: setattr(m.body[4], "bias", nn.Parameter(torch.ones(2))),
    ):
        assert_same_step(fast, plain, x)
        change(fast), change(plain)
        assert nodes_in_tarn(assert_same_step(fast, plain, x)) == [1, 0]


def test_it_follows_slots_computed_names_and_long_tables():
    def forward(m, x):
        return x * m.settings.gain * getattr(m, f"scale{x.dim()}") * m.table[5] * float(m.array[5])

    fast = tarn.accelerate(Calls(forward, settings=Settings(), scale1=1, table=[1] * 20000, array=np.ones(20000)))
    changes = [
        (setattr, fast.settings, "gain"),
        (setattr, fast, "scale1"),
        (setitem, fast.table, 5),
        (setitem, fast.array, 5),
    ]
    for count, (change, *place) in enumerate(changes):
        assert fast(torch.ones(1)) == 2**count
        change(*place, 2)
    assert fast(torch.ones(1)) == 16
    fast.array = np.ones(10**6)
    with pytest.warns(tarn.FallbackWarning, match="too many to watch"):
        assert fast(torch.ones(1)) == 8


def test_a_tensor_that_the_module_keeps_is_there_after_each_call():
    def forward(m, x):
        m.kept[0] = m.first(x)
        return m.second(m.kept[0])

    models = pair(Calls(forward, first=nn.Conv2d(3, 2, 1), second=small()[2:4], kept=[torch.zeros(1)]))
    for x in torch.randn(3, 2, 3, 4, 4):
        for model in models:
            model(x)
            model.kept[0].square().sum().backward()
        assert nodes_in_tarn(models[0].kept[0]) == [1, 0]
        torch.testing.assert_close(*([model.kept[0], model.first.weight.grad] for model in models))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_runs_without_gradients(mode):
    make, size = MODULES["attention"]
    fast, plain = pair(make().eval())
    with mode():
        for x in torch.randn(2, 3, 3, *size):
            torch.testing.assert_close(fast(x), plain(x), rtol=1e-4, atol=1e-5)
    with mode(), torch.profiler.profile() as profile:
        fast(x)
    assert not [event for event in profile.events() if "conv" in event.name]


def test_what_follows_from_the_weights_alone_needs_no_rule():
    parts = {"first": nn.utils.parametrizations.orthogonal(nn.Conv2d(3, 3, 3)), "second": nn.Conv2d(3, 3, 1)}
    fast, plain = pair(
        Calls(lambda m, x: F.conv2d(m.first(x), m.second.weight.cumsum(0)) + torch.randn(3, 1, 1), **parts)
    )
    for _ in range(2):
        assert nodes_in_tarn(assert_same_step(fast, plain, torch.randn(2, 3, 6, 6))) == [1, 0]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda m, x: torch.cumsum(x, 2), r'"1" \(Calls\): cumsum stays in PyTorch: Tarn has no layer'),
        (lambda m, x: x if x.mean() > 0 else -x, "single values"),
        (lambda m, x: x * m.weight.item(), "single values"),
        (lambda m, x: x * x.detach().numpy().max(), "single values"),
        (lambda m, x: x / max(len(x[x > 0]), 1), "depends on values"),
        (lambda m, x: x * (1 + 0 * random.random()), "NumPy's random numbers"),
        (count_calls, "as a counter does"),
        (lambda m, x: setattr(m, "table", m.table + x.mean().detach()) or x * m.table.sum(), "changes an attribute"),
        (lambda m, x: x * m.table.add_(1).sum(), "changes a weight or a buffer"),
        (after(lambda y, x: y[:, 1:].mul_(2)), "changed in place"),
        (lambda m, x: Reversed.apply(x * m.weight, "view"), "autograd Function"),
        (lambda m, x: checkpoint(torch.sin, x, use_reentrant=False), "checkpoint stays"),
        (lambda m, x: (x.register_hook(torch.neg), x)[1], "register_hook"),
    ],
)
def test_what_cannot_be_converted_stays_in_pytorch_and_is_named(function, cause):
    inner = Calls(function, weight=nn.Parameter(torch.ones(1)))
    inner.register_buffer("table", torch.zeros(2))
    fast, plain = pair(nn.Sequential(small(), inner, nn.Conv2d(2, 2, 1)))
    with pytest.warns(tarn.FallbackWarning, match=cause) as said:
        for sign in (1, -1, 1, -1):
            output = assert_same_step(fast, plain, sign * (torch.randn(4, 3, 8, 8) + 1))
    assert nodes_in_tarn(output) == [2, 0] and len(said) == 1
    assert not any("forward" in vars(part) for part in fast.modules())


def test_other_types_than_float32_stay_in_pytorch_with_one_warning():
    (fast, plain), x = pair(small().eval()), torch.randn(2, 3, 8, 8)
    with pytest.warns(tarn.FallbackWarning) as said:
        with torch.autocast("cpu"):
            assert torch.equal(fast(x), plain(x))
        assert torch.equal(fast.double()(x.double()), plain.double()(x.double()))
    assert [str(each.message).split()[-1] for each in said] == ["autocast", "CPU"]
    assert nodes_in_tarn(assert_same_step(fast.float(), plain.float(), x)) == [1, 0]


def test_pytorchs_tools_see_the_plain_module():
    fast, x = tarn.accelerate(nn.Sequential(nn.LazyConv2d(2, 3), nn.Tanh())), torch.randn(2, 3, 8, 8)
    assert [nodes_in_tarn(fast(x)) for _ in range(2)] == [[0, 1], [1, 0]]
    exported = torch.export.export(fast, (x,)).module() if hasattr(torch, "export") else torch.jit.trace(fast, x)
    for twin in (exported, torch.fx.symbolic_trace(fast)):
        torch.testing.assert_close(twin(x * 2), fast(x * 2))
    dual = torch.autograd.forward_ad
    with dual.dual_level():
        assert dual.unpack_dual(fast(dual.make_dual(x, x))).tangent.shape == (2, 2, 6, 6)


def test_hooks_see_their_tensors():
    fast, plain = pair(nn.Sequential(small(), small()[2:4], nn.Conv2d(2, 2, 1)))
    seen, x = [], torch.randn(4, 3, 8, 8)
    assert_same_step(fast, plain, x)
    handles = [model[0].register_forward_hook(lambda *call: seen.append(call[2])) for model in (fast, plain)]
    with pytest.warns(tarn.FallbackWarning, match=r'"0" \(Sequential\): its hook'):
        assert nodes_in_tarn(assert_same_step(fast, plain, x)) == [2, 0]
    torch.testing.assert_close(*seen)
    handles[0].remove()
    assert nodes_in_tarn(assert_same_step(fast, plain, x)) == [1, 0]


def test_sizes_that_never_repeat_end_up_in_pytorch():
    fast, plain = pair(small())
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        used = [nodes_in_tarn(assert_same_step(fast, plain, torch.randn(2, 3, 6, size)))[0] for size in range(6, 46)]
    assert all(used[:16]) and sum(used[16:]) == 1 and "sizes of its inputs" in str(said[0].message)
    assert nodes_in_tarn(fast(torch.randn(2, 3, 6, 20, requires_grad=True))) == [1, 0]


def test_memory_is_flat_also_when_forward_calls_get_no_backward():
    def resident():
        with open("/proc/self/statm") as numbers:
            return int(numbers.read().split()[1]) * 4096

    fast, x, total = tarn.accelerate(small()), torch.randn(8, 3, 48, 48), 0
    for step in range(1000):
        start = resident() if step <= 50 else start  # noqa: F821 (it is set in the first steps)
        loss = fast(x.clone()).mean()
        if step % 3:
            loss.backward()
            total = total + loss  # keeps the graph's nodes, as a careless loop does
    assert resident() - start < 30e6  # one pass keeps about 1 MB


def test_threads_may_share_it():
    (fast, plain), inputs, results = pair(small().eval()), torch.randn(4, 2, 3, 16, 16), {}
    fast(inputs[0])
    threads = [
        threading.Thread(target=lambda at=at: results.update({at: [fast(inputs[at]) for _ in range(20)][-1]}))
        for at in range(4)
    ]
    for method in (threading.Thread.start, threading.Thread.join):
        list(map(method, threads))
    torch.testing.assert_close([results[at] for at in range(4)], [plain(x) for x in inputs])
