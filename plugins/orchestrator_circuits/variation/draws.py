"""What random draws of one design show: each spec's distribution, and the yield."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import betaincinv

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import Circuit, Flags, Floats

MAX_DRAWS, _MAX_SIMULATIONS = 100_000, 2_000_000
_TAIL = 0.025
"""On each side of a 95 % interval."""
_EXPECTED_FAILURES = 40
"""`size` takes so many draws that a design which only just has the yield would lose this many."""
_CHANCE_TO_PASS = 0.95
_BINS = 24


@dataclass(frozen=True)
class Draws:
    circuit: Circuit
    targets: Floats
    """NaN for a spec that has none, and so has no part in the yield."""
    by_corner: Floats
    """`[draw, corner, spec]`."""
    simulator: str
    variation: str
    seed: int
    contributions: list[dict[str, float]] = field(default_factory=list)
    """For each spec, each device's share of the variance, the greatest first."""

    def __len__(self) -> int:
        return len(self.by_corner)

    @cached_property
    def specs(self) -> Floats:
        """`[draw, spec]`, at the draw's worst corner."""
        signs = self.circuit.signs
        return np.asarray((self.by_corner * signs).min(axis=1) * signs)

    @cached_property
    def misses(self) -> Flags:
        """`[draw, spec]`. What cannot be measured is a miss."""
        is_met = (self.specs - self.targets) * self.circuit.signs >= 0
        return np.asarray(~is_met & ~np.isnan(self.targets))

    @property
    def has_yield(self) -> bool:
        return not np.isnan(self.targets).all()

    @property
    def failures(self) -> int:
        return int(self.misses.any(axis=1).sum())

    @property
    def yield_(self) -> float:
        return 1 - self.failures / len(self)

    @property
    def interval(self) -> tuple[float, float]:
        return yield_interval(len(self), self.failures)

    @property
    def limiting(self) -> int:
        """The column of the spec that most draws miss."""
        return int(self.misses.sum(axis=0).argmax())

    def measured(self, column: int) -> Floats:
        values = self.specs[:, column]
        return np.asarray(values[~np.isnan(values)])

    def moments(self, column: int) -> tuple[float, float, float]:
        """The mean, the standard deviation and the root mean square."""
        if len(values := self.measured(column)) < 2:
            return math.nan, math.nan, math.nan
        deviation = (values - values[0]).std(ddof=1)  # exactly 0 for a spec that does not vary
        return float(values.mean()), float(deviation), math.sqrt(np.mean(values**2))

    def histogram(self, column: int) -> tuple[Floats, Floats]:
        """The counts and the edges. A ratio that spans decades has its bins even in decibels."""
        values = self.measured(column)
        if not len(values) or np.ptp(values) <= 1e-12 * abs(values[0]):
            return np.ones(len(values[:1])) * len(values), values[:1].repeat(2)
        is_ratio = list(self.circuit.description.specs.values())[column].unit == "V/V"
        spacing = np.geomspace if is_ratio and values.min() > 0 else np.linspace
        counts, edges = np.histogram(values, spacing(values.min(), values.max(), _BINS + 1))
        return counts.astype(float), edges


@dataclass(frozen=True)
class YieldGoal:
    """It is verified if the lower end of the draws' 95 % interval reaches `wanted`."""

    wanted: float
    count: int
    """The draws of a verification."""

    @classmethod
    def of(cls, wanted: float, count: int | None) -> "YieldGoal":
        return cls(wanted, count or min(round(_EXPECTED_FAILURES / (1 - wanted)), MAX_DRAWS))

    @property
    def least_count(self) -> int:
        """Fewer draws cannot verify it, even if none fails."""
        return math.ceil(math.log(_TAIL) / math.log(self.wanted))

    @cached_property
    def allowed(self) -> float:
        """The share of failing dies to design for, so that the verification is likely to pass."""
        count = (
            self.count if self.count >= self.least_count else YieldGoal.of(self.wanted, None).count
        )
        most = 0
        while yield_interval(count, most + 1)[0] >= self.wanted:
            most += 1
        return float(betaincinv(most + 1, count - most, 1 - _CHANCE_TO_PASS))


def yield_interval(count: int, failures: int) -> tuple[float, float]:
    """Clopper and Pearson's, which holds for any number of draws."""
    passes = count - failures
    low = betaincinv(passes, failures + 1, _TAIL) if passes else 0
    return float(low), float(betaincinv(passes + 1, failures, 1 - _TAIL) if failures else 1)


def check_count(circuit: Circuit, count: int) -> None:
    if count * len(circuit.corners) > _MAX_SIMULATIONS:
        raise UserError(
            f"{count:,} draws at {len(circuit.corners):,} corners are over the limit of "
            f"{_MAX_SIMULATIONS:,} simulations. Lower monte_carlo=, or name fewer corners."
        )
