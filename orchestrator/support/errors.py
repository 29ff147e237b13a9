"""Errors and warnings for the user, and the wording that they share."""

import difflib
import functools
import logging
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The command prints the message, with no traceback, and exits with 2.

    The message gives the value, the rule that it breaks and the fix.
    """


def closest(value: str, known: Iterable[str]) -> str | None:
    folded = {name.lower(): name for name in known}
    close = difflib.get_close_matches(value.lower(), folded, n=1, cutoff=0.55)
    return folded[close[0]] if close else None


def unknown(kind: str, value: str, known: Iterable[str], guess: bool = True) -> UserError:
    """The error for a name that does not exist, with the closest one that does."""
    names = sorted(known)
    match = closest(value, names) if guess else None
    message = f"Unknown {kind} '{value}'."
    if match:
        message += f" Did you mean '{match}'?"
    if names and (len(names) <= 12 or not match):
        message += f" Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
    return UserError(message)


class RunError(Exception):
    """A failure whose cause is known. The command prints the message and exits with 1."""


class Crash(RunError):
    """The env or the machine failed, and not the learning, so another try may succeed."""


@functools.cache
def warn_once(log: logging.Logger, message: str) -> None:
    """Log the warning, unless this process already has."""
    log.warning("%s", message)
