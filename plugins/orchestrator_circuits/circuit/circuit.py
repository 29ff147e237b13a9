"""A circuit to size: its grid of sizes, its specs, and a netlist and model card per corner."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.corners import Corner
from orchestrator_circuits.circuit.description import Description, Parameter
from orchestrator_circuits.circuit.measures import CROSSING, STEPPED
from orchestrator_circuits.spice.bins import Geometry
from orchestrator_circuits.spice.bounds import check_bins
from orchestrator_circuits.spice.outline import Outline
from orchestrator_circuits.spice.statements import Statement

LIBRARY = Path(__file__).parents[1] / "library"
_SAMPLES = 500

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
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

    def at_shares(self, shares: Floats) -> Designs:
        """The designs at these shares of the way through each range, in logarithms."""
        return self.nearest(self.log_low + shares * (self.log_high - self.log_low))

    def shares(self, designs: Designs) -> Floats:
        """The inverse of `at_shares`."""
        return (self.logs(designs) - self.log_low) / (self.log_high - self.log_low)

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
    settings: tuple[str, ...] = ()
    """The `set` commands that ngspice runs before it loads a deck."""
    is_amplifier: bool = False
    """Whether the netlist is the bench that `amplifier:` builds."""
    is_random: bool = False
    """Whether mismatch is on, so that each simulation is another draw."""
    silenced: tuple[str, ...] = ()
    """The sources of random variation that were on in the files, and are turned off."""
    checks_stability: bool = False
    """Whether the poles are computed. An unstable design then has no phase margin, and a crossing
    at a narrow notch is not missed."""
    steps_follower: bool = False
    """Whether on ngspice an amplifier must also settle after a step, to count as stable."""
    startup: tuple[str, ...] = ()
    """What was taken from the user's `.spiceinit`."""
    unused: frozenset[str] = frozenset()
    """The subcircuits that the files define and no deck uses."""
    only_design: Floats | None = None
    """The one design that will be simulated, if known, so that a simulator can prepare less."""

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.description.parameters)

    @property
    def specs(self) -> tuple[str, ...]:
        return tuple(self.description.specs)

    @property
    def outline(self) -> Outline:
        """The outline of the first corner's deck."""
        return self.corners[0].outline

    @property
    def statements(self) -> Sequence[Statement]:
        """The card and the netlist of the first corner."""
        return self.outline.statements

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
        specs = self.description.specs.items()
        texts += [f"{name} except {spec.exempt}" for name, spec in specs if spec.exempt]
        texts += [*self.settings, *["stable"] * self.reports_stability]
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()

    @cached_property
    def ngspice_only(self) -> tuple[str, ...]:
        """The specs that a testbench measures."""
        return tuple(name for name, spec in self.description.specs.items() if spec.is_scripted)

    @property
    def reports_stability(self) -> bool:
        """Whether a simulation tells if the loop is stable."""
        wanted = self.description.measures
        return "gain_margin" in wanted or (self.checks_stability and "phase_margin" in wanted)

    @property
    def needs_poles(self) -> bool:
        crosses = bool(self.description.measures & (CROSSING | STEPPED))
        return self.reports_stability or (self.checks_stability and crosses)

    def for_scoring(self) -> "Circuit":
        """With the check of the poles, which the library's circuits skip in training."""
        return replace(self, checks_stability=True)

    def for_sign_off(self) -> "Circuit":
        """With every check of stability, however slow."""
        return replace(self.for_scoring(), steps_follower=self.is_amplifier)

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
        check_bins(self.outline, self.geometry, sized)

    def at(self, *corners: int) -> "Circuit":
        """The circuit at only these of its corners."""
        return replace(self, corners=tuple(self.corners[each] for each in corners))

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Circuit) and other.fingerprint == self.fingerprint
