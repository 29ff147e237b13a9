"""Ctrl-C, SIGTERM and SIGHUP as a request to stop at the next safe point."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

from orchestrator.support.terminal import may_close

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopRequest:
    """Call it to learn whether a stop was asked for. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self._asked_at: float | None = None
        self._is_urgent = False

    def __call__(self) -> bool:
        return self._asked_at is not None

    @contextlib.contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that has nothing to save: a request ends it with `KeyboardInterrupt`."""
        self._is_urgent = True
        try:
            if self():
                raise KeyboardInterrupt
            yield
        except Exception as error:
            if self():  # compiled code may have passed the interrupt on as an error of its own
                raise KeyboardInterrupt from error
            raise
        finally:
            self._is_urgent = False

    def note(self, number: int, _: object) -> None:
        if self._asked_at is None:
            self._asked_at = time.monotonic()
            if self._is_urgent:
                raise KeyboardInterrupt
        # `make` and shells pass a Ctrl-C on, so one key press can arrive twice.
        elif number == signal.SIGINT and time.monotonic() - self._asked_at > 1:
            raise KeyboardInterrupt


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()
    heard = list(SIGNALS) if threading.current_thread() is threading.main_thread() else []
    if heard and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under `nohup`
        heard.remove(signal.SIGHUP)
    before = {number: signal.signal(number, request.note) for number in heard}
    try:
        with may_close():
            yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def leave_stopping_to_parent() -> None:
    """Ignore requests to stop, in a helper process.

    A scheduler signals every process, but a run needs its helpers until it has saved.
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
