"""Finds a loop's poles from its AC sweep, since ngspice's own `pz` often fails to.

The sweep is fitted with a ratio of polynomials by the AAA algorithm (Nakatsukasa, Sète and
Trefethen, SIAM J. Sci. Comput. 40, 2018). SciPy's version weighs every point alike, and so would
not see what happens 200 dB under the gain at DC. A pole that does not show at the output is missed.
"""

import numpy as np

from orchestrator_circuits.circuit.circuit import Circuit, Flags, Floats
from orchestrator_circuits.circuit.measures import CROSSING, STEPPED
from orchestrator_circuits.circuit.simulator import Complexes, Measured
from orchestrator_circuits.circuit.stability import (
    ANY_HERTZ,
    Loops,
    earlier_crossings,
    stable_margins,
)
from orchestrator_circuits.ngspice.sweeps import crossing

_FINER = 10
_TOLERANCE = 1e-7
_MOST_PAIRS, _POLISHES = 24, 8
_CANCELLED = 1e-4
"""A pole this near a zero, as a share of its frequency, is the fit's own and not the circuit's."""


def read_poles(
    circuit: Circuit, hertz: Floats, sweeps: Complexes, signs: Floats, measured: Measured
) -> None:
    """Add the crossings, the margins and the damping to `measured`. An unstable design has no
    margins. `signs` are -1 for the sweeps that invert."""
    wanted = circuit.description.measures
    rows = np.isfinite(sweeps).all(axis=1) & sweeps.all(axis=1)
    if wanted & STEPPED:
        measured["bandwidth"] = bandwidths = np.full(len(sweeps), np.nan)
        for row in np.flatnonzero(rows):
            scale = np.sqrt(2) * signs[row] / abs(sweeps[row, 0])
            bandwidths[row] = _Fitted(hertz, scale * sweeps[row]).first[0]
    if wanted & CROSSING:
        verdicts = np.full((4, len(sweeps)), np.nan)
        for row in np.flatnonzero(rows & (np.abs(sweeps[:, 0]) >= 1)):
            # An amplifier's pins fix the sign of its feedback, so swapped inputs show as unstable.
            sign = 1 if circuit.is_amplifier else signs[row]
            fit = _Fitted(hertz, sign * sweeps[row], sign * signs[row])
            if np.isfinite(fit.first[0]):
                judged = stable_margins(fit.loops, fit.margin, hertz[0], fit.first != fit.found)
                verdicts[:, [row]] = fit.first, *judged
        measured["unity_gain_frequency"], measured["phase_margin"] = verdicts[:2]
        if circuit.reports_stability:
            measured["gain_margin"], measured["damping"] = verdicts[2:]


class _Fitted:
    """One sweep. Its fit has any resonance or notch that lies between the points."""

    def __init__(self, hertz: Floats, sweep: Complexes, sign: float = 1) -> None:
        self._unit = np.nan_to_num(crossing(sweep[None], hertz)[0][0], nan=ANY_HERTZ)
        self._support, self._values, self._weights = _fit(1j * hertz / self._unit, sweep)
        fine = np.geomspace(hertz[0], hertz[-1], _FINER * (len(hertz) - 1) + 1)
        self.found, self.margin = crossing(sign * self._at(fine)[None], fine)
        # At the edge of a notch even that sweep is too coarse.
        near = np.nan_to_num(self.found[0], nan=ANY_HERTZ) * np.geomspace(0.97, 1.03, 100)
        closer = crossing(self._at(near)[None], near)[0]
        self.found = np.where(np.isnan(closer + self.found), self.found, closer)
        rate = np.nan_to_num(self.found[0], nan=ANY_HERTZ)
        self.loops = _loops(self._support * self._unit / rate, self._values, self._weights, rate)
        earlier, dip = earlier_crossings(self.loops, hertz[0], self.found)
        self.first = earlier if np.isfinite(dip[0]) and abs(self._at(dip)[0]) < 1 else self.found

    def _at(self, hertz: Floats) -> Complexes:
        # A hair off the axis, since the fit cannot be evaluated at its own support points.
        cauchy = self._weights / ((1j + 1e-9) * hertz[:, None] / self._unit - self._support)
        return np.asarray(cauchy @ self._values / cauchy.sum(axis=1))


def _loops(support: Complexes, values: Complexes, weights: Complexes, hertz: float) -> Loops:
    """From a fit whose support points are in units of the crossing's frequency."""
    rate, places = 2 * np.pi * hertz, 1 / (1 - support)

    def roots(terms: Complexes) -> Complexes:
        """The modes at which the sum of `terms / (s - support)` is 0."""
        shares = terms * places / (terms * places).sum()
        modes = np.linalg.eigvals(np.nan_to_num(np.diag(places) - np.outer(shares, places)))
        # One eigenvalue is always 0. The others are rough, so Aberth's method polishes them.
        found = 1 - 1 / modes[np.argsort(np.abs(modes))[1:]]
        for _ in range(_POLISHES):
            cauchy, apart = 1 / (found[:, None] - support), 1 / (found[:, None] - found)
            np.fill_diagonal(apart, 0)
            slope = cauchy.sum(axis=1) - cauchy**2 @ terms / (cauchy @ terms)
            found -= np.nan_to_num(1 / (slope - apart.sum(axis=1)), posinf=0, neginf=0)
        return np.asarray(1 / (1 - found) / rate)

    def is_near(modes: Complexes, others: Complexes) -> Flags:
        own, theirs = rate - 1 / modes[:, None], rate - 1 / others
        return np.asarray((np.abs(own - theirs) < _CANCELLED * np.abs(own)).any(axis=1))

    with np.errstate(all="ignore"):
        opened, closed, zeros = (roots(weights * each) for each in (1, 1 + values, values))
        is_spurious = is_near(opened, zeros)
        real = np.concatenate([opened[~is_spurious], closed[~is_near(closed, opened[is_spurious])]])
    gain = ((weights * places * values).sum() / (weights * places).sum()).real
    return Loops(opened[None], closed[None], np.array([gain]), np.array([rate]), real[None])


def _fit(points: Complexes, gains: Complexes) -> tuple[Complexes, Complexes, Complexes]:
    """The support points, the gains there and their weights, in barycentric form."""
    count = len(points)
    points, gains = (np.concatenate([each, each.conj()]) for each in (points, gains))
    is_free, errors = np.ones(2 * count, np.bool_), np.abs(gains)
    for _ in range(min(_MOST_PAIRS, count // 2)):
        worst = int(errors.argmax()) % count
        is_free[[worst, worst + count]] = False
        support, values, wanted = points[~is_free], gains[~is_free], gains[is_free, None]
        cauchy = 1 / (points[is_free, None] - support)
        loewner = (wanted - values) * cauchy
        # The sizes span twenty decades. Evening them out makes the error a relative one.
        scales = np.sqrt(np.abs(support) / np.abs(values))
        for _ in range(2):
            rows = np.abs(wanted) * (np.abs(cauchy) @ scales)[:, None]
            scales = 1 / np.linalg.norm(loewner / rows, axis=0).clip(1e-300)
        triangle = np.linalg.qr(loewner / rows * scales, mode="r")
        weights = np.linalg.svd(triangle)[2][-1].conj() * scales
        errors = np.zeros(2 * count)
        errors[is_free] = np.abs(
            cauchy @ (weights * values) / (cauchy @ weights) / wanted[:, 0] - 1
        )
        if errors.max() < _TOLERANCE:
            break
    return support, values, weights
