"""The user's mistakes, and the wording they share."""

import difflib
import importlib.util
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. The command prints the message, with no traceback, and exits with 2.

    The message gives the value, the rule that it breaks and the fix.
    """


def unknown(kind: str, value: str, known: Iterable[str]) -> UserError:
    """The error for a name that does not exist, with the closest one that does."""
    names = sorted(known)
    folded = {name.lower(): name for name in names}
    close = difflib.get_close_matches(value.lower(), folded, n=1, cutoff=0.5)
    message = f"Unknown {kind} '{value}'."
    if close:
        message += f" Did you mean '{folded[close[0]]}'?"
    if names and (len(names) <= 12 or not close):
        message += f" Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
    return UserError(message)


def require(module: str, extra: str, purpose: str) -> None:
    """Refuse with the install line if an optional dependency is missing."""
    if importlib.util.find_spec(module) is None:
        raise UserError(
            f"{purpose} needs the '{extra}' extra. In the project's folder, run: "
            f"pip install '.[{extra}]'"
        )
