"""The code and the packages that made a run."""

import contextlib
import platform
import subprocess
from importlib import metadata
from pathlib import Path

from orchestrator.support.installed import DISTRIBUTION, entries

_PACKAGES = (
    *(DISTRIBUTION, "gymnasium", "hydra-core", "mlflow", "numba", "numpy", "ray"),
    *("stable-baselines3", "torch"),
)


def provenance() -> dict[str, str]:
    facts = {"version.python": platform.python_version()}
    plugins = {entry.dist.name for entry in entries() if entry.dist}
    for package in sorted({*_PACKAGES, *plugins}):
        with contextlib.suppress(metadata.PackageNotFoundError):
            facts[f"version.{package}"] = metadata.version(package)
    for folder in (Path.cwd(), Path(__file__).parent):
        if commit := _git(folder, "rev-parse", "HEAD"):
            changed = _git(folder, "--no-optional-locks", "status", "--porcelain", "-uno")
            return facts | {"git.commit": commit, "git.dirty": str(bool(changed)).lower()}
    return facts


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, text=True, timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()
