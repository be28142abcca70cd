"""When Ctrl-C and SIGTERM may act."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def ctrl_c_ignored() -> Iterator[None]:
    """A process that is started in here ignores Ctrl-C from its first moment."""
    in_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGINT, signal.SIG_IGN) if in_main else None
    _ignore_on_windows(True)
    try:
        yield
    finally:
        _ignore_on_windows(False)
        if before is not None:
            signal.signal(signal.SIGINT, before)


def _ignore_on_windows(is_ignored: bool) -> None:
    """There a child inherits the console's setting, and not the signal's handler."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, is_ignored)


@contextmanager
def interrupt_deferred() -> Iterator[threading.Event]:
    """Let a step end cleanly before Ctrl-C or SIGTERM acts. A second one acts at once."""
    interrupted = threading.Event()

    def note(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    in_main = threading.current_thread() is threading.main_thread()
    kinds = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {kind: signal.signal(kind, note) for kind in kinds}
    try:
        yield interrupted
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
