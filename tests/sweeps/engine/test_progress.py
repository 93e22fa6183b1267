"""Progress in a log, at a terminal and in a notebook. No test measures time."""

import io
import itertools
import queue
import re
import sys
import threading

import nbformat
import notebook_tools
import pytest

from tempgen_jax.sweeps._engine import progress
from tempgen_jax.sweeps._engine.progress import Progress


class Stream(io.StringIO):
    def __init__(self, terminal=False):
        super().__init__()
        self.terminal, self.writes = terminal, queue.Queue()

    def isatty(self):
        return self.terminal

    def write(self, text):
        self.writes.put(text)
        return super().write(text)

    def until(self, pattern):
        while not re.search(pattern, self.writes.get(timeout=60)):
            pass


@pytest.fixture
def stderr(monkeypatch):
    """Makes stderr a stream that is drawn on every few milliseconds."""

    def install(terminal=False, wait=0.005):
        monkeypatch.setattr(progress, "_ever_longer", lambda: itertools.repeat(wait))
        monkeypatch.setattr(progress, "_REDRAW", wait)
        monkeypatch.setattr(sys, "stderr", Stream(terminal))
        return sys.stderr

    monkeypatch.setenv("TERM", "xterm")
    return install


def test_a_log_gets_its_first_line_within_ten_seconds_and_few_in_a_day():
    waits = list(itertools.islice(progress._ever_longer(), 9))
    times = list(itertools.accumulate(waits))
    assert 2 < times[0] < 10 and waits == sorted(set(waits))
    assert sum(time < 86_400 for time in times) == 7


@pytest.mark.parametrize("show", [None, True])
def test_a_log_gets_lines_without_a_call_and_the_time_left_follows_cost(stderr, monkeypatch, show):
    log, threads = stderr(), threading.active_count()
    monkeypatch.setenv("FORCE_COLOR", "1")
    with Progress(1200, 100.0, show) as shown:
        log.until(r"^0/1,200 trials after [\d:]+, compiling$")
        shown.advance(1, 0.0, 1.0)
        log.until(r"^1/1,200 trials after [\d:]+$")
        shown.advance(999, 25.0, 30.0)
        log.until(r"^1,000/1,200 trials after [\d:]+, about 0:01:30 left$")
    assert "\x1b" not in log.getvalue() and threading.active_count() <= threads


def test_a_short_run_is_silent_and_an_error_ends_the_thread(stderr):
    log, threads = stderr(wait=3600), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt), Progress(2, 2.0, None) as shown:
        shown.advance(1, 1.0, 0.1)
        raise KeyboardInterrupt
    assert log.getvalue() == "" and set(threading.enumerate()) <= threads


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize(("trials", "show"), [(5, False), (0, True)])
def test_nothing_is_started_if_it_is_not_wanted_or_there_is_no_work(stderr, terminal, trials, show):
    log, threads = stderr(terminal), set(threading.enumerate())
    with Progress(trials, 0.0, show) as shown:
        shown.advance(trials, 0.0, 0.0)
        assert set(threading.enumerate()) <= threads
    assert log.getvalue() == ""


def test_an_outer_one_shows_the_sweep_inside_it(stderr):
    log = stderr()
    with Progress(None, 0.0, True):
        log.until("^Still working after")
        threads = set(threading.enumerate())
        with Progress(7, 1.0, True):
            log.until("^0/7 trials")
            assert set(threading.enumerate()) <= threads
        log.until("^Still working after")


def test_a_terminal_gets_a_bar_and_what_is_printed_stays_on_stdout(stderr, capsys):
    terminal = stderr(terminal=True)
    with Progress(4, 4.0, None) as shown:
        shown.advance(1, 1.0, 2.0)
        terminal.until(r"━.*1/4 trials after [\d:]+, about 0:00:06 left")
        print("mine")
    assert capsys.readouterr().out == "mine\n"


@pytest.mark.parametrize("missing", [False, True])
def test_a_closed_or_missing_stderr_does_no_harm(stderr, monkeypatch, missing):
    log = stderr()
    log.close()
    monkeypatch.setattr(sys, "stderr", None if missing else log)
    monkeypatch.setattr(threading, "excepthook", (raised := []).append)
    with Progress(1, 1.0, True):
        missing or log.until("trials")
    assert raised == []


@pytest.mark.slow
def test_a_notebook_without_widgets_gets_a_bar_that_leaves_nothing(tmp_path):
    code = """
import queue, sys
sys.modules["ipywidgets"] = None
from tempgen_jax.sweeps._engine.progress import Progress
publisher, sent = get_ipython().display_pub, queue.Queue()
publish = publisher.publish
publisher.publish = lambda data, **more: (publish(data, **more), sent.put(data))
with Progress(4, 4.0, None) as shown:
    shown.advance(1, 1.0, 2.0)
    wanted = '<progress value="0.250"></progress> 1/4 trials'
    while wanted not in sent.get(timeout=60).get("text/html", ""):
        pass
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook_tools.execute(notebook, str(tmp_path))
    assert [output.get("data") for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
