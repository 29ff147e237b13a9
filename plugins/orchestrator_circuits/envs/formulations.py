"""Ways to pose sizing to an agent: by a designer's hints, and as AutoCkt does."""

from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Flags, Floats
from orchestrator_circuits.circuit.description import Hints, Span
from orchestrator_circuits.envs.env import Episodes, Observations
from orchestrator_circuits.specs.margins import TOLERANCE, WORST, margins, relative

_BONUS = 10.0
# In natural logarithms, for an action of 1.
_FINE, _COARSE, _TILT = 0.15, 0.35, 0.15
_MAX_PENALTY = 2.0
_AUTOCKT_REFERENCE = {"gain": 350.0, "ibias": 1e-3, "phm": 60.0, "ugbw": 950e3}
_AUTOCKT_MOVES = np.array([-1, 0, 2])


class Continuous:
    """What `LogMoves` and `FamilyMoves` share: most of the observation, the reward and the end."""

    def __init__(self, circuit: Circuit, more_inputs: int, actions: int) -> None:
        self.grid, self.signs = circuit.grid, circuit.signs
        self.tolerance = 0.0
        self.rewind_after: int | None = None
        self.target_centres, self.target_widths = _target_scales(circuit)
        width = 3 * len(circuit.specs) + len(self.grid.names) + len(circuit.description.watch)
        self.observation_space = gym.spaces.Box(-WORST, WORST, (width + more_inputs,), np.float32)
        self.action_space: gym.Space[Any] = gym.spaces.Box(-1.0, 1.0, (actions,), np.float32)

    def reward(self, misses: Floats, reached: Flags) -> Floats:
        return np.where(reached, _BONUS, -np.minimum(misses, _MAX_PENALTY))

    def _observe(
        self, episodes: Episodes, more: list[Any], shown: Flags | bool = True
    ) -> Observations:
        """Where `shown` is false, what belongs to the current design reads as zero."""
        grid = self.grid
        margin = margins(episodes.specs, episodes.targets, self.signs) * shown
        places = 3 * (grid.logs(episodes.designs) - grid.log_low) / (grid.log_high - grid.log_low)
        features = [
            2 * margin,
            np.tanh(15 * margin),
            (np.log(np.abs(episodes.targets)) - self.target_centres) / self.target_widths,
            (places - 1.5) * shown,
            4 * np.nan_to_num(episodes.voltages - episodes.start_voltages) * shown,
        ]
        observations: Observations = np.concatenate(features + more, axis=1, dtype=np.float32)
        return observations.clip(-WORST, WORST)


def correction(actions: Floats) -> Floats:
    """The cube gives fine control near zero, and still reaches far."""
    return actions * (_FINE + _COARSE * actions * actions)


def bounded(actions: NDArray[Any]) -> Floats:
    return np.nan_to_num(actions.astype(np.float64)).clip(-1, 1)


class LogMoves(Continuous):
    """Moves on a log scale: one leap from the start design, then corrections.

    Observation, each within 3 of 0: every spec's margin to its target, coarsely and then finely;
    the targets and the parameters on log scales; the watched voltages against the start design's;
    whether this is a leap, whether the fallback is on, and the balance.
    Action: a number from -1 to 1 per parameter, and one for the balance. In a leap it is a place
    between the parameter's bounds; in a correction, a factor of up to 1.65 either way.
    Reward: minus the shortfall, down to -2; 10 once every spec is met, which ends the episode.
    """

    def __init__(self, circuit: Circuit, hints: Hints) -> None:
        grid = circuit.grid
        super().__init__(circuit, more_inputs=3, actions=len(grid.names) + 1)
        self.rewind_after = hints.fallback.after if hints.fallback else None
        held = hints.fallback.hold if hints.fallback else {}
        self.held = np.log([held.get(name, np.nan) for name in grid.names])
        least = hints.fallback.until_then_at_least if hints.fallback else {}
        self.first_low = np.fmax(grid.log_low, np.log([least.get(n, np.nan) for n in grid.names]))
        self.powers = np.array([hints.balance.get(name, 0.0) for name in grid.names])

    def move(
        self, designs: Designs, targets: Floats, simulations: NDArray[Any], actions: NDArray[Any]
    ) -> Designs:
        grid = self.grid
        leaping, falling_back = self._progress(simulations)
        actions = bounded(actions)
        sizes, tilt = actions[:, :-1], actions[:, -1]
        logs = grid.logs(designs)
        balance = logs @ self.powers + _TILT * tilt
        leaps = grid.log_low + (grid.log_high - grid.log_low) * (sizes + 1) / 2
        corrections = logs + correction(sizes)
        holding = falling_back & ~np.isnan(self.held)
        low, high = (np.where(holding, self.held, end) for end in (grid.log_low, grid.log_high))
        low = np.where(falling_back, low, self.first_low)
        logs = np.where(leaping, leaps, corrections).clip(low, high)

        # Share the error in the balance among its parameters, and settle the coarsest of them
        # first, so that the finer ones make up for its rounding.
        rows, free = np.arange(len(logs)), np.tile(self.powers, (len(logs), 1))
        for _ in range(np.count_nonzero(self.powers)):
            logs += free * ((balance - logs @ self.powers) / (free * free).sum(axis=1))[:, None]
            bound = (logs > high) | (logs < low) | holding
            fineness = np.where(bound, -np.inf, logs - np.log(grid.step))
            settled = rows, np.where(free == 0, np.inf, fineness).argmin(axis=1)
            logs[settled] = grid.logs(grid.nearest(logs.clip(low, high)))[settled]
            free[settled] = 0
        return grid.nearest(logs)

    def observe(self, episodes: Episodes) -> Observations:
        leaping, falling_back = self._progress(episodes.simulations)
        moved = self.grid.logs(episodes.designs) - self.grid.logs(self.grid.start)
        return self._observe(
            episodes, [3 * leaping, 2 * falling_back, 3 * moved @ self.powers[:, None]]
        )

    def _progress(self, simulations: NDArray[Any]) -> tuple[Flags, Flags]:
        """As columns: whether the next move leaves the start design, and is in the fallback."""
        count, switch = simulations[:, None], self.rewind_after or np.inf
        return (count == 0) | (count == switch), count >= switch


def _target_scales(circuit: Circuit) -> tuple[Floats, Floats]:
    """The middle of each spec's log targets over all sets, and a third of their range."""
    centres, widths = [], []
    for name in circuit.specs:
        rules = [rules[name] for rules in circuit.description.sets.values()]
        spans = [(rule.low, rule.high) for rule in rules if isinstance(rule, Span)]
        ends = np.log(np.abs(spans or 1.0))
        centres.append((ends.max() + ends.min()) / 2)
        widths.append(np.ptp(ends) / 3 or 10.0)
    return np.array(centres), np.array(widths)


class AutoCkt:
    """The formulation of AutoCkt (Settaluri et al., DATE 2020), for its op-amp.

    Observation: the design's specs, then the target's, each as `(x - g) / (x + g)` against a fixed
    `g` in the order gain, ibias, phm, ugbw; then the design's grid indices.
    Action: -1, 0 or +2 grid steps for each parameter.
    Reward: minus the shortfall; 10 once that is at most 0.02, which also ends the episode.
    """

    def __init__(self, circuit: Circuit) -> None:
        if set(circuit.specs) != _AUTOCKT_REFERENCE.keys():
            raise UserError(
                f"env.formulation=autockt needs exactly the specs {', '.join(_AUTOCKT_REFERENCE)}, "
                f"and this circuit has {', '.join(circuit.specs)}. Use env.formulation=log_moves."
            )
        self.grid = circuit.grid
        self.tolerance = TOLERANCE
        self.rewind_after: int | None = None
        self.order = [circuit.specs.index(name) for name in _AUTOCKT_REFERENCE]
        self.reference = np.array(list(_AUTOCKT_REFERENCE.values()))
        specs = np.ones(2 * len(self.order))
        low = np.concatenate([-WORST * specs, 0 * self.grid.last], dtype=np.float32)
        high = np.concatenate([specs, self.grid.last], dtype=np.float32)
        self.observation_space = gym.spaces.Box(low, high)
        self.action_space: gym.Space[Any] = gym.spaces.MultiDiscrete([3] * len(self.grid.names))

    def move(
        self, designs: Designs, targets: Floats, simulations: NDArray[Any], actions: NDArray[Any]
    ) -> Designs:
        moved: Designs = np.clip(designs + _AUTOCKT_MOVES[actions], 0, self.grid.last)
        return moved

    def observe(self, episodes: Episodes) -> Observations:
        # What could not be measured reads as zero, as a missing crossing nearly is.
        specs = relative(np.nan_to_num(episodes.specs[:, self.order]), self.reference)
        targets = relative(episodes.targets[:, self.order], self.reference)
        return np.concatenate([specs, targets, episodes.designs], axis=1, dtype=np.float32)

    def reward(self, misses: Floats, reached: Flags) -> Floats:
        return np.where(reached, _BONUS, -misses)
