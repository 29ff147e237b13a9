"""The core's and the plugins' messages go to the screen, and during a run to its `log.txt`."""

import contextlib
import logging
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from orchestrator.support.confidential import concealed
from orchestrator.support.installed import CORE, packages


class _Screen(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "on_screen", True):
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            # Look up sys.stderr each time, since a progress bar replaces it while it is shown.
            with contextlib.suppress(OSError):
                print(prefix + concealed(record.getMessage()), file=sys.stderr, flush=True)


class _File(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        return concealed(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """Stay silent: a full disk is reported once, when a checkpoint cannot be written."""


def _loggers() -> list[logging.Logger]:
    return [logging.getLogger(name) for name in {CORE, *packages()}]


def show_logger(logger: logging.Logger) -> None:
    logger.handlers, logger.propagate = [_Screen()], False
    logger.setLevel(logging.INFO)


def show_our_loggers() -> None:
    for logger in _loggers():
        show_logger(logger)


def log_to_screen() -> None:
    """Log to the screen, and hide secrets in tracebacks too. Only for a process that we own."""
    show_our_loggers()
    sys.excepthook = lambda _, error, __: sys.stderr.write(
        concealed("".join(traceback.format_exception(error)))
    )


@contextlib.contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    handler = _File(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for logger in _loggers():
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in _loggers():
            logger.removeHandler(handler)
        with contextlib.suppress(OSError):
            handler.close()
