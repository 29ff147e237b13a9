"""Which plugins and optional dependencies are installed. Nothing here imports them."""

import contextlib
import functools
import importlib.util
import json
import shlex
from importlib import metadata
from importlib.metadata import EntryPoint, entry_points
from urllib.parse import quote

from orchestrator.support.errors import UserError

CORE = "orchestrator"
"""The core's package, and the group of the plugins' entry points."""
DISTRIBUTION = "rl-orchestrator"


@functools.cache
def entries() -> list[EntryPoint]:
    return sorted(entry_points(group=CORE), key=lambda entry: entry.name)


def packages() -> list[str]:
    """The top-level package of each plugin."""
    return [entry.module.partition(".")[0] for entry in entries()]


@functools.cache
def own_packages() -> set[str]:
    """The core and the built-in plugins."""
    ours = [entry for entry in entries() if entry.dist and entry.dist.name == DISTRIBUTION]
    return {CORE, *(entry.module.partition(".")[0] for entry in ours)}


def require(module: str, extra: str, purpose: str) -> None:
    """Refuse with the install line if an optional dependency is missing."""
    if importlib.util.find_spec(module) is None:
        raise UserError(f"{purpose} needs the '{extra}' extra. {install_line(extra)}")


def install_line(extra: str) -> str:
    """The pip command that adds an extra, from the source that this copy was installed from."""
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
