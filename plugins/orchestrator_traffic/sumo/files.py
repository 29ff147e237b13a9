"""Files for SUMO in the cache, and the networks that netconvert builds."""

import hashlib
import importlib.metadata
import importlib.util
import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from orchestrator import RunError, UserError
from orchestrator.toolkit.support import require, write_atomically
from orchestrator_traffic.simulation.cache import cache_folder
from orchestrator_traffic.sumo.markup import document, element

Rows = Iterable[Mapping[str, object]]
_BUILD_SECONDS = 300


def cached_file(text: str, suffix: str) -> Path:
    """A file in the cache that holds this text."""
    path = _cache_path(text, suffix)
    if not path.exists():
        write_atomically(path, text)
    return path


def sumo_home() -> Path:
    """The folder of the `eclipse-sumo` package, whatever other SUMO the machine has."""
    require("sumo", "sumo", "SUMO")
    spec = importlib.util.find_spec("sumo")
    assert spec and spec.origin
    return Path(spec.origin).parent


def refusal(subject: str, said: str) -> UserError:
    """The error that quotes SUMO."""
    lines = [line.strip()[:300] for line in said.splitlines() if line.strip()]
    telling = [line for line in dict.fromkeys(lines) if not line.startswith("Warning")]
    quoted = "".join(f"\n  {line}" for line in (telling or lines or ["(nothing)"])[:12])
    return UserError(f"SUMO cannot {subject}. It says:{quoted}")


def netconvert(
    nodes: Rows, edges: Rows, connections: Rows = (), options: Sequence[str] = ()
) -> Path:
    """The cached network. A row holds one element's attributes, and coordinates stay as given."""
    inputs = {
        "node": document("nodes", (element("node", row) for row in nodes)),
        "edge": document("edges", (element("edge", row) for row in edges)),
        "connection": document("connections", (element("connection", row) for row in connections)),
    }
    home = sumo_home()
    path = _cache_path(
        repr((inputs, options, importlib.metadata.version("eclipse-sumo"))), ".net.xml"
    )
    if path.exists():
        return path
    command = [str(home / "bin" / "netconvert"), "--output-file=net.xml", "--xml-validation=never"]
    command += ["--offset.disable-normalization", "--no-turnarounds", "--precision=4", *options]
    with tempfile.TemporaryDirectory(prefix="netconvert-") as folder:
        for kind, text in inputs.items():
            Path(folder, f"{kind}.xml").write_text(text, "utf-8")
            command.append(f"--{kind}-files={kind}.xml")
        try:
            built = subprocess.run(
                command,
                cwd=folder,
                env=os.environ | {"SUMO_HOME": str(home)},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_BUILD_SECONDS,
            )
        except subprocess.TimeoutExpired as error:
            raise RunError(f"netconvert did not finish in {_BUILD_SECONDS} s.") from error
        if built.returncode:
            raise refusal("build this network", built.stderr)
        write_atomically(path, Path(folder, "net.xml").read_bytes())
    return path


def _cache_path(recipe: str, suffix: str) -> Path:
    return cache_folder() / (hashlib.sha256(recipe.encode()).hexdigest()[:20] + suffix)
