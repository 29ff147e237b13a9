"""Copies a user's SUMO scenario into a folder, in a form that writes nothing and calls nobody.

SUMO opens whatever a config or an additional file names as an output, and takes `host:port` there
for a socket. So it is only ever given these copies. They keep their line numbers, so that SUMO's
own errors still point at the right place.
"""

import functools
import os
import re
import shlex
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator import UserError
from orchestrator_traffic.lights.network.contents import Contents
from orchestrator_traffic.lights.network.xml_files import Attributes, rewritten
from orchestrator_traffic.sumo.markup import document, element

MAX_FILES = 200
CONFIG_NAME = "scenario.sumocfg"
NOWHERE = "NUL"
"""SUMO's name for the null device, on every system."""

_READS = {
    "include": "href",
    "calibrator": "file",
    "rerouter": "file",
    "variableSpeedSign": "file",
    "edgeData": "edgesFile",
    "laneData": "edgesFile",
}
_WRITES = ("file", "output", "dest")
_WRITING_PARAMETER = re.compile(r"(^|[.-])(file|output)$")
_CLEARS_JAMS = {"vType": ("timeToTeleport", "timeToTeleportBidi"), "calibrator": ("jamThreshold",)}
"""Attributes that would rid a controller of the vehicles that it holds up."""


def named_path(name: str, folder: Path) -> Path:
    """The file that SUMO would find under this name in a file in `folder`."""
    path = folder / os.path.expanduser(os.path.expandvars(name.strip()))  # noqa: PTH111
    spellings = (str(path), str(path).replace("%20", " "), str(path).replace("\\", "/"))
    path = Path(next(filter(os.path.exists, spellings), path))
    # A run may have come from anyone, and our own copies never name a file outside it.
    for run in filter(_is_a_run, (folder.resolve(), *folder.resolve().parents)):
        if not path.resolve().is_relative_to(run):
            raise UserError(
                f"A file in the run {run} names '{name}', which is outside the run. If you trust "
                "it, move the scenario out of the run's folder and give it as env.config=FILE."
            )
    return path


def _is_a_run(folder: Path) -> bool:
    marks = (folder / "result.json", folder / "checkpoints")
    return os.path.exists(folder / "config.yaml") and any(map(os.path.exists, marks))  # noqa: PTH110


@dataclass
class Bundle:
    """A folder of copies, which name each other by relative paths."""

    folder: Path
    unscheduled: Collection[str] = ()
    """The lights that no `<WAUT>` may switch to another program."""
    sources: dict[str, Path] = field(default_factory=dict)
    """The user's file behind each copy's name."""
    copies: dict[str, list[Path]] = field(default_factory=dict)
    """The paths of the copies, for each of SUMO's input options."""
    silenced: list[str] = field(default_factory=list)
    """The outputs that the user's files asked for."""
    ignored: list[str] = field(default_factory=list)
    """The attributes that the copies leave out."""
    contents: Contents = field(default_factory=Contents)
    _waiting: deque[tuple[str, list[Path]]] = field(default_factory=deque)
    """Each copy that is still to be made, with the chain of files that leads to its source."""

    def write(self, files: Mapping[str, Sequence[Path]], options: Mapping[str, str]) -> Path:
        """Copy the files of each input option, and write the config that names the copies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for option, paths in files.items():
            self.copies[option] = [self.folder / self._name(path, []) for path in paths]
        named = {
            key: ",".join(x.name for x in paths) for key, paths in self.copies.items() if paths
        }
        while self._waiting:
            name, chain = self._waiting.popleft()
            edit = functools.partial(self._edit, chain, chain[0] in files.get("route-files", ()))
            (self.folder / name).write_bytes(rewritten(chain[-1], edit))
        settings = (element(key, {"value": text}) for key, text in (named | dict(options)).items())
        config = self.folder / CONFIG_NAME
        config.write_text(document("configuration", settings), "utf-8")
        return config

    def in_users_terms(self, message: str) -> str:
        """SUMO's message, with each copy's path replaced by that of the user's file."""
        for name in sorted(self.sources, key=len, reverse=True):
            message = message.replace(str(self.folder / name), str(self.sources[name]))
        return message

    def _name(self, path: Path, chain: list[Path]) -> str:
        """The name that the copy of this file will have."""
        if os.path.realpath(path) in map(os.path.realpath, chain):
            raise UserError(f"{path} includes itself. Remove the <include> that leads back to it.")
        if len(self.sources) >= MAX_FILES:
            raise UserError(f"The scenario names over {MAX_FILES} files. Join some of them.")
        name = re.sub(r"[^\w.-]|^\.", "_", path.name.removesuffix(".gz")[-100:], flags=re.ASCII)
        while name.lower() in (CONFIG_NAME, *map(str.lower, self.sources)):
            name = f"_{name}"
        self.sources[name] = path
        self._waiting.append((name, [*chain, path]))
        return name

    def _edit(
        self,
        chain: list[Path],
        is_routes: bool,
        tag: str,
        attributes: Attributes,
        ancestors: Sequence[str],
    ) -> bool:
        if tag == "osm" and not ancestors:
            raise UserError(
                f"{chain[-1]} is an OpenStreetMap file. Make a SUMO network of it with: netconvert "
                f"--osm-files {shlex.quote(str(chain[-1]))} --tls.guess-signals -o city.net.xml"
            )
        self.contents.note(tag, attributes, ancestors)
        if is_routes:
            self.contents.note_order(tag, attributes, ancestors, chain)
        reads = _READS.get(tag)
        if reads in attributes:
            attributes[reads] = self._name(named_path(attributes[reads], chain[-1].parent), chain)
        is_writing = tag == "param" and _WRITING_PARAMETER.search(attributes.get("key", "").strip())
        for key in ("value",) if is_writing else _WRITES:
            if key != reads and attributes.get(key, NOWHERE) != NOWHERE:
                self.silenced.append(attributes[key])
                attributes[key] = NOWHERE
        for key in _CLEARS_JAMS.get(tag, ()):
            if attributes.pop(key, None):
                self.ignored.append(f"{key} of a {tag}")
        return not (tag == "wautJunction" and attributes.get("junctionID") in self.unscheduled)
