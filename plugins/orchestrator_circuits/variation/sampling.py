"""Draws one design at random on either simulator, and finds the devices that matter most."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.loading import Variation
from orchestrator_circuits.circuit.mosfets import mosfets, shown
from orchestrator_circuits.circuit.simulator import Results
from orchestrator_circuits.ngspice.variation import draw, nudge
from orchestrator_circuits.spice.mismatch import PROCESS_SWITCHES, is_random
from orchestrator_circuits.spice.pruning import blocks
from orchestrator_circuits.variation.benches import variances_of
from orchestrator_circuits.variation.draws import Draws
from orchestrator_circuits.variation.spread import variances

_LEAST_SHARE, _TELLING_DRAWS = 0.005, 20
_WELL_DAMPED = 0.1
"""The draws of a design with this damping skip the slow tests of stability."""
_log = logging.getLogger(__name__)


class Sampler:
    def __init__(
        self, circuit: Circuit, read: Callable[[Variation], Circuit], process: bool, seed: int
    ) -> None:
        """`read` gives the circuit with a variation on. `process` adds that of the process."""
        self.variation: Variation = "mismatch and process" if process else "mismatch"
        self.circuit, self.mismatched = circuit, read("mismatch")
        self.random = read(self.variation) if process else self.mismatched
        self._seed, self._rng = seed, np.random.default_rng([seed, 1])

    def check(self, values: Floats) -> None:
        """Raises `UserError` unless the models vary, since the yield would then be 100 % or 0."""
        random, card = self.random, self.random.card_name
        decks = random.corners[0], *random.corners[0].testbenches
        is_drawn = any(is_random(line) for deck in decks for line in deck.card + deck.netlist)
        if not is_drawn or not (nudges := nudge(random, values)).has_effect:
            why = "its random functions change nothing" if is_drawn else "it has no random function"
            raise UserError(
                f"{card} has no mismatch model: {why}, so every draw would be the same and a "
                "yield would mean nothing. Use a kit's devices, or add agauss() to your models "
                "and turn on any switch that they have. See docs/sign_off.md."
            )
        for corner in random.corners if self.variation == "mismatch and process" else ():
            has_switch = corner.outline.parameters.keys() & PROCESS_SWITCHES
            tops = (block[0] for block in blocks(corner.outline.statements))
            if not (has_switch and any(map(is_random, tops))):
                raise UserError(
                    f"process_variation=true: {card} has no model of it at the corner "
                    f"{corner.name}. sky130 and gf180 have one at their typical corner. "
                    "Use that corner, or leave the key out."
                )
        owners = {owner for each in nudges.owners for owner in each}
        fixed = [
            x.path for x in mosfets(random) if not owners & {x.path, x.flat.removeprefix("m.")}
        ]
        if fixed and not all(spec.testbench for spec in random.description.specs.values()):
            names = ", ".join(shown(random, fixed[:10])) + ", ..." * (len(fixed) > 10)
            warn_once(_log, f"These have no mismatch model, so the yield may be too high: {names}")

    def on_ngspice(self, values: Floats, targets: Floats, count: int, nominal: Results) -> Draws:
        """Each call gives fresh draws."""
        random = self.random.for_sign_off()
        if nominal.damping is not None and nominal.damping[0] >= _WELL_DAMPED:
            random = replace(random, checks_stability=False, steps_follower=False)
        corners = len(self.circuit.corners)
        where = f" at {corners} corners" * (corners > 1)
        _log.info("Running %s draws%s on ngspice", f"{count:,}", where)
        seeds = self._rng.choice(2**31 - 1, count, replace=False).astype(np.float64)
        specs = draw(random, values, seeds)
        worst = self._worst(specs)
        nudges = {x: nudge(self.random.at(x), values) for x in set(worst)}
        parts = {corner: variances_of(self.circuit, each) for corner, each in nudges.items()}
        shares = [
            self._shares(nudges[corner].owners[column], parts[corner][:, column])
            for column, corner in enumerate(worst)
        ]
        if count >= _TELLING_DRAWS and any(shares) and (specs == specs[0]).all():
            raise UserError(
                "ngspice gave the same die in every draw, so they say nothing of the yield. "
                "Remove whatever fixes its random seed from the netlist."
            )
        return Draws(self.circuit, targets, specs, "ngspice", self.variation, self._seed, shares)

    def on_tables(self, values: Floats, targets: Floats, count: int) -> Draws:
        from orchestrator_circuits.table.mismatch import MismatchBench

        if refused := self.circuit.ngspice_only or ("process variation",) * (
            self.variation != "mismatch"
        ):
            raise UserError(f"Only ngspice draws {refused[0]}. Leave out simulator=table.")
        corners, sources, normals = list[Results](), list[Floats](), None
        for corner in range(len(self.circuit.corners)):
            with closing(MismatchBench(self.circuit.at(corner), self.random.at(corner))) as bench:
                if normals is None:
                    normals = self._rng.standard_normal((count, len(bench.owners)))
                corners.append(bench.draws(values, normals))
                sources.append(variances(self.circuit, *bench.nudged(values[None]))[0])
        specs = np.stack([each.specs for each in corners], axis=1)
        shares = [
            self._shares(bench.owners, sources[corner][:, column])
            for column, corner in enumerate(self._worst(specs))
        ]
        return Draws(self.circuit, targets, specs, "table", self.variation, self._seed, shares)

    def _worst(self, specs: Floats) -> list[int]:
        """For each spec, the corner at which it is most often worst."""
        corners = np.nan_to_num(specs * self.circuit.signs, nan=-np.inf).argmin(axis=1)
        return [int(np.bincount(column).argmax()) for column in corners.T]

    def _shares(self, owners: Sequence[str], parts: Floats) -> dict[str, float]:
        totals = Counter[str]()
        if parts.sum() > 0:
            for name, part in zip(shown(self.circuit, owners), parts / parts.sum(), strict=False):
                totals[name] += part
        return {name: float(share) for name, share in totals.most_common() if share >= _LEAST_SHARE}
