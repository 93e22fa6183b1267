"""Show how far a sweep has come, and how long it has left."""

import contextlib
import contextvars
import datetime
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Self, TextIO

_FIRST_LINE = 3.0  # seconds, which leaves time for imports and planning within a program's first 10
_GROWTH = 5  # of the time from one line to the next, so that a day's run takes seven
_REDRAW = 0.5  # seconds, for a bar

Draw = Callable[[float | None, str], None]  # takes the share that is done, if known, and the words

_outermost: contextvars.ContextVar["Progress | None"] = contextvars.ContextVar("", default=None)


class Progress:
    """A bar at a terminal or in a notebook, which leaves no trace. Elsewhere, lines on stderr.

    A thread draws it, so it shows while the caller compiles. Trials differ a thousandfold in size,
    so the bar and the time left follow cost, not count.

    With None for `trials` it shows only the time taken, and the count of any `Progress` inside it.
    So work of many sweeps, or of none, has one bar or one series of lines.
    """

    def __init__(self, trials: int | None, cost: float, show: bool | None) -> None:
        self._trials, self._cost = trials, cost
        self._silent = show is False or trials == 0
        self._done, self._spent, self._seconds = 0, 0.0, 0.0
        self._counting = self  # or the one inside it
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if self._silent:
            return self
        if outer := _outermost.get():
            self._stack.callback(setattr, outer, "_counting", outer._counting)
            outer._counting = self
            return self
        self._start, stop = time.monotonic(), threading.Event()
        screen, waits = _screen()
        draw = self._stack.enter_context(screen)
        thread = threading.Thread(target=self._keep_drawing, args=(draw, waits, stop), daemon=True)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(stop.set)
        self._stack.callback(_outermost.reset, _outermost.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def advance(self, trials: int, cost: float, seconds: float) -> None:
        """Count what has finished since the last call. `seconds` is all the running time so far."""
        self._done, self._spent, self._seconds = self._done + trials, self._spent + cost, seconds

    def _keep_drawing(self, draw: Draw, waits: Iterable[float], stop: threading.Event) -> None:
        with contextlib.suppress(OSError, ValueError):  # a closed stderr is no reason to fail
            for wait in waits:
                if stop.wait(wait):
                    return
                draw(*self._counting._status(time.monotonic() - self._start))

    def _status(self, taken: float) -> tuple[float | None, str]:
        if self._trials is None:
            return None, f"Still working after {_clock(taken)}"
        text = f"{self._done:,}/{self._trials:,} trials after {_clock(taken)}"
        if self._spent <= 0:
            return None, text + ", compiling" * (not self._done)
        share = self._spent / max(self._cost, self._spent)
        return share, f"{text}, about {_clock(self._seconds * (1 / share - 1))} left"


def _clock(seconds: float) -> datetime.timedelta:
    return datetime.timedelta(seconds=round(min(max(seconds, 0), 1e9)))


def _screen() -> tuple[contextlib.AbstractContextManager[Draw], Iterable[float]]:
    """Where to draw, and how long to wait before each time."""
    ipython = sys.modules.get("IPython")
    if hasattr(ipython and ipython.get_ipython(), "kernel"):
        return _in_notebook(), itertools.repeat(_REDRAW)
    stream = sys.stderr
    if stream is None:  # as under pythonw
        return contextlib.nullcontext(lambda *_: None), ()
    if _is_terminal(stream):
        return _at_terminal(), itertools.repeat(_REDRAW)
    return contextlib.nullcontext(lambda _, x: print(x, file=stream, flush=True)), _ever_longer()


def _ever_longer() -> Iterator[float]:
    """The waits before the lines of a log."""
    wait = waited = _FIRST_LINE
    while wait < threading.TIMEOUT_MAX:
        yield wait
        wait, waited = waited * (_GROWTH - 1), waited * _GROWTH


def _is_terminal(stream: TextIO) -> bool:
    """Whether a line can be drawn again. Variables that force colour do not make a log one."""
    try:
        if not stream.isatty():
            return False
    except (AttributeError, ValueError):  # a logger's stand-in, or a closed file
        return False
    import rich.console  # here, so that a sweep without a bar does not need it

    return rich.console.Console(file=stream).is_interactive


@contextlib.contextmanager
def _at_terminal() -> Iterator[Draw]:
    import rich.console
    import rich.progress

    bar = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.BarColumn(),
        rich.progress.TextColumn("{task.description}"),
        console=rich.console.Console(stderr=True, highlight=False),
        auto_refresh=False,
        transient=True,
        redirect_stdout=_is_terminal(sys.stdout),  # else what is printed would miss its file
    )
    task = bar.add_task("Starting", total=100)

    def draw(share: float | None, text: str) -> None:
        bar.update(task, completed=min(100 * (share or 0), 99.9), description=text, refresh=True)

    with bar:
        yield draw


@contextlib.contextmanager
def _in_notebook() -> Iterator[Draw]:
    """Plain HTML, which needs no widgets."""
    from IPython.display import DisplayHandle

    handle, nothing = DisplayHandle(), {"text/plain": ""}

    def draw(share: float | None, text: str) -> None:
        value = "" if share is None else f' value="{share:.3f}"'
        page = f"<progress{value}></progress> {text}"
        handle.update({"text/html": page, "text/plain": text}, raw=True)

    handle.display(nothing, raw=True)  # from the cell's own thread, so that it lands in that cell
    try:
        yield draw
    finally:
        handle.update(nothing, raw=True)
