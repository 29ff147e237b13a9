"""A circuit to size: its grid of sizes, its specs, and a netlist and model card per corner."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator.errors import unknown
from orchestrator_circuits.corners import Conditions, Corner, make_corner, read_conditions
from orchestrator_circuits.description import Description, Hints, Parameter, Slack, Span, Spec
from orchestrator_circuits.measures import UNITS
from orchestrator_circuits.shorthand import describe
from orchestrator_circuits.spice.deck import Reader, Statement, confined
from orchestrator_circuits.spice.outline import Outline
from orchestrator_circuits.spice.subcircuits import gather
from orchestrator_circuits.yaml_files import check_keys, explained, read_yaml

__all__ = [
    "LIBRARY", "UNITS", "Circuit", "Designs", "Floats", "Grid", "Hints", "Slack", "Span", "Spec",
    "beside", "load_circuit",
]  # fmt: skip

LIBRARY = Path(__file__).parent / "library"
GENERIC_CARD = LIBRARY / "generic.lib"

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


@dataclass(frozen=True, eq=False)
class Circuit:
    """Everything that a simulator needs, with no file left to read."""

    description: Description
    corners: tuple[Corner, ...]
    """One, if none are given."""
    card_name: str
    files: Mapping[Path, Path] = field(default_factory=dict)
    """The SPICE files that were read: each one's real path, and the path that led to it."""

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
    def signs(self) -> Floats:
        """1 for a spec where more is better, -1 where less is."""
        goals = [spec.goal for spec in self.description.specs.values()]
        return np.array([1.0 if goal == "at_least" else -1.0 for goal in goals])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that changes a result; not with paths or comments."""
        cosmetic = {"netlist", "models", "process", "watch", "hints"}
        texts = [self.description.model_dump_json(exclude=cosmetic)]
        for corner in self.corners:
            texts += [repr(corner.temperature), *(s.text for s in corner.netlist + corner.card)]
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()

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
        content = check_keys(read_yaml(path), (*Description.model_fields, "corners"))
        for key in ("models", "process", "netlist"):
            if not isinstance(content.get(key, None if key == "netlist" else ""), str):
                raise ValueError(f"it needs '{key}:' with one name after it")
    groups = content.pop("corners", {})
    if corners is not None:
        with explained(corners):
            groups = check_keys(read_yaml(corners), ("corners",)).get("corners", [])
    conditions = read_conditions(corners or path, groups)
    own_card = (
        None
        if models
        else content.get("models") and confined(path, beside(path, content["models"]))
    )
    netlist_path = confined(path, beside(path, content["netlist"]))
    decks = _Decks(netlist_path, models or own_card, parasitics, devices or {})
    decks.rivals = [each.process for each in conditions]
    process = process or content.get("process")

    def read(each: Conditions) -> tuple[Sequence[Statement], Sequence[Statement]]:
        return decks.read(each.process or (process and process.lower()))

    netlist, card = read(conditions[0])
    description = describe(path, content, Outline((*card, *netlist)))
    sized = list(description.parameters)
    made = tuple(make_corner(each, *read(each), description.supply, sized) for each in conditions)
    return Circuit(description, made, str(decks.card or decks.netlist), decks.files)


def beside(path: Path, name: str) -> Path:
    """The file that a circuit's file means by `name`, on any system."""
    name = name.replace("\\", "/")
    return Path.home() / name[2:] if name.startswith("~/") else path.parent / name


class _Decks:
    """Reads the netlist and the card, once for each process."""

    def __init__(
        self, netlist: Path, card: Path | None, parasitics: Path | None, devices: Mapping[str, str]
    ) -> None:
        self.netlist, self.card, self.parasitics, self.devices = netlist, card, parasitics, devices
        self.files: dict[Path, Path] = {}
        self.rivals: list[str | None] = []
        """Every corner's process."""
        self._read: dict[str | None, tuple[Sequence[Statement], Sequence[Statement]]] = {}

    def read(self, process: str | None) -> tuple[Sequence[Statement], Sequence[Statement]]:
        if process in self._read:
            return self._read[process]
        reader = Reader(process, self.rivals)
        netlist = reader.read(self.netlist, titled=True)
        if self.parasitics is not None:
            netlist = _overlaid(netlist, reader.read(self.parasitics, titled=False))
        has_models = any(re.match(r"\.model \S+ ([np]|vd)mos", each.text) for each in netlist)
        if self.card is None and not has_models and any(each.text[0] == "m" for each in netlist):
            self.card = GENERIC_CARD
        card = self._renamed(reader.read(self.card, titled=False)) if self.card else ()
        if process is not None and process not in reader.sections:
            raise UserError(
                f"The process '{process}' is not a .lib section of {self.card or self.netlist}, "
                f"which has: {', '.join(reader.sections) or 'none'}. See docs/own_circuits.md."
            )
        # The card's models take the place of those that the netlist brings along.
        names = Outline(card).models
        netlist = tuple(each for each in netlist if each.model not in names)
        gather(card + netlist)
        outline = Outline(card + netlist)
        for statement, model in outline.transistors:
            if model not in outline.models:
                advice = "Name the card's own with env.nmos= and env.pmos=."
                if not outline.models:
                    sections = ", ".join(reader.sections)
                    advice = (
                        f"Set env.process= to one of {sections}." if sections else "It has none."
                    )
                missing = unknown(f"model in {self.card or self.netlist}:", model, outline.models)
                raise statement.error(f"{missing} {advice}")
        self.files |= reader.paths
        return self._read.setdefault(process, (netlist, card))

    def _renamed(self, card: Sequence[Statement]) -> tuple[Statement, ...]:
        for ours, theirs in ((ours, theirs.lower()) for ours, theirs in self.devices.items()):
            if theirs not in (names := Outline(card).models):
                raise unknown(f"model in {self.card}:", theirs, names)
            card = [
                each.reading(each.text.replace(f" {theirs}", f" {ours}", 1))
                if each.model == theirs
                else each
                for each in card
                if each.model != ours or ours == theirs
            ]
        return tuple(card)


def _overlaid(netlist: Sequence[Statement], extra: Sequence[Statement]) -> tuple[Statement, ...]:
    """An extra element takes the place of a top-level one of its name, to put a wire in series."""
    names = {
        each.keyword for each in gather(extra, measured=False).statements if each.text[0] != "."
    }
    replaced = {
        each for each in gather(netlist, measured=False).statements if each.keyword in names
    }
    return (*(each for each in netlist if each not in replaced), *extra)
