"""The reference workload in PyTorch, in each form that the baselines try.

Only worker processes import this, so that PyTorch's threads and memory never meet JAX's.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tempgen_jax.sweeps._workload import CHUNK, TAPS, context, kernel_shapes

Work = tuple[Callable[[], object], float]  # a call, and the units of work that it does

_RUNS = 8  # the runs of targets that training cycles through
_rows: dict[tuple[int, int], Tensor] = {}  # `torch.compile` would ignore a `functools.cache`


def _conv1d(kernels: list[Tensor], x: Tensor) -> Tensor:
    h = x[None, None]
    for level, kernel in enumerate(kernels[:-1]):
        h = functional.conv1d(h, kernel, dilation=2**level).relu_()
    return functional.conv1d(h, kernels[-1]).flatten()


def _matmul(axis: int, kernels: list[Tensor], x: Tensor) -> Tensor:
    """Shifted slices, concatenated, and one matmul, with time along `axis`."""
    h = x.unsqueeze(1 - axis)
    for level, kernel in enumerate(kernels[:-1]):
        length = h.shape[axis] - (TAPS - 1) * 2**level
        shifted = torch.cat([h.narrow(axis, t * 2**level, length) for t in range(TAPS)], 1 - axis)
        h = (kernel @ shifted if axis else shifted @ kernel).relu_()
    return (kernels[-1] @ h if axis else h @ kernels[-1]).flatten()


def _windows(kernels: list[Tensor], x: Tensor) -> Tensor:
    """As `_matmul`, but one gather builds the windows, so the backward pass has one scatter."""
    h = x[:, None]
    for level, kernel in enumerate(kernels[:-1]):
        rows = _window_rows(len(h), 2**level, h.device)
        h = (h.index_select(0, rows).reshape(-1, len(kernel)) @ kernel).relu_()
    return (h @ kernels[-1]).flatten()


def _window_rows(length: int, dilation: int, device: torch.device) -> Tensor:
    if (length, dilation) not in _rows:
        rows = torch.arange(length, device=device).unfold(0, (TAPS - 1) * dilation + 1, 1)
        _rows[length, dilation] = rows[:, ::dilation].flatten()
    return _rows[length, dilation]


# Each form's forward pass, and how it lays out a (taps, inputs, outputs) kernel.
FORMS = {
    "conv1d": (_conv1d, lambda k: k.permute(2, 1, 0)),
    "time first": (functools.partial(_matmul, 0), lambda k: k.flatten(0, 1)),
    "time last": (functools.partial(_matmul, 1), lambda k: k.flatten(0, 1).T),
    "gather": (_windows, lambda k: k.flatten(0, 1)),
}


def predictions(form: str, kernels: list[np.ndarray], x: np.ndarray) -> np.ndarray:
    """What `form` predicts from `x` with these kernels, at every full window."""
    forward, lay_out = FORMS[form]
    return forward([lay_out(torch.tensor(k)) for k in kernels], torch.tensor(x)).numpy()


def train(
    device: str, form: str, depth: int, lanes: int, compiled: bool = False, graphed: bool = False
) -> Work:
    """One Adam step of `lanes` trials, through `torch.vmap` if several, perhaps as a CUDA graph."""
    forward, kernels = FORMS[form][0], _initial(device, form, depth)
    shape = (context(depth) + CHUNK + 1,)
    if lanes > 1:
        trials = [_initial(device, form, depth) for _ in range(lanes)]
        kernels = [torch.stack(layer) for layer in zip(*trials, strict=True)]
        forward, shape = torch.vmap(forward), (lanes, *shape)

    def loss(inputs: Tensor, targets: Tensor) -> Tensor:
        # The mean over lanes only scales each trial's gradient, which Adam undoes.
        return functional.mse_loss(forward(kernels, inputs), targets)

    objective = torch.compile(loss, dynamic=False) if compiled else loss
    weights = [k.requires_grad_() for k in kernels]
    optimizer = torch.optim.Adam(weights, lr=1e-3, fused=True, capturable=graphed)
    series = torch.randn(_RUNS, *shape, device=device)
    runs = itertools.cycle([(run[..., :-1], run[..., -CHUNK:]) for run in series])

    loss(*next(runs))  # fills `_rows` before anything is compiled

    def step() -> None:
        optimizer.zero_grad()
        objective(*next(runs)).backward()
        optimizer.step()

    return _as_graph(step) if graphed else step, lanes


def _as_graph(step: Callable[[], None]) -> Callable[[], None]:
    """It replays one run of targets, and so saves even the copy that a real one would need."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # PyTorch asks for a few steps on another stream first
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step()
    return lambda held=step: graph.replay()  # the step owns the tensors that the graph uses


def evaluate(device: str, form: str, depth: int, block: int) -> Work:
    """The loss on `block` targets, without gradients."""
    forward, kernels = FORMS[form][0], _initial(device, form, depth)
    x = torch.randn(context(depth) + block + 1, device=device)

    @torch.inference_mode()
    def loss() -> Tensor:
        return functional.mse_loss(forward(kernels, x[:-1]), x[-block:])

    return loss, block


def sgemm(device: str, library: str, size: int) -> Work:
    """A product of square float32 matrices, and its FLOPs."""
    a, b, out = torch.randn(3, size, size, device=device)
    if library == "numpy":
        return functools.partial(np.matmul, a.numpy(), b.numpy(), out=out.numpy()), 2 * size**3
    return functools.partial(torch.mm, a, b, out=out), 2 * size**3


def _initial(device: str, form: str, depth: int) -> list[Tensor]:
    kernels = [torch.randn(s) * (2 / (s[0] * s[1])) ** 0.5 for s in kernel_shapes(depth)]
    return [FORMS[form][1](kernel).contiguous().to(device) for kernel in kernels]
