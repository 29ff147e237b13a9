"""The user's mistakes, and the wording they share."""

import contextlib
import difflib
import importlib.util
import json
import shlex
from collections.abc import Iterable
from importlib import metadata
from urllib.parse import quote

DISTRIBUTION = "rl-orchestrator"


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


def require(module: str, extra: str, purpose: str) -> None:
    """Refuse with the install line if an optional dependency is missing."""
    if importlib.util.find_spec(module) is None:
        raise UserError(f"{purpose} needs the '{extra}' extra. {install_line(extra)}")


def install_line(extra: str) -> str:
    """From where this copy came, as pip recorded it."""
    with contextlib.suppress(metadata.PackageNotFoundError, ValueError, KeyError):
        origin = json.loads(metadata.distribution(DISTRIBUTION).read_text("direct_url.json") or "")
        if not origin.get("dir_info", {}).get("editable"):
            vcs, url = origin.get("vcs_info"), origin["url"]
            # pip records a git URL with its spaces, and an older pip reads none without a host.
            url = quote(url, safe="%/:@+?=&#")
            if vcs:
                url = f"{vcs['vcs']}+{url.replace(':///', '://localhost/', 1)}@{vcs['commit_id']}"
            return f"Run: pip install {shlex.quote(f'{DISTRIBUTION}[{extra}] @ {url}')}"
    return f"In the project's folder, run: pip install '.[{extra}]'"


class RunError(Exception):
    """A failure whose cause is known. The command prints the message and exits with 1."""


class Crash(RunError):
    """The env or the machine failed, and not the learning, so another try may succeed."""
