"""List the public interface, and find what a later one breaks.

At a release, pin its interface with `python tests/released/interface.py`.
"""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import flax.linen as nn

import tempgen_jax as tg
from tempgen_jax.cli._main import _app
from tempgen_jax.studies._catalogue import STUDIES

SNAPSHOT = Path(__file__).with_suffix(".txt")
_PROTOCOLS = ("__call__", "__array__", "__float__", "__getitem__", "__iter__", "__len__")
_MADE_BY_THE_LIBRARY = (tg.Results,)  # its arguments are private


def current():
    """Each public name, member and flag, with what a program may rely on."""
    found = dict(_namespace("tg", tg)) | dict(commands(_app()))
    for name, study in STUDIES.items():
        found[f"tempgen run {name}"] = f"study, {study.presets[0]} by default"
        found |= {f"tempgen run {name} --preset {preset}": "accepted" for preset in study.presets}
        found |= {f"tempgen run {name} --data": "accepted"} if study.takes_data else {}
    return found


def released():
    return dict(line.split(": ", 1) for line in SNAPSHOT.read_text("utf-8").splitlines())


def breaks(old, new):
    """A line for each way in which a program written against `old` may fail under `new`."""
    found = [
        f"{name}: {was} is now {new.get(name, 'gone')}"
        for name, was in old.items()
        if name not in new or not _compatible(was, new[name])
    ]
    return found + [
        f"{name} is new, and required"
        for name, now in new.items()
        if name not in old and now.startswith("required") and name.rpartition(" ")[0] in old
    ]


def describe(name, value):
    """The entries of one function, class or constant."""
    if inspect.isclass(value):
        yield from _class(name, value)
    elif callable(value):
        yield name, f"function{_signature(value)}"
    elif isinstance(value, tuple):
        yield from ((f"{name} holds {item!r}", "constant") for item in value)
    else:
        yield name, f"constant {value!r}"


def commands(app):
    """The entries of each command. An argument that goes by its place is named as #1=file."""
    for command in sorted(name for name in app if not name.startswith("-")):
        yield f"tempgen {command}", "command"
        shared = app.default_parameter
        for argument in app[command].assemble_argument_collection(default_parameter=shared):
            if argument.children:  # a dataclass, whose fields are the flags
                continue
            count, _ = argument.token_count()
            more = argument.is_var_positional() or argument.parameter.consume_multiple
            default = argument.field_info.default
            default = None if default is inspect.Parameter.empty else default
            need = "required" if argument.required else f"default {_literal(default)}"
            flags = [name for name in argument.names if name.startswith("-")]
            place = [] if argument.index is None else [f"#{argument.index + 1}"]
            for name in [*flags, *(f"{at}={argument.field_info.name}" for at in place)]:
                yield f"tempgen {command} {name}", f"{need}, takes {count}{'+' if more else ''}"


def _namespace(prefix, module):
    for name in sorted(module.__all__):
        value = getattr(module, name)
        describer = _namespace if inspect.ismodule(value) else describe
        yield from describer(f"{prefix}.{name}", value)


def _class(name, cls):
    is_module = issubclass(cls, nn.Module)
    flax = {"parent", "name", "scope"} if is_module else set()  # Flax keeps its fields last
    if issubclass(cls, BaseException):
        yield name, "exception"
        yield from ((f"{name} is a {base.__name__}", "base") for base in cls.__mro__[1:-3])
    elif cls in _MADE_BY_THE_LIBRARY:
        yield name, "class"
    else:
        kind = "named tuple" if issubclass(cls, tuple) else "class"
        yield name, f"{kind}{_signature(cls, without=flax)}"

    homes = (tg.__name__, cls.__module__.partition(".")[0])
    own = [base for base in cls.__mro__ if base.__module__.partition(".")[0] in homes]
    members = {member for base in own for member in (*vars(base), *inspect.get_annotations(base))}
    if not dataclasses.is_dataclass(cls) and inspect.isfunction(cls.__init__):
        members |= set(re.findall(r"self\.(\w+)(?::[^=]+)? = ", inspect.getsource(cls.__init__)))
    fields = getattr(cls, "__dataclass_fields__", {})
    for member in sorted(members - flax):
        if member.startswith("_") and member not in _PROTOCOLS:
            continue
        value = getattr(cls, member, None)
        if member in fields or not (inspect.isfunction(value) or inspect.ismethod(value)):
            yield f"{name}.{member}", "attribute"
        elif isinstance(inspect.getattr_static(cls, member), classmethod | staticmethod):
            yield f"{name}.{member}", f"function{_signature(value)}"
        else:
            yield f"{name}.{member}", f"method{_signature(value, without={'self'})}"


class _Source(str):
    __repr__ = str.__str__


def _signature(function, without=()):
    """The public parameters as they would be written, without annotations."""
    fields = getattr(function, "__dataclass_fields__", {})
    parameters = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in without or name.startswith("_"):
            continue
        default = parameter.default
        if name in fields and fields[name].default_factory is not dataclasses.MISSING:
            default = fields[name].default_factory()
        if default is not parameter.empty:
            default = _Source(_literal(default))
        parameters.append(parameter.replace(default=default, annotation=parameter.empty))
    return str(inspect.Signature(parameters))


def _literal(value):
    """A function is given by its name, which is the same in every version of its library."""
    return value.__name__ if inspect.isroutine(value) or inspect.isclass(value) else repr(value)


def _compatible(was, now):
    if was == now:
        return True
    if was.startswith("required"):  # a flag may gain a default
        return was.rpartition(", ")[2] == now.rpartition(", ")[2]
    kind = was.partition("(")[0]
    if kind not in ("function", "method", "class") or not ("(" in was and f"{kind}(" in now):
        return False  # a named tuple is unpacked, so it may not even grow
    old, new = _parameters(was), _parameters(now)
    for name, (place, kinds, default) in old.items():
        if name not in new:
            return False
        new_place, new_kinds, new_default = new[name]
        if place not in (None, new_place) or kinds - new_kinds or default not in ("", new_default):
            return False
    return all(default for name, (_, _, default) in new.items() if name not in old)


def _parameters(entry):
    """For each parameter: its place, the ways to pass it, and its default ("" if it has none)."""
    found = ast.parse(f"def f{entry[entry.index('(') :]}: ...").body[0].args
    placed = [*found.posonlyargs, *found.args]
    defaults = [None] * (len(placed) - len(found.defaults)) + found.defaults + found.kw_defaults
    parameters = {
        each.arg: (
            place if each in placed else None,
            set() if each in found.posonlyargs else {"by name"},
            ast.unparse(default) if default else "",
        )
        for place, (each, default) in enumerate(
            zip([*placed, *found.kwonlyargs], defaults, strict=True)
        )
    }
    parameters |= {"*": (len(placed), set(), "()")} if found.vararg else {}
    return parameters | ({"**": (None, set(), "{}")} if found.kwarg else {})


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{name}: {entry}\n" for name, entry in current().items()), "utf-8")
