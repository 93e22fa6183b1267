"""A PyTorch module's ATen operations, as it runs. Having one, the user has imported PyTorch."""

import contextlib
import copy
import functools
import importlib
import sys
from collections.abc import Generator, Mapping
from typing import Any

import jax
import numpy as np

from tempgen_jax import _checks
from tempgen_jax.errors import SettingsError
from tempgen_jax.models._importing.reader import Constant, Noise, Reader, Signal

_MOVES = {
    *("view", "_unsafe_view", "squeeze", "unsqueeze", "expand", "t", "transpose", "permute"),
    *("slice", "select", "index", "index_select", "split", "split_with_sizes", "unbind", "unfold"),
    *("cat", "stack", "flip", "constant_pad_nd", "replication_pad1d", "reflection_pad1d"),
}
_COPIES = {"clone", "detach", "alias", "_to_copy", "lift_fresh"}


def _changed(noise: Noise, name: str, args: Any) -> Noise:
    if name in ("mul", "div") and isinstance(args[1], int | float) and args[1]:
        return noise._replace(factor=noise.factor * args[1] ** (1 if name == "mul" else -1))
    return noise if name in _MOVES | _COPIES else Noise()


def _is_dropout(mask: Noise) -> bool:
    return abs((mask.keeps or 0) * mask.factor - 1) < 1e-6


class TorchModule:
    """A copy on the CPU in float32, so that nothing is done to the user's own."""

    def __init__(self, module: Any, params: Any) -> None:
        self._torch = torch = sys.modules["torch"]
        module = getattr(module, "_orig_mod", module)  # from inside torch.compile
        self.title = type(module).__name__
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            raise SettingsError(f"{self.title} has lazy layers with no weights yet. Run it once.")
        with self._apart():
            # The older weight norm keeps a computed weight, which deepcopy refuses.
            held = [x for part in module.modules() for x in vars(part).values()]
            memo = {id(x): x.detach().clone() for x in held if torch.is_tensor(x) and not x.is_leaf}
            with _checks.users_code(f"{self.title} cannot be copied", "Let deepcopy take it."):
                self._module = copy.deepcopy(module, memo).to("cpu", torch.float32)
            if params is not None:
                self._load(_checks.instance("params", params, Mapping, "a state_dict"))
        self.parameters = {n: x.detach().numpy() for n, x in self._module.named_parameters()}

    def run(self, x: np.ndarray, train: bool = False) -> Any:
        with self._apart():
            return self._module.train(train)(self._torch.tensor(x))

    def trace(self, reader: Reader, train: bool) -> Any:
        x = np.zeros(reader.input.cells.shape, np.float32)
        self.run(x, train)  # so that a wrong layout fails by itself, and is not refused
        recorder, start = _Recorder(self._torch, reader), self._torch.tensor(x)
        recorder.mark(start, reader.input)
        for name, parameter in self._module.named_parameters():
            recorder.mark(parameter, frozenset([name]))
        modes: Any = importlib.import_module("torch.utils._python_dispatch")

        class Mode(modes.TorchDispatchMode):
            @classmethod
            def _should_skip_dynamo(cls) -> bool:
                return False  # or it imports the compiler, which takes seconds

            def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), named: Any = None) -> Any:
                return recorder.record(op, args, named or {})

        with self._apart(), self._naming(reader), Mode():
            output = self._module(start)
        return recorder.known(output)

    def _load(self, state: Mapping[str, Any]) -> None:
        try:
            self._module.load_state_dict(state)
        except RuntimeError as error:
            reason = " ".join(str(error).split("\n")[1:2]).strip().rstrip(". ")
            raise SettingsError(
                f"The params do not fit {self.title}: {reason}. Give its own state_dict."
            ) from error

    @contextlib.contextmanager
    def _apart(self) -> Generator[None]:
        torch = self._torch
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.no_grad():
            yield

    @contextlib.contextmanager
    def _naming(self, reader: Reader) -> Generator[None]:
        stack = [""]

        def enter(name: str, part: Any, _: Any) -> None:
            stack.append(name and f"{name} ({type(part).__name__})")
            reader.where = stack[-1]

        def leave(*_: Any) -> None:
            stack.pop()
            reader.where = stack[-1]

        with contextlib.ExitStack() as hooks:
            for name, part in self._module.named_modules():
                if not isinstance(part, self._torch.jit.ScriptModule):  # which takes no hooks
                    hooks.push(part.register_forward_pre_hook(functools.partial(enter, name)))
                    hooks.push(part.register_forward_hook(leave))
            yield


class _Recorder:
    """Knows each tensor as a `Signal`, as `Noise`, or by the parameters that it comes from."""

    def __init__(self, torch: Any, reader: Reader) -> None:
        self._torch, self._reader, self._marks = torch, reader, {}

    def mark(self, tensor: Any, mark: Any) -> None:
        self._marks[id(tensor)] = mark, tensor  # kept alive, so that no other gets its id

    def known(self, x: Any) -> Any:
        return self._marks.get(id(x), (frozenset(),))[0]

    def record(self, op: Any, args: Any, named: dict[str, Any]) -> Any:
        name = op.overloadpacket.__name__.rstrip("_")  # in place or not
        marks = [self.known(x) for x in jax.tree.leaves((args, named))]
        result = op(*args, **named)
        outputs = [x for x in jax.tree.leaves(result) if self._torch.is_tensor(x)]
        if self._torch.Tag.nondeterministic_seeded in op.tags and name != "native_dropout":
            keeps = (*args, 0.5)[1] if op.__name__ == "bernoulli_.float" else None  # its default
            found = [Noise(keeps)] * len(outputs)
        elif name.endswith("_like") or name.startswith("new_"):  # they read only the shape
            found = [frozenset()] * len(outputs)
        elif signals := [x for x in marks if isinstance(x, Signal)]:
            if name in _MOVES:
                found = self._reader.move(signals, lambda: self._moved(name, op, args, named))
            else:
                found = [self._applied(name, args, named, result)]
        elif noise := [x for x in marks if isinstance(x, Noise)]:
            found = [_changed(noise[0], name, args)] * len(outputs)
        else:
            found = [frozenset().union(*marks)] * len(outputs)
        for tensor, mark in zip(outputs, found, strict=False):
            self.mark(tensor, mark)
        return result

    def _moved(self, name: str, op: Any, args: Any, named: dict[str, Any]) -> list[Any]:
        torch = self._torch

        def cells(x: Any) -> Any:
            if isinstance(signal := self.known(x), Signal):
                return torch.from_numpy(np.array(signal.cells, np.float32, order="C"))
            return torch.zeros(x.shape) if torch.is_tensor(x) and x.is_floating_point() else x

        args = args[:2] if name == "constant_pad_nd" else args  # any padding is a cell of 0
        return jax.tree.leaves(op(*jax.tree.map(cells, args), **named))

    def _applied(self, name: str, args: Any, named: dict[str, Any], result: Any) -> Signal:
        reader, given = self._reader, [self._operand(x) for x in args]
        first, second = given[0], given[min(1, len(given) - 1)]
        plain = all(named.get(key, 1) == 1 for key in ("alpha", "beta"))
        if name in _COPIES and result.is_floating_point():
            return first
        if name == "relu" or (
            name in ("clamp", "clamp_min", "maximum") and len(given) == 2 and _is(second, 0)
        ):
            return reader.relu(first)
        if name == "add" and plain:
            return reader.add(first, second)
        if name == "mul" and isinstance(second, Noise) and _is_dropout(second):
            return reader.drop(first, 1 / second.factor)
        if name == "mul" and _is(second, 1):
            return first
        if name == "native_dropout":
            return reader.drop(first, 1 - args[1] if args[2] else 1)
        if name == "convolution" and not args[6]:
            padding = [(size, size) for size in args[4]]
            out = reader.convolve(first, second, padding, args[3], args[5], args[8])
            if args[2] is None:
                return out
            return reader.add(out, given[2]._replace(array=given[2].array[:, None]))
        if name in ("mm", "mv", "dot", "addmm") and plain:
            out = reader.contract(given[-2], given[-1], ([args[-2].ndim - 1], [0]))
            return reader.add(out, first) if name == "addmm" else out
        if name == "bmm" and len(result) == 1:
            out = reader.contract(first, second, ([0, 2], [0, 1]))
            return out._replace(cells=out.cells[None])
        name = "a transposed convolution" if name == "convolution" else name.strip("_")
        reader.refuse_operation(name, [self.known(x) for x in jax.tree.leaves((args, named))])

    def _operand(self, x: Any) -> Any:
        if not isinstance(mark := self.known(x), frozenset):
            return mark
        return Constant(x.detach().numpy().copy() if self._torch.is_tensor(x) else x, mark)


def _is(operand: Any, number: float) -> bool:
    fixed = isinstance(operand, Constant) and not operand.sources
    return fixed and np.ndim(operand.array) == 0 and bool(operand.array == number)
