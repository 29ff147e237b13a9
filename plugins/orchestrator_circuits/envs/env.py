"""The batched sizing env. A formulation decides what its agent sees, does and earns."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from orchestrator.toolkit.support import Resumable
from orchestrator_circuits.baselines.designs_seen import DesignLog
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Flags, Floats
from orchestrator_circuits.circuit.simulator import Bench, CircuitSimulator, Results
from orchestrator_circuits.specs.margins import shortfall
from orchestrator_circuits.specs.sets import draw_targets
from orchestrator_circuits.specs.targets import case_targets

Observations = NDArray[np.float32]


class Episodes(Resumable):
    """Each copy's episode so far. `best_*` is its nearest design to the target."""

    saved: ClassVar = {
        name: name
        for name in (
            *("designs", "specs", "voltages", "targets", "simulations", "failures"),
            *("best_designs", "best_specs", "best_shortfall"),
        )
    }

    def __init__(self, copies: int, start: Designs, at_start: Results) -> None:
        self.start = start
        self.start_specs, self.start_voltages = at_start.specs, at_start.voltages
        self.designs = np.tile(start, (copies, 1))
        self.specs = np.tile(at_start.specs, (copies, 1))
        self.voltages = np.tile(at_start.voltages, (copies, 1))
        self.targets = np.ones_like(self.specs)
        self.simulations = np.zeros(copies, np.int64)
        self.failures = np.zeros(copies, np.int64)
        self.best_designs = self.designs.copy()
        self.best_specs = self.specs.copy()
        self.best_shortfall = np.full(copies, np.inf)

    def restart(self, rows: NDArray[np.intp], targets: Floats) -> None:
        self.rewind(rows)
        self.targets[rows] = targets
        self.simulations[rows] = self.failures[rows] = 0
        self.best_designs[rows] = self.start
        self.best_specs[rows] = self.start_specs
        self.best_shortfall[rows] = np.inf

    def rewind(self, rows: NDArray[np.intp]) -> None:
        self.designs[rows] = self.start
        self.specs[rows] = self.start_specs
        self.voltages[rows] = self.start_voltages

    def visit(
        self, rows: NDArray[np.intp], designs: Designs, results: Results, misses: Floats
    ) -> None:
        self.designs[rows] = designs
        self.specs[rows] = results.specs
        self.voltages[rows] = results.voltages
        self.simulations[rows] += 1
        self.failures[rows] += results.failed
        nearer = misses < self.best_shortfall[rows]
        self.best_shortfall[rows[nearer]] = misses[nearer]
        self.best_designs[rows[nearer]] = designs[nearer]
        self.best_specs[rows[nearer]] = results.specs[nearer]


class Formulation(Protocol):
    observation_space: gym.spaces.Box
    action_space: gym.Space[Any]
    tolerance: float
    """The shortfall at or below which an episode ends."""
    rewind_after: int | None
    """The count of simulations at which an episode goes back to the start design."""

    def move(
        self, designs: Designs, targets: Floats, simulations: NDArray[Any], actions: NDArray[Any]
    ) -> Designs: ...

    def observe(self, episodes: Episodes) -> Observations: ...

    def reward(self, misses: Floats, reached: Flags) -> Floats: ...


class SizingEnv(Resumable, VectorEnv[Observations, NDArray[Any], NDArray[Any]]):
    """Moves from the start design across the grid of sizes until a target spec is met.

    Observation, action, reward: the formulation's.
    End: terminated when the target is met; truncated after `horizon` simulations, one a step.
    Info: `simulations` and `failed_simulations` so far, then the nearest design so far: its
    `shortfall`, each spec and each parameter, in SI units.
    """

    saved: ClassVar = {
        "walks": "episodes",
        "ended": "_ended",
        "upcoming": "_upcoming",
        "np_random": "_np_random",
        "log": "_log",
    }

    def __init__(
        self,
        copies: int,
        circuit: Circuit,
        simulator: CircuitSimulator,
        formulation: Formulation,
        set_names: Sequence[str],
        horizon: int,
        log: DesignLog | None = None,
        replay: float = 0.0,
    ) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "can_idle": True}
        self.num_envs = copies
        self.single_observation_space = formulation.observation_space
        self.single_action_space = formulation.action_space
        self.observation_space = batch_space(formulation.observation_space, copies)
        self.action_space = batch_space(formulation.action_space, copies)
        self.circuit, self.simulator, self.formulation = circuit, simulator, formulation
        self.set_names, self.horizon = tuple(set_names), horizon
        self._log, self._replay, self._is_scored = log, replay, False
        self._bench: Bench | None = None
        start = circuit.grid.start
        self.episodes = Episodes(copies, start, self._simulate(start[None]))
        self._ended, self._idle = np.zeros((2, copies), np.bool_)
        self._upcoming = np.empty((0, len(circuit.specs)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._upcoming = self._upcoming[:0]
        options = options or {}
        mask, cases = options.get("reset_mask"), options.get("cases")
        rows = np.arange(self.num_envs) if mask is None else np.flatnonzero(mask)
        if seed is not None:
            self.episodes.simulations[rows] = 0  # so that no earlier miss is replayed
        if cases is not None:
            self._stop_training()
            given = np.array([row for row in rows if cases[row] is not None], np.intp)
            self.episodes.restart(given, case_targets(self.circuit, [cases[row] for row in given]))
            self._ended[given] = False
            rows = np.setdiff1d(rows, given)
        self._restart(rows)
        self._ended[rows] = False
        self._idle[:] = options.get("idle", False)
        return self.formulation.observe(self.episodes), self._info()

    def step(
        self, actions: NDArray[Any]
    ) -> tuple[Observations, Floats, Flags, Flags, dict[str, Any]]:
        episodes, formulation = self.episodes, self.formulation
        rows = np.flatnonzero(~(self._ended | self._idle))
        targets, counts = episodes.targets[rows], episodes.simulations[rows]
        designs = formulation.move(
            episodes.designs[rows], targets, counts, np.asarray(actions)[rows]
        )
        results = self._simulate(designs)
        misses = shortfall(results.specs, targets, self.circuit.signs)
        episodes.visit(rows, designs, results, misses)
        if len(rows) < self.num_envs:
            self._restart(np.flatnonzero(self._ended))

        rewards, terminated = np.zeros(self.num_envs), np.zeros(self.num_envs, np.bool_)
        terminated[rows] = misses <= formulation.tolerance
        rewards[rows] = formulation.reward(misses, terminated[rows])
        truncated = (episodes.simulations >= self.horizon) & ~terminated
        self._ended = terminated | truncated
        if self._log:
            self._log.add(episodes.best_designs[self._ended], episodes.best_specs[self._ended])
        if formulation.rewind_after is not None:
            episodes.rewind(
                np.flatnonzero((episodes.simulations == formulation.rewind_after) & ~terminated)
            )
        return formulation.observe(episodes), rewards, terminated, truncated, self._info()

    def close_extras(self, **kwargs: Any) -> None:
        if self._log:
            self._log.flush()
        if self._bench is not None:
            self._bench.close()
            self._bench = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_bench": None}

    def _stop_training(self) -> None:
        """An env that is given cases is being scored. Its next bench also checks the poles."""
        self._log, self._replay = None, 0.0
        if not (self._is_scored or self.circuit.checks_stability):
            self.close_extras()
        self._is_scored = True

    def _simulate(self, designs: Designs) -> Results:
        if self._bench is None:
            circuit = self.circuit.for_scoring() if self._is_scored else self.circuit
            self._bench = self.simulator.open_bench(circuit)
        return self._bench.simulate(self.circuit.grid.values(designs))

    def _restart(self, rows: NDArray[np.intp]) -> None:
        episodes, targets = self.episodes, self._fresh_targets(len(rows))
        if self._replay:
            missed = episodes.best_shortfall[rows] > self.formulation.tolerance
            missed &= episodes.simulations[rows] >= self.horizon
            again = missed & (self.np_random.random(len(rows)) < self._replay)
            targets = np.where(again[:, None], episodes.targets[rows], targets)
        episodes.restart(rows, targets)

    def _fresh_targets(self, count: int) -> Floats:
        """Training targets, from every set alike. They are drawn ahead because a block is cheap."""
        if len(self._upcoming) < count:
            rng, share = self.np_random, max(count, 200)
            blocks = [
                draw_targets(self.circuit, name, rng, share)[:share] for name in self.set_names
            ]
            self._upcoming = rng.permutation(np.concatenate(blocks))
        targets, self._upcoming = self._upcoming[:count], self._upcoming[count:]
        return targets

    def _info(self) -> dict[str, Any]:
        episodes, circuit = self.episodes, self.circuit
        return {
            "simulations": episodes.simulations.copy(),
            "failed_simulations": episodes.failures.copy(),
            "shortfall": episodes.best_shortfall.copy(),
            **dict(zip(circuit.specs, episodes.best_specs.T.copy(), strict=True)),
            **dict(
                zip(circuit.grid.names, circuit.grid.values(episodes.best_designs).T, strict=True)
            ),
        }
