"""Reads a circuit's YAML file and the SPICE files that it names into a `Circuit`."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from orchestrator import UserError
from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.circuit.amplifier import DEFAULTS, OUTPUT, SLEW, Amplifier
from orchestrator_circuits.circuit.circuit import LIBRARY, Circuit
from orchestrator_circuits.circuit.corners import Deck, make_corner, read_conditions, sections_of
from orchestrator_circuits.circuit.decks import Decks
from orchestrator_circuits.circuit.description import Description
from orchestrator_circuits.circuit.mosfets import judged
from orchestrator_circuits.circuit.shorthand import MAX_WATCHED, describe
from orchestrator_circuits.circuit.yaml_files import check_keys, explained, read_yaml
from orchestrator_circuits.spice.connections import check_connections
from orchestrator_circuits.spice.mismatch import MISMATCH_SWITCHES, PROCESS_SWITCHES
from orchestrator_circuits.spice.startup import SKY130_SETTINGS, find_startup, read_startup
from orchestrator_circuits.spice.statements import confined, included, run_inputs

MAX_TESTBENCHES = 20
_KEYS = (*Description.model_fields, "process", "corners", "amplifier", "testbenches", "mismatch")
Variation = Literal["none", "mismatch", "mismatch and process"]
_ON = dict.fromkeys(MISMATCH_SWITCHES, 1.0)
_SWITCHES: dict[str, dict[str, float]] = {
    "none": {},
    "as written": _ON,
    "mismatch": _ON | dict.fromkeys(PROCESS_SWITCHES, 0),
    "mismatch and process": _ON | dict.fromkeys(PROCESS_SWITCHES, 1),
}
_log = logging.getLogger(__name__)


def load_circuit(
    path: Path,
    models: Path | None = None,
    *,
    process: str | None = None,
    corners: Path | None = None,
    parasitics: Path | None = None,
    devices: Mapping[str, str] | None = None,
    variation: Variation | None = None,
) -> Circuit:
    """The circuit in a YAML file. The other arguments take the place of what that says.

    `devices` gives the card's name for a model that the netlist calls otherwise.
    """
    with explained(path):
        content = check_keys(read_yaml(path), _KEYS)
        testbenches = _testbenches(content.pop("testbenches", []))
        if "netlist" not in content and testbenches:
            content["netlist"] = testbenches.pop(0)
        for key in ("models", "netlist"):
            if not isinstance(content.get(key, None if key == "netlist" else ""), str):
                raise ValueError(f"it needs '{key}:' with one name after it")
        if (mismatch := str(content.pop("mismatch", "false")).lower()) not in ("true", "false"):
            raise ValueError("mismatch must be true or false")
    with explained(path, "process"):
        usual = sections_of(process or content.get("process"))
        content.pop("process", None)
    with explained(path, "amplifier"):
        given = content.pop("amplifier", None)
        amplifier = given and Amplifier(**check_keys(given, tuple(Amplifier.model_fields)))
    groups = content.pop("corners", {})
    if corners is not None:
        with explained(corners):
            groups = check_keys(read_yaml(corners), ("corners",)).get("corners", [])
    conditions = read_conditions(corners or path, groups)

    def file(name: str) -> Path:
        return confined(path, included(path, name))

    netlist = file(content["netlist"])
    startup = [] if path.parent == LIBRARY else read_startup(find_startup(netlist))
    sized = content.get("parameters")
    decks = Decks(
        netlist=netlist,
        card=models or (file(content["models"]) if "models" in content else None),
        testbenches=[each for name in testbenches if (each := file(name)) != netlist],
        parasitics=parasitics,
        amplifier=amplifier or None,
        devices=devices or {},
        options=[each for each in startup if each.keyword != "set"],
        needed=[
            *(sized if isinstance(sized, dict) else ()),
            *(name for each in conditions for name in each.parameters),
        ],
        corner_sections=[name for each in conditions for name in each.sections],
        switches=_SWITCHES[variation or ("as written" if mismatch == "true" else "none")],
    )
    processes = [each.sections or usual for each in conditions]
    if amplifier:
        with explained(path, "amplifier"):
            whole = decks.whole(processes[0])[0]
            watch = list(dict.fromkeys([OUTPUT, *amplifier.check(whole.outline)]))
            if fixed := content.keys() & {"output", "supply"}:
                raise ValueError(f"its pins name the {min(fixed)}. Remove '{min(fixed)}:'")
        content = DEFAULTS | {"watch": watch[:MAX_WATCHED]} | content
    read = {each: decks.read(each, str(path)) for each in dict.fromkeys(processes)}
    description = describe(path, content, read[processes[0]], bool(amplifier))
    settings = [each.text for each in startup if each.keyword == "set"]
    if decks.is_sky130 and not any("ngbehavior" in each for each in settings):
        settings += SKY130_SETTINGS
    circuit = Circuit(
        description,
        tuple(
            make_corner(each, _measured_decks(read[sections], description), description)
            for each, sections in zip(conditions, processes, strict=True)
        ),
        str(decks.card or netlist),
        decks.files,
        settings=tuple(dict.fromkeys(settings)),
        is_amplifier=bool(amplifier),
        is_random=bool(decks.switches),
        silenced=tuple(decks.silenced),
        checks_stability=path.parent != LIBRARY,
        startup=tuple(each.text for each in startup),
        unused=frozenset(decks.unused),
    )
    if not run_inputs(path):  # A stored run keeps its ranges, and its designs beyond a bin fail.
        circuit.check_sizes(circuit.grid.extremes())
    if circuit.outline.nodes and path.parent != LIBRARY:
        named = (re.findall(r"[^ ,()=]+", each.text) for each in circuit.corners[0].commands)
        check_connections(circuit.outline, {*description.nodes, *chain(*named)})
    for spec in description.specs.values():
        if spec.measure == "saturation":
            judged(circuit, spec)
    return circuit


def warn_if_silenced(circuit: Circuit) -> None:
    if circuit.silenced:
        warn_once(
            _log,
            f"Mismatch was on ({', '.join(circuit.silenced)}), and is turned off so that each "
            "design has one result. For random draws, use `simulate monte_carlo=1000` or "
            "`size yield=99%`.",
        )


def _testbenches(given: Any) -> list[str]:
    names = given if isinstance(given, list) else [given]
    if not all(isinstance(name, str) for name in names) or len(names) > MAX_TESTBENCHES:
        raise ValueError(f"write testbenches as [FILE, ...], with at most {MAX_TESTBENCHES} files")
    return list(dict.fromkeys(names))


def _measured_decks(decks: Sequence[Deck], description: Description) -> list[Deck]:
    """The netlist's deck, and the testbenches that a spec is measured on."""
    main, *others = decks
    homes = {spec.testbench for spec in description.specs.values()}
    names = [deck.name for deck in others if deck.name in homes]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        also = ", which is also the name of a built-in one" if twice == SLEW else ""
        raise UserError(f"Two testbenches are called '{twice}'{also}. Rename a file.")
    return [main, *(deck for deck in others if deck.name in homes)]
