"""Ctrl-C and SIGTERM as a request to stop at the next safe point."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Gives a function that says whether a stop was asked for. A second Ctrl-C stops at once."""
    asked_at: list[float] = []

    def note(number: int, _: object) -> None:
        # `make` and shells pass a Ctrl-C on, so one key press can arrive twice.
        if number == signal.SIGINT and asked_at and time.monotonic() - asked_at[0] > 1:
            raise KeyboardInterrupt
        asked_at.append(time.monotonic())

    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in SIGNALS if is_main}
    try:
        yield lambda: bool(asked_at)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
