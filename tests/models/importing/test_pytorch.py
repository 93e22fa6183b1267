"""PyTorch modules as people write them, against PyTorch's own outputs and gradients."""

import importlib
import itertools
import os

import jax
import numpy as np
import pytest

import tempgen_jax as tg

load = importlib.import_module if os.environ.get("TEMPGEN_TEST_TORCH") else pytest.importorskip
torch = load("torch")
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore:.*(weight_norm|torch.jit).*deprecated")


class Chomp1d(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.size = size

    def forward(self, x):
        return x[:, :, : -self.size].contiguous()


class Block(nn.Module):
    """The residual block that Bai, Kolter and Koltun (2018) describe."""

    def __init__(self, inputs, outputs, dilation, norm):
        super().__init__()
        parts, pad = [], 2 * dilation
        for width in (inputs, outputs):
            conv = norm(nn.Conv1d(width, outputs, 3, padding=pad, dilation=dilation))
            parts += [conv, Chomp1d(pad), nn.ReLU(), nn.Dropout(0.2)]
        self.net = nn.Sequential(*parts)
        self.downsample = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x):
        return torch.relu(self.net(x) + self.downsample(x))


class Net(nn.Module):
    """Named parts, and a function that wires them."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.wire = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.wire(self, x)


def bai(norm=nn.utils.parametrizations.weight_norm, widths=(2, 5, 5, 3), outputs=1):
    pairs = enumerate(itertools.pairwise(widths))
    return Net(
        lambda m, x: m.linear(m.tcn(x)[:, :, -1]),
        tcn=nn.Sequential(*(Block(*sizes, 2**level, norm) for level, sizes in pairs)),
        linear=nn.Linear(widths[-1], outputs),
    )


def left(conv, x, **options):
    return conv(F.pad(x, ((conv.kernel_size[0] - 1) * conv.dilation[0], 0), **options))


def two(forward, **parts):
    usual = {
        "a": nn.Conv1d(2, 4, 3),
        "b": nn.Conv1d(4, 4, 2, dilation=3),
        "out": nn.Conv1d(4, 1, 1),
    }
    return Net(forward, **usual | parts)


def in_place(m, x):
    h = left(m.a, x)
    y = left(m.b, F.relu(h))
    y += h
    return m.out(F.dropout(y.relu_(), 0.3, m.training, inplace=True))


def skips_to_the_output(m, x):
    first = left(m.a, x).clamp(min=0)
    second = first + left(m.b, first).relu()
    return m.out(sum([m.c(first), m.d(second)]).relu()) + left(m.direct, x)


def unpadded(m, x):
    h = m.a(x).relu()
    y = m.b(h).relu()
    return m.out(y + h[..., -y.shape[-1] :])


def zeros_in_front(m, x):
    h = m.a(torch.cat([x.new_zeros(1, 2, 2), x], -1)).relu()
    return torch.einsum("bct,oc->bto", h, m.out.weight[..., 0])


def chain(*parts):
    return nn.Sequential(*parts)


FIRST, LAST = (lambda x: x.T[None]), (lambda x: x[None])
# A maker, the layout of (time, channels) that it takes, and its receptive field.
MODULES = {
    "bai": (bai, FIRST, 29),
    "older weight norm": (lambda: bai(nn.utils.weight_norm), FIRST, 29),
    "one norm for a layer": (lambda: bai(lambda x: nn.utils.weight_norm(x, dim=None)), FIRST, 29),
    "spectral norm": (lambda: bai(nn.utils.parametrizations.spectral_norm, (2, 3)), FIRST, 5),
    "every step, channels last": (
        lambda: Net(
            lambda m, x: m.linear(m.tcn(x.transpose(1, 2)).transpose(1, 2)).squeeze(-1),
            tcn=Block(2, 4, 1, lambda x: x),
            linear=nn.Linear(4, 1),
        ),
        LAST,
        5,
    ),
    "no read-out": (lambda: Block(2, 1, 2, lambda x: x), FIRST, 9),
    "in place": (lambda: two(in_place), FIRST, 6),
    "skips to the output": (
        lambda: two(
            skips_to_the_output,
            c=nn.Conv1d(4, 4, 1),
            d=nn.Conv1d(4, 4, 1, bias=False),
            direct=nn.Conv1d(2, 1, 9),
        ),
        FIRST,
        9,
    ),
    "no padding": (lambda: two(unpadded), FIRST, 6),
    "zeros in front": (lambda: two(zeros_in_front), FIRST, 3),
    "mirrored padding": (
        lambda: two(lambda m, x: m.out(left(m.b, left(m.a, x, mode="replicate"), mode="reflect"))),
        FIRST,
        6,
    ),
    "a layer used twice": (
        lambda: two(lambda m, x: m.out(m.b(m.b(m.a(x).relu()).relu()))),
        FIRST,
        9,
    ),
    "unfolded": (
        lambda: Net(lambda m, x: m.a(x.unfold(1, 4, 1).flatten(2)), a=nn.Linear(8, 1)),
        LAST,
        4,
    ),
    "a dense head": (
        lambda: two(
            lambda m, x: m.out(m.a(x).relu()[..., -1]),
            out=chain(nn.Linear(4, 7), nn.ReLU(True), nn.Dropout(0.1), nn.Linear(7, 1)),
        ),
        FIRST,
        3,
    ),
    "longer than the first trace": (
        lambda: two(lambda m, x: m.out(left(m.b, m.a(x))), b=nn.Conv1d(4, 4, 2, dilation=400)),
        FIRST,
        403,
    ),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def series(steps, channels=2):
    return np.random.default_rng(1).normal(size=(steps, channels)).astype(np.float32)


@pytest.mark.parametrize("name", MODULES)
def test_the_forecast_and_its_slope_in_the_input_are_pytorchs(name):
    make, layout, field = MODULES[name]
    module = make()
    model, params = tg.import_network(module)
    assert model.receptive_field == field

    x = torch.tensor(series(field + 20), requires_grad=True)
    theirs = module.eval()(layout(x)).flatten()[-1]
    theirs.backward()
    last = jax.jit(jax.value_and_grad(lambda x: model.apply(params, x, valid=True)[-1, 0]))
    ours, slope = last(x.detach().numpy())
    np.testing.assert_allclose(ours, theirs.item(), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(slope, x.grad, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("norm", "gain", "direction"),
    [
        (nn.utils.weight_norm, "weight_g", "weight_v"),
        (
            nn.utils.parametrizations.weight_norm,
            "parametrizations.weight.original0",
            "parametrizations.weight.original1",
        ),
    ],
)
def test_every_weight_and_its_gradient_are_pytorchs(norm, gain, direction):
    module, x = bai(norm).eval(), series(29)
    theirs = dict(module.named_parameters())
    with torch.no_grad():
        for name in filter(lambda name: name.endswith(gain), theirs):
            theirs[name].normal_()  # so that it is not the direction's length, nor positive
    model, params = tg.import_network(module)
    module(torch.tensor(x.T[None])).sum().backward()
    slopes = jax.jit(jax.grad(lambda w: model.apply(w, x, valid=True).sum()))(params)

    for layer, weights in params["params"].items():
        names = {"kernel": direction if "gain" in weights else "weight", "gain": gain}
        for key, value in weights.items():
            other = theirs.pop(f"{layer.replace('readout', 'linear')}.{names.get(key, key)}")
            for ours, wanted in ((value, other), (slopes["params"][layer][key], other.grad)):
                wanted = wanted.detach().numpy().T.reshape(ours.shape)
                np.testing.assert_allclose(ours, wanted, rtol=1e-3, atol=1e-6)
    assert theirs == {}


def test_dropout_is_read_in_either_mode_and_has_pytorchs_spread():
    module = two(lambda m, x: m.out(m.drop(m.a(x).relu())), drop=nn.Dropout(0.25))
    model, params = tg.import_network(module.eval())
    assert model.dropout_rates == (0.25,)
    assert tg.import_network(module.train())[0] == model

    x = np.ones((20_002, 2), np.float32)
    ours = model.apply(params, x, True, valid=True, rngs={"dropout": jax.random.key(0)})
    theirs = module(torch.tensor(x.T[None])).detach().numpy()
    assert abs(ours.mean() - theirs.mean()) < 4 * theirs.std() * (2 / 20_000) ** 0.5
    assert ours.std() == pytest.approx(theirs.std(), rel=0.04)  # 4 standard errors


@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.parametrizations.spectral_norm])
def test_the_module_and_the_random_state_are_left_alone(norm):
    module = bai(norm, (2, 3)).double()
    module.linear.eval()
    other = {name: x + 1 for name, x in module.state_dict().items()}

    def state():
        parts = [
            (m.training, len(m._forward_hooks), len(m._forward_pre_hooks)) for m in module.modules()
        ]
        held = [id(x) for m in module.modules() for x in vars(m).values()]
        numbers = {name: (x.dtype, x.tolist()) for name, x in module.state_dict().items()}
        return parts, held, numbers, torch.get_rng_state().tolist()

    before = state()
    with torch.inference_mode():
        _, params = tg.import_network(module, other)
    assert state() == before
    np.testing.assert_allclose(params["params"]["readout"]["bias"], other["linear.bias"], 1e-6)


def test_a_scripted_module_is_read_too():
    module = chain(nn.Conv1d(2, 3, 2), nn.ReLU(), nn.Conv1d(3, 1, 2))
    assert tg.import_network(torch.jit.script(module))[0] == tg.import_network(module)[0]


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ({"batch": 8, "time": 6, "channels": 2}, LAST),
        ({"batch": 8, "channels": 2, "time": 6}, FIRST),
    ],
)
def test_a_dense_layer_on_a_window_needs_its_shape(shape, layout):
    module = chain(nn.Flatten(), nn.Linear(12, 5), nn.ReLU(), nn.Linear(5, 2))
    with pytest.raises(tg.SettingsError, match="may be 12 steps or 12 channels"):
        tg.import_network(module)
    model, params = tg.import_network(module, input_shape=shape)
    x = series(9)
    theirs = torch.cat([module(torch.tensor(layout(x[at : at + 6]))) for at in range(4)])
    np.testing.assert_allclose(tg.predict(model, params, x), theirs.detach(), atol=1e-5)


def test_the_outputs_of_one_channel_are_its_leads():
    module, x = bai(widths=(1, 3), outputs=4).eval(), series(5, 1)
    model, params = tg.import_network(module)
    ours = tg.predict(model, params, x, horizon=range(1, 5))
    np.testing.assert_allclose(ours[..., 0], module(torch.tensor(x.T[None])).detach(), atol=1e-5)
    with pytest.raises(tg.SettingsError, match="give the horizon"):
        tg.predict(model, params, x)


def test_windows_shorter_than_the_receptive_field_are_reproduced_by_windowed():
    module, x = bai(outputs=2).eval(), series(10)
    model, params = tg.import_network(module)
    ours = tg.predict(tg.Windowed(model, 10), {"params": {"module": params["params"]}}, x)
    np.testing.assert_allclose(ours, module(torch.tensor(x.T[None])).detach(), atol=1e-5)


def between(part):
    return chain(nn.Conv1d(2, 4, 3), part, nn.Conv1d(4, 1, 1))


def unscaled_mask(module, h):
    return h * torch.empty_like(h).bernoulli_(0.5) if module.training else h


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: between(nn.Conv1d(4, 4, 3, padding=1)), "1 is not causal"),
        (lambda: between(nn.Conv1d(4, 4, 4, padding=3)), "1 is not causal"),
        (
            lambda: between(nn.Conv1d(4, 4, 3, padding="same", padding_mode="replicate")),
            "1 is not c",
        ),
        (lambda: between(nn.Conv1d(4, 4, 3, stride=2)), r"1 \(Conv1d\) has a stride of 2"),
        (lambda: between(nn.Conv1d(4, 4, 3, groups=2)), r"1 \(Conv1d\) is a grouped"),
        (lambda: between(nn.ConvTranspose1d(4, 4, 3)), r"1 \(ConvTranspose1d\) applies a trans"),
        (lambda: between(nn.BatchNorm1d(4)), r"1 \(BatchNorm1d\) applies .*batch_norm"),
        (lambda: between(nn.GELU()), r"1 \(GELU\) applies gelu to what 0 gives"),
        (lambda: between(nn.LeakyReLU()), "applies leaky_relu"),
        (lambda: between(nn.ReLU6()), "ReLU6"),
        (lambda: between(nn.MaxPool1d(2)), "MaxPool1d"),
        (lambda: between(nn.AdaptiveAvgPool1d(1)), "AdaptiveAvgPool1d"),
        (lambda: between(nn.AlphaDropout(0.1)), "AlphaDropout"),
        (lambda: two(lambda m, x: m.out(m.a(x).tanh())), "it applies tanh to what a gives"),
        (lambda: two(lambda m, x: m.out(m.a(x - 3))), "applies sub to the input"),
        (lambda: two(lambda m, x: m.out(m.a(x)[..., ::2])), "out skips steps"),
        (lambda: two(lambda m, x: m.out(m.a(x))[..., :-1]), "no output that reads the newest"),
        (lambda: two(lambda m, x: m.out(m.a(x)[..., 3:] + m.a(x)[..., :-3])), "different steps"),
        (lambda: two(lambda m, x: m.out(torch.cat([m.a(x)[:, :2], x[..., 2:]], 1))), "joins"),
        (lambda: two(lambda m, x: m.out(F.dropout(m.a(x), 0.5))), "dropout in evaluation mode"),
        (lambda: two(lambda m, x: m.out(m.a(x)).flip(-1)), "steps in another order"),
        (lambda: two(lambda m, x: m.out(unscaled_mask(m, m.a(x)))), "applies mul"),
        (lambda: two(lambda m, x: (m.out(m.a(x)), None)), "does not return one array"),
        (lambda: two(lambda m, x: m.out(m.a(x).relu() if m.training else m.a(x))), "other layers"),
        (lambda: two(lambda m, x: m.out(m.a(x).bfloat16().float())), "outputs differ by"),
        (lambda: Net(lambda m, x: m.a(x)[0], a=nn.LSTM(2, 1, batch_first=True)), r"a \(LSTM\)"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(make, message):
    with pytest.raises(tg.NotCovered, match=message):
        tg.import_network(make())


def test_a_mistake_in_the_call_gets_its_fix():
    broken = bai()
    broken.linear.bias.data[0] = float("nan")
    windowed = chain(nn.Conv1d(2, 3, 2), nn.Flatten(), nn.Linear(15, 1))
    for call, message in [
        (lambda: tg.import_network(bai().state_dict()), "give any saved weights as params"),
        (lambda: tg.import_network(bai(), {}), "do not fit Net: Missing key"),
        (lambda: tg.import_network(broken), "linear.bias of Net hold NaN"),
        (lambda: tg.import_network(nn.LazyConv1d(1, 3)), "Run it once"),
        (lambda: tg.import_network(windowed), "windows of one length"),
        (lambda: tg.import_network(windowed, input_shape={"time": 6}), "Check input_shape"),
        (lambda: tg.import_network(windowed, input_shape=(1, 2, 6)), "a dict of named axes"),
        (lambda: tg.fit(jax.random.key(0), bai(), series(99)), r"tg.import_network\(module\)"),
    ]:
        with pytest.raises(tg.SettingsError, match=message):
            call()
    with pytest.raises(tg.NotCovered, match="on 24 steps its output reads padding"):
        tg.import_network(bai(), input_shape={"batch": 1, "channels": 2, "time": 24})
