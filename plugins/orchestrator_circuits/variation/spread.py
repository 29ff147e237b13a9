"""Estimates a yield from slopes, without drawing: each spec is taken to be normally distributed.

`offset` is the magnitude of such a quantity, and so is the inverse of `cmrr` or `psrr`. Arrays have
the specs along their last axis.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from orchestrator_circuits.circuit.circuit import Circuit, Flags, Floats
from orchestrator_circuits.circuit.measures import REJECTIONS
from orchestrator_circuits.circuit.simulator import Results

_EVEN_SHARE = 0.1
"""This much of the allowed failures is dealt out evenly, and the rest by each spec's need."""


@dataclass(frozen=True)
class AtYield(Results):
    """Its specs are those that all but the allowed share of dies reach."""

    nominal: Results = field(kw_only=True)
    risks: Floats = field(kw_only=True)
    """`[design, spec]`: the share of dies that would miss the target, at the worst corner."""
    shares: Floats = field(kw_only=True)
    """`[design, spec]`: the share of dies that each spec may lose."""


def variances(circuit: Circuit, nominal: Floats, moved: Floats) -> Floats:
    """`[design, source, spec]`, from `[design, spec]` and `[design, source, up or down, spec]`."""
    middle, ends = straight(circuit, nominal)[:, None], straight(circuit, moved)
    plain = ((ends - middle[:, None]) ** 2).mean(axis=2)
    # For a magnitude the sign is lost, and |x + d|² + |x - d|² = 2 x² + 2 d² does without it.
    folded = ((ends**2).mean(axis=2) - middle**2).clip(0)
    return np.asarray(np.where(is_magnitude(circuit), folded, plain))


def at_yield(
    circuit: Circuit,
    nominal: Results,
    deviations: Floats,
    targets: Floats,
    allowed: float | Floats,
) -> AtYield:
    """`allowed` is the share of dies that may fail: for each spec, or for all of them together.

    A design whose specs here meet the targets loses no more than that.
    """
    folded = is_magnitude(circuit)
    signs = np.where(folded, -1, circuit.signs)
    middle, limits = straight(circuit, nominal.by_corner), straight(circuit, targets)
    with np.errstate(all="ignore"):
        deviations = deviations + 1e-12 * np.abs(limits)
        risks = ndtr((limits - middle) * signs / deviations)
        risks = (risks + folded * ndtr(-(limits + middle) / deviations)).max(axis=1)
        risks = np.nan_to_num(risks, nan=1.0)
        shares = np.broadcast_to(allowed, risks.shape)
        if np.ndim(allowed) == 0:
            needs = (risks + 1e-30) / (risks + 1e-30).sum(axis=1, keepdims=True)
            shares = shares * (_EVEN_SHARE / len(targets) + (1 - _EVEN_SHARE) * needs)
        reach = _sigmas(shares[:, None], np.where(folded, middle / deviations, np.inf))
    corners = tuple(straight(circuit, middle - signs * reach * deviations).swapaxes(0, 1))
    worst = np.min(np.array(corners) * circuit.signs, axis=0) * circuit.signs
    own = nominal.voltages, nominal.supply_current, corners, nominal.damping
    return AtYield(worst, *own, nominal=nominal, risks=risks, shares=shares)


def is_magnitude(circuit: Circuit) -> Flags:
    specs = circuit.description.specs.values()
    is_offset = [each.measure == "offset" and each.goal == "at_most" for each in specs]
    return np.asarray(_is_rejection(circuit) | is_offset)


def _is_rejection(circuit: Circuit) -> Flags:
    specs = circuit.description.specs.values()
    return np.array([each.measure in REJECTIONS and each.goal == "at_least" for each in specs])


def straight(circuit: Circuit, specs: Floats) -> Floats:
    """Inverts `cmrr` and `psrr`, whose inverses are linear in mismatch. A second call undoes it."""
    with np.errstate(all="ignore"):
        return np.where(_is_rejection(circuit), 1 / specs, specs)


def _sigmas(share: Floats, middle: Floats) -> Floats:
    """The k for which |x| > middle + k has the chance `share`, where x ~ N(middle, 1)."""
    sigmas = np.broadcast_to(-ndtri(share), middle.shape)
    for _ in range(3):  # Newton's method, from the answer for one tail
        ends = np.array([sigmas, sigmas + 2 * middle])
        tails = ndtr(-ends).sum(axis=0)
        density = np.exp(-(ends**2) / 2).sum(axis=0) / np.sqrt(2 * np.pi)
        sigmas = sigmas + np.log(tails / share) * tails / density
    return np.asarray(sigmas)
