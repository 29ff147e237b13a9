"""A circuit to size: its grid of sizes, its specs, and a netlist and model card per corner."""

import hashlib
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator_circuits.amplifier import DEFAULTS, OUTPUT, SLEW, Amplifier
from orchestrator_circuits.corners import Corner, Deck, make_corner, read_conditions, sections_of
from orchestrator_circuits.decks import Decks
from orchestrator_circuits.description import Description, Hints, Parameter, Slack, Span, Spec
from orchestrator_circuits.measures import CROSSING, STEPPED, UNITS
from orchestrator_circuits.shorthand import MAX_WATCHED, describe
from orchestrator_circuits.spice.bins import Geometry
from orchestrator_circuits.spice.bounds import check_bins
from orchestrator_circuits.spice.connections import check_connections
from orchestrator_circuits.spice.startup import SKY130_SETTINGS, find_startup, read_startup
from orchestrator_circuits.spice.statements import Statement, confined, included, run_inputs
from orchestrator_circuits.yaml_files import check_keys, explained, read_yaml

__all__ = [
    "LIBRARY", "UNITS", "Circuit", "Designs", "Floats", "Grid", "Hints", "Slack", "Span", "Spec",
    "load_circuit",
]  # fmt: skip

LIBRARY = Path(__file__).parent / "library"
MAX_TESTBENCHES = 20
_KEYS = (*Description.model_fields, "process", "corners", "amplifier", "testbenches", "mismatch")
_SAMPLES = 500
_log = logging.getLogger(__name__)

Floats = NDArray[np.float64]
Designs = NDArray[np.int64]
"""A row per design, with each parameter's index on its grid."""


class Grid:
    """Converts between grid indices, values in SI units and their logarithms."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.names = tuple(parameters)
        rows = [(each.low, each.high, each.step, each.start) for each in parameters.values()]
        self.low, high, self.step, start = np.array(rows).T
        self.last: Designs = np.floor((high - self.low) / self.step + 1e-9).astype(np.int64)
        self.log_low: Floats = np.log(self.low)
        self.log_high = self.logs(self.last)
        self.start = self.nearest(np.log(start))

    def values(self, designs: Designs) -> Floats:
        values: Floats = self.low + designs * self.step
        return values

    def logs(self, designs: Designs) -> Floats:
        return np.log(self.values(designs))

    def nearest(self, logs: Floats) -> Designs:
        indices = np.rint((np.exp(logs) - self.low) / self.step)
        designs: Designs = np.clip(indices, 0, self.last).astype(np.int64)
        return designs

    def random(self, rng: np.random.Generator, count: int) -> Designs:
        return rng.integers(0, self.last + 1, (count, len(self.names)))

    def extremes(self) -> Floats:
        """The values of designs at the ends of the grid and within it."""
        rng = np.random.default_rng(0)
        ends = rng.integers(0, 2, (_SAMPLES, len(self.names))) * self.last
        return self.values(np.concatenate([ends, self.random(rng, _SAMPLES)]))


@dataclass(frozen=True, eq=False)
class Circuit:
    """Everything that a simulator needs, with no file left to read."""

    description: Description
    corners: tuple[Corner, ...]
    """One, if none are given."""
    card_name: str
    files: Mapping[Path, Path] = field(default_factory=dict)
    """The SPICE files that were read: each one's real path, and the path that led to it."""
    # A stored env may hold a circuit from before these fields, which then takes their defaults.
    settings: tuple[str, ...] = ()
    """The `set` commands that ngspice runs before it loads a deck."""
    is_amplifier: bool = False
    """Whether the netlist is the bench that `amplifier:` builds."""
    is_random: bool = False
    """Whether mismatch is on, so that each simulation is another draw."""
    checks_stability: bool = False
    """Whether an unstable design has no phase margin, and no notch is stepped over. The library's
    circuits save that time in training."""
    steps_follower: bool = False
    """Whether on ngspice an amplifier must also settle after a step, to count as stable."""
    startup: tuple[str, ...] = ()
    """What was taken from the user's `.spiceinit`."""
    unused: frozenset[str] = frozenset()
    """The subcircuits that the files define and no deck uses."""

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.description.parameters)

    @property
    def specs(self) -> tuple[str, ...]:
        return tuple(self.description.specs)

    @property
    def statements(self) -> tuple[Statement, ...]:
        """The card and the netlist of the first corner."""
        return self.corners[0].card + self.corners[0].netlist

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.statements, self.settings)

    @cached_property
    def signs(self) -> Floats:
        """1 for a spec where more is better, -1 where less is."""
        goals = [spec.goal for spec in self.description.specs.values()]
        return np.array([1.0 if goal == "at_least" else -1.0 for goal in goals])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a result; not with paths or comments."""
        cosmetic = {"netlist", "models", "watch", "hints"}
        texts = [self.description.model_dump_json(exclude=cosmetic)]
        for corner in self.corners:
            texts += [repr(corner.temperature), *(s.text for s in corner.netlist + corner.card)]
            for deck in (corner, *corner.testbenches) if self.ngspice_only else ():
                texts += [each.text for each in deck.netlist + deck.card + deck.commands]
        texts += [*self.settings, *["stable"] * self.is_judged]
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()

    @cached_property
    def ngspice_only(self) -> tuple[str, ...]:
        """The specs that a testbench measures."""
        return tuple(name for name, spec in self.description.specs.items() if spec.is_scripted)

    @property
    def is_judged(self) -> bool:
        """Whether a simulation tells if the loop is stable."""
        wanted = self.description.measures
        return "gain_margin" in wanted or (self.checks_stability and "phase_margin" in wanted)

    @property
    def needs_poles(self) -> bool:
        crosses = bool(self.description.measures & (CROSSING | STEPPED))
        return self.is_judged or (self.checks_stability and crosses)

    def for_scoring(self) -> "Circuit":
        return replace(self, checks_stability=True)

    def for_sign_off(self) -> "Circuit":
        """With every check of stability, however slow."""
        return replace(self, checks_stability=True, steps_follower=self.is_amplifier)

    def without(self, names: Collection[str]) -> "Circuit":
        """The circuit with fewer specs."""
        if not names:
            return self

        def kept(items: Mapping[str, Any]) -> dict[str, Any]:
            return {name: item for name, item in items.items() if name not in names}

        sets = {name: kept(rules) for name, rules in self.description.sets.items()}
        changes = {"specs": kept(self.description.specs), "sets": sets}
        return replace(self, description=self.description.model_copy(update=changes))

    def check_sizes(self, values: Floats) -> None:
        """Raises `UserError` if one of these designs has a transistor that no bin is for."""
        sized = dict(zip(self.grid.names, values.T, strict=True))
        check_bins(self.statements, self.geometry, sized)

    def at(self, corner: int) -> "Circuit":
        """The circuit at one of its corners."""
        return replace(self, corners=(self.corners[corner],))

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Circuit) and other.fingerprint == self.fingerprint


def load_circuit(
    path: Path,
    models: Path | None = None,
    *,
    process: str | None = None,
    corners: Path | None = None,
    parasitics: Path | None = None,
    devices: Mapping[str, str] | None = None,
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
        devices=devices or {},
        options=[each for each in startup if each.keyword != "set"],
        needed=[
            *(sized if isinstance(sized, dict) else ()),
            *(name for each in conditions for name in each.parameters),
        ],
        rivals=[name for each in conditions for name in each.sections],
        mismatch=mismatch == "true",
    )
    processes = [each.sections or usual for each in conditions]
    if amplifier:
        with explained(path, "amplifier"):
            whole = decks.whole(processes[0])[0]
            watch = list(dict.fromkeys([OUTPUT, *amplifier.check(whole.card + whole.netlist)]))
            if fixed := content.keys() & {"output", "supply"}:
                raise ValueError(f"its pins name the {min(fixed)}. Remove '{min(fixed)}:'")
        content = DEFAULTS | {"watch": watch[:MAX_WATCHED]} | content
    read = {each: decks.read(each, amplifier, str(path)) for each in dict.fromkeys(processes)}
    description = describe(path, content, read[processes[0]], bool(amplifier))
    settings = [each.text for each in startup if each.keyword == "set"]
    if decks.is_sky130 and not any("ngbehavior" in each for each in settings):
        settings += SKY130_SETTINGS
    circuit = Circuit(
        description,
        tuple(
            make_corner(each, _wanted(read[sections], description), description)
            for each, sections in zip(conditions, processes, strict=True)
        ),
        str(decks.card or netlist),
        decks.files,
        settings=tuple(dict.fromkeys(settings)),
        is_amplifier=bool(amplifier),
        is_random=decks.mismatch,
        checks_stability=path.parent != LIBRARY,
        startup=tuple(each.text for each in startup),
        unused=frozenset(decks.unused),
    )
    if not run_inputs(path):  # A stored run keeps its ranges, and its designs beyond a bin fail.
        circuit.check_sizes(circuit.grid.extremes())
    if (corner := circuit.corners[0]).outline.nodes and path.parent != LIBRARY:
        named = (re.findall(r"[^ ,()=]+", each.text) for each in corner.commands)
        check_connections(circuit.statements, {*description.nodes, *chain(*named)})
    if decks.silenced:
        _say_mismatch_is_off(", ".join(decks.silenced))
    return circuit


def _testbenches(given: Any) -> list[str]:
    names = given if isinstance(given, list) else [given]
    if not all(isinstance(name, str) for name in names) or len(names) > MAX_TESTBENCHES:
        raise ValueError(f"write testbenches as [FILE, ...], with at most {MAX_TESTBENCHES} files")
    return list(dict.fromkeys(names))


def _wanted(decks: Sequence[Deck], description: Description) -> list[Deck]:
    """The first, and the testbenches that a spec is measured on."""
    main, *others = decks
    homes = {spec.testbench for spec in description.specs.values()}
    names = [deck.name for deck in others if deck.name in homes]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        also = ", which is also the name of a built-in one" if twice == SLEW else ""
        raise UserError(f"Two testbenches are called '{twice}'{also}. Rename a file.")
    return [main, *(deck for deck in others if deck.name in homes)]


@cache  # A command loads its circuit several times.
def _say_mismatch_is_off(sources: str) -> None:
    _log.warning(
        "Mismatch was on (%s), and is turned off so that each design has one result. "
        "For random draws on ngspice, add 'mismatch: true' to the circuit's file.",
        sources,
    )
