"""Reads a user's `.sumocfg`, and keeps only the options that shape the traffic."""

import functools
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from orchestrator import RunError, UserError
from orchestrator_traffic.lights.network.inputs import NOWHERE, named_path
from orchestrator_traffic.lights.network.xml_files import read_tree
from orchestrator_traffic.sumo.files import sumo_home

_FILES = ("net-file", "route-files", "additional-files", "weight-files", "load-state")
_TOPICS = {"input", "time", "processing", "routing", "persons", "emissions"} | {
    f"{device}_device" for device in ("driver_state", "bluelight", "glosa", "friction")
}
_REACHES_OUT = re.compile("remote|output|file|path|jupedsim")
_SPOILS_SCORES = re.compile(
    r"max-depart-delay|teleport|remove-vehicles|collision\.(action|stoptime)|ignore-accidents"
    r"|volumetric-fuel|tls\.all-off"
)
"""Options that we drop, because they would remove vehicles that a controller holds up, hide
collisions or the time that they cost, turn grams into litres, or switch the lights off."""


@dataclass
class Scenario:
    files: dict[str, list[Path]] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)


def read_config(path: Path) -> Scenario:
    root = read_tree(path)
    if root.tag in ("net", "routes", "additional", "osm"):
        raise UserError(
            f"env.config={path} holds <{root.tag}>, so it is not a .sumocfg. Give such files as "
            "env.network=FILE env.routes=FILE env.additional=FILE."
        )
    scenario, known = Scenario(), _options()
    for element in root.iter():
        value = element.get("value", element.get("v", element.text or "")).strip()
        if not value:
            continue
        if element.tag not in known:
            scenario.options[element.tag] = NOWHERE  # for SUMO to refuse in its own words
            continue
        name, is_kept = known[element.tag]
        if name in scenario.files or name in scenario.options:
            raise UserError(f"{path} sets {name} twice. Keep one, with commas between files.")
        if name in _FILES:
            names = filter(str.strip, value.split(","))
            scenario.files[name] = [named_path(name, path.parent) for name in names]
        elif is_kept and (name, value) != ("pedestrian.model", "remote"):
            scenario.options[name] = value
        else:
            scenario.ignored.append(name)
    return scenario


@functools.cache
def _options() -> dict[str, tuple[str, bool]]:
    """For each of SUMO's spellings of an option, its name and whether it is kept."""
    with tempfile.TemporaryDirectory(prefix="sumo-") as folder:
        template = Path(folder, "template.xml")
        command = [str(sumo_home() / "bin" / "sumo"), f"--save-template={template}"]
        try:
            subprocess.run(command, check=True, capture_output=True, timeout=60)
        except (OSError, subprocess.SubprocessError) as error:
            raise RunError(f"SUMO did not start: {error} Reinstall eclipse-sumo.") from error
        topics = ElementTree.parse(template).getroot()
    known = {}
    for topic in topics:
        for option in topic:
            is_kept = topic.tag in _TOPICS and option.get("type") != "FILE"
            is_kept &= not _REACHES_OUT.search(option.tag) and not _SPOILS_SCORES.search(option.tag)
            for spelling in (option.tag, *option.get("synonymes", "").split()):
                known[spelling] = option.tag, is_kept
    return known
