"""Ctrl-C and SIGTERM end a sweep with a word on what is kept and how to go on."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Generator


@contextlib.contextmanager
def stoppable(advice: Callable[[], str]) -> Generator[None]:
    """Add `advice` to a KeyboardInterrupt, and print it on SIGTERM, as a pre-emption sends."""

    def terminate(number: int, _: object) -> None:
        print(f"\nStopped. {advice()}", file=sys.stderr)
        raise SystemExit(128 + number)

    # Only the main thread may set a handler, and a program's own is left alone.
    ours = threading.current_thread() is threading.main_thread()
    ours = ours and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(advice())
        raise
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
