"""Parse the command line, and turn every mistake into one message and an exit status."""

import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from tempgen_jax import __version__, _checks
from tempgen_jax.cli._commands.bench import bench
from tempgen_jax.cli._commands.certify import certify, plan
from tempgen_jax.cli._commands.compare import compare
from tempgen_jax.cli._commands.inspect import inspect
from tempgen_jax.cli._commands.monitor import monitor
from tempgen_jax.cli._commands.predict import predict
from tempgen_jax.cli._commands.rank import rank
from tempgen_jax.cli._commands.studies import report, run, studies
from tempgen_jax.errors import DataError, TempgenError, TempgenWarning

_MISTAKE, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv` (default: this process's) and return its exit status."""
    tokens = list(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            _print_warnings_plainly()
            status = _app()(tokens, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(f"{str(error).strip()} See `tempgen --help`.")
    except DataError as error:
        keyword = re.search(r"\b[a-z_]+=[^ =]", str(error))
        keyword = keyword and "(--" not in str(error)  # it names its own flag
        return _fail(
            f"{error} Here, give a keyword as --read KEY=VALUE." if keyword else str(error)
        )
    except TempgenError as error:
        return _fail(str(error))
    except KeyboardInterrupt as interrupt:
        advice = " Run the same command to go on." if tokens[:1] in (["run"], ["compare"]) else ""
        advice = "".join(f" {note}" for note in getattr(interrupt, "__notes__", ())) or advice
        print(f"\nStopped.{advice}", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # As in `tempgen ... | head`. Python flushes again at exit, which must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (MemoryError, RuntimeError) as error:  # XLA's errors are RuntimeErrors
        if not _checks.is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        return _fail(
            f"Out of memory{f' ({cause})' * bool(cause)}. Use less data, a smaller model or batch, "
            "or a machine with more memory."
        )
    return status or 0


def _app() -> App:
    app = App(
        name="tempgen",
        help="Effective sample sizes and fair comparisons for networks trained on time series.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    tools = (inspect, compare, rank, monitor, certify, plan, report, bench)
    for command in (run, studies, predict, *tools):
        app.command(command)
    return app


def _fail(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return _MISTAKE


def _print_warnings_plainly() -> None:
    show_others = warnings.showwarning
    seen = set()

    def show(message: Warning | str, category: type[Warning], *args: Any, **kwargs: Any) -> None:
        if not issubclass(category, TempgenWarning):
            show_others(message, category, *args, **kwargs)
        elif (line := " ".join(str(message).split())) not in seen:
            seen.add(line)
            print(f"warning: {line}", file=sys.stderr)

    warnings.simplefilter("always", TempgenWarning)
    warnings.showwarning = show
