"""A program written against the release keeps working: adding passes, and changing fails."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import pytest
from cyclopts import App
from released import interface


def test_the_released_interface_holds():
    released = interface.released()
    assert {"tg.sweep", "tg.Results.table", "tempgen certify --window"} <= released.keys()
    assert interface.breaks(released, interface.current()) == []


def function(parameters):
    return eval(f"lambda {parameters}: None")


def breaks(old, new):
    return interface.breaks(*(dict(interface.describe("x", value)) for value in (old, new)))


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("a, b=1", "a, b=1, c=2", False),
        ("a, b=1", "a, b=1, *, c=2, **more", False),
        ("a, b", "a, b=1", False),
        ("a, *, b=1, c=2", "a, *, d=0, c=2, b=1", False),
        ("a, /, *, b=1", "a, b=1", False),
        ("a, b=1", "a", True),
        ("a, b=1", "a, c=1", True),
        ("a, b", "b, a", True),
        ("a, b=1", "a, c=2, b=1", True),
        ("a, b=1", "a, b=2", True),
        ("a, b=1", "a, b=True", True),
        ("a, *, b=None", "a, *, b=()", True),
        ("a, b=1", "a, b", True),
        ("a, b=1", "a, *, b=1", True),
        ("a, b=1", "a, /, b=1", True),
        ("a", "a, b", True),
        ("a", "a, *, b", True),
        ("a, *more", "a, b=1, *more", True),
        ("a, **more", "a", True),
    ],
)
def test_a_change_to_parameters(old, new, broken):
    assert len(breaks(function(old), function(new))) == broken


def model(members=None, **defaults):
    body = {"__annotations__": dict.fromkeys(defaults, int), "__module__": __name__}
    return type("Model", (nn.Module,), body | defaults | (members or {}))


def settings(factory):
    return dataclasses.make_dataclass(
        "S", [("a", tuple, dataclasses.field(default_factory=factory))]
    )


def pair(*names):
    return NamedTuple("Pair", [(name, int) for name in names])


def error(base):
    return type("Error", (base,), {})


class Filled:
    def __init__(self):
        self.table: int = 0


class Renamed:
    def __init__(self):
        self.rows: int = 0


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        (model(depth=1), model(depth=1, width=2), False),  # before Flax's parent and name
        (model(), model({"size": property(len), "f": function("self")}), False),
        (model({"_private": function("self")}), model(), False),
        (("a",), ("b", "a"), False),
        (model(depth=1), model(width=2, depth=1), True),
        (model(depth=1), model(depth=2), True),
        (model({"size": property(len)}), model(), True),
        (model({"size": property(len)}), model({"size": function("self")}), True),
        (model({"f": function("self")}), model(), True),
        (model({"__call__": function("self, a=1")}), model({"__call__": function("self")}), True),
        (model({"f": staticmethod(function(""))}), model({"f": function("self")}), True),
        (settings(tuple), settings(list), True),
        (pair("a", "b"), pair("a", "b", "c"), True),
        (error(ValueError), error(Exception), True),
        (Filled, Renamed, True),
        (("a", "b"), ("a",), True),
    ],
)
def test_a_change_to_a_class_or_a_constant(old, new, broken):
    assert bool(breaks(old, new)) == broken


def test_a_named_tuple_may_not_grow_even_by_a_default():
    assert interface.breaks({"x": "named tuple(a)"}, {"x": "named tuple(a, b=1)"})


def test_a_name_may_come_but_not_go():
    one, two = {"a": "function()"}, {"a": "function()", "b": "function(x)"}
    assert interface.breaks(one, two) == []
    assert interface.breaks(two, one) == ["b: function(x) is now gone"]


def command(parameters, name="go"):
    app, scope = App(), {}
    exec(f"def f({parameters}): ...", scope)
    app.command(scope["f"], name=name)
    return dict(interface.commands(app))


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        ("file: str, out: str = 'a', *, json: bool = False, size: int = 1", False),
        ("file: str = 'x', out: str = 'a', more: int = 1, *, size: int = 1", False),
        ("file: str, out: str = 'a'", True),
        ("file: str, out: str = 'a', *, size: int = 2", True),
        ("file: str, out: str = 'a', *, size: int", True),
        ("file: str, out: str = 'a', *, size: tuple[int, int] = 1", True),
        ("file: str, out: str = 'a', *, size: int = 1, window: int", True),
        ("file: str, *, out: str = 'a', size: int = 1", True),
        ("file: str, /, out: str = 'a', *, size: int = 1", True),
        ("file: str, to: str = 'a', out: str = 'a', *, size: int = 1", True),
    ],
)
def test_a_change_to_a_command(new, broken):
    old = command("file: str, out: str = 'a', *, size: int = 1")
    assert bool(interface.breaks(old, command(new))) == broken


def test_a_command_may_come_but_not_go():
    one, two = command(""), command("") | command("*, window: int", "other")
    assert interface.breaks(one, two) == [] != interface.breaks(two, one)
