"""PPO's actor and critic. An `Agent` also serves as the trainer of a group of agents."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np
from gymnasium.spaces import Box, Discrete

from orchestrator import PPO, Config, Experience, Layer, Network, Spaces, UserError, value_at
from orchestrator.toolkit.envs import Array
from orchestrator.toolkit.support import check_format, threads
from orchestrator_numba import epochs
from orchestrator_numba.actions import Ints, draw, outputs_of
from orchestrator_numba.dense import Dense
from orchestrator_numba.epochs import ACTOR, BOTH, CRITIC, LOSSES, run_epoch
from orchestrator_numba.losses import Rollout, Settings
from orchestrator_numba.products import Floats

FORMAT = 1
_FILE = "numba.npz"
_KL_SLACK = 1.5
_WORTH_A_THREAD = 1_000_000
"""The least work, as a rollout's rows times a network's parameters, that gets a second thread. With
less, waking the thread takes longer than it saves."""


class Agent:
    def __init__(self, config: Config, spaces: Spaces, initial: Network | None) -> None:
        self._algo = algo = cast(PPO, config.algo)
        self._threads, self._spaces = config.backend.threads or threads(), spaces
        self.rng, self._updates = np.random.default_rng(config.seed), 0
        action, (inputs,) = spaces.action, spaces.input_shape
        choices = [] if isinstance(action, Box) else getattr(action, "nvec", None)
        self._counts: Ints = np.array(
            [action.n] if isinstance(action, Discrete) else choices, np.int64
        )
        self._width = len(self._counts) or math.prod(action.shape or ())
        outputs, spreads = (int(self._counts.sum()), 0) if len(self._counts) else [self._width] * 2
        hidden = algo.hidden_sizes if algo.critic_hidden_sizes is None else algo.critic_hidden_sizes
        self.actor = Dense.sized([inputs, *algo.hidden_sizes, outputs], algo.activation, spreads)
        self.critic = Dense.sized([inputs + spaces.state_size, *hidden, 1], algo.activation)
        self.log_std = self.actor.memory[self.actor.extra :][:spreads]
        self.log_std[:] = math.log(algo.initial_std)
        _initialise(self.actor, 0.01, self.rng)
        _initialise(self.critic, 1.0, self.rng)
        self._inputs, self._rows = inputs, np.arange(0)
        if initial:
            self._take(initial)

    def noise(self, *shape: int) -> Floats:
        """Random numbers that `draw` turns into actions and their log-probability."""
        source = self.rng.random if len(self._counts) else self.rng.standard_normal
        return source((*shape, self._width + 1), np.float32)

    def draw(self, observations: Array, drawn: Floats) -> Array:
        """The actions, in the form of the action space."""
        inputs, masks = self._split(observations)
        draw(self.actor, self._counts, inputs, masks, self._first_rows(len(inputs)), drawn)
        if not len(self._counts):
            return drawn[:, :-1].copy()
        return (drawn[:, :-1] if self._spaces.action.shape else drawn[:, 0]).astype(np.int64)

    def values(self, critic_inputs: Array) -> Floats:
        return self._outputs(self.critic, self._split(critic_inputs)[0])[:, 0]

    def act(self, observations: Array, critic_inputs: Array) -> tuple[Array, Array, Array]:
        actions = self.draw(observations, drawn := self.noise(len(observations)))
        return actions, drawn[:, -1], self.values(critic_inputs)

    def learn(self, experience: Experience, progress: float) -> Mapping[str, float]:
        size = experience.minibatch_size(self._algo.minibatch_size)
        return self.update(experience, progress, size)

    def update(self, experience: Experience, progress: float, size: int) -> Mapping[str, float]:
        """Run PPO's epochs over the experience, in minibatches of `size` rows."""
        algo, x, count = self._algo, experience, len(experience.values)
        inputs, masks = self._split(x.observations)
        drawn = np.column_stack([x.actions, x.log_probabilities])
        columns = _floats(drawn), _floats(x.advantages), _floats(x.values + x.advantages)
        rollout = Rollout(inputs, self._split(x.critic_inputs)[0], masks, *columns, self._counts)
        schedules = algo.learning_rate, algo.clip_range, algo.entropy_coefficient
        constants = (
            algo.value_coefficient,
            algo.max_grad_norm,
            _KL_SLACK * (algo.kl_stop or math.inf),
        )
        numbers = [*(value_at(each, progress) for each in schedules), *constants]
        settings = Settings._make([*map(float, numbers), size])
        totals, tried, planned = np.zeros(3), 0, -(-count // size)
        for _ in range(algo.epochs):
            board = np.zeros((2, epochs.COLUMNS))
            made = self._run_epoch(rollout, self.rng.permutation(count), settings, board)
            self._updates, own = self._updates + made, min(made + 1, planned)
            totals += *board[ACTOR, LOSSES : LOSSES + 2], board[CRITIC, LOSSES]
            tried += own
            if made < planned:
                break
        losses = dict(zip(("policy", "entropy", "value"), (totals / tried).tolist(), strict=True))
        return losses | {"kl": float(board[ACTOR, LOSSES + 2] / own)}

    def network(self) -> Network:
        actor, critic = (self._layers(each) for each in (self.actor, self.critic))
        if len(self._counts):
            return Network("categorical", actor, critic, live=self._best)
        log_std = Layer(np.zeros_like(actor[-1].weight), self.log_std.copy())
        return Network("gaussian", actor, critic, log_std, self._best)

    def save(self, folder: Path, **more: Array) -> None:
        state = {"format": FORMAT, "updates": self._updates, "rng": self.rng.bit_generator.state}
        arrays = {name: np.array(view) for name, view in self._named().items()} | more
        np.savez(folder / _FILE, allow_pickle=False, state=json.dumps(state), **arrays)

    def restore(self, folder: Path) -> None:
        saved = read_saved(folder)
        state = json.loads(str(saved["state"]))
        check_format(state, FORMAT, folder / _FILE)
        self._updates, self.rng.bit_generator.state = state["updates"], state["rng"]
        for name, view in self._named().items():
            view[...] = saved[name]

    def _named(self) -> dict[str, Floats]:
        """What a checkpoint holds, by names that do not depend on the layout of the memory."""
        views, actor = {}, self.actor
        for block, kind in ((0, "value"), (2, "first_moment"), (3, "second_moment")):
            for name, net in (("actor", actor), ("critic", self.critic)):
                for index, (weight, bias) in enumerate(net.arrays(block)):
                    views[f"{name}.{index}.weight.{kind}"] = weight
                    views[f"{name}.{index}.bias.{kind}"] = bias
            spreads = actor.memory[block * actor.size + actor.extra :][: len(self.log_std)]
            views[f"log_std.{kind}"] = spreads
        return views

    def _run_epoch(self, rollout: Rollout, order: Ints, settings: Settings, board: Array) -> int:
        given = (self.actor, self.critic), rollout, order, settings, self._updates, board
        work = len(order) * min(self.actor.size, self.critic.size)
        # The first call loads the kernel and uses one thread: if loading failed in one of two
        # threads, the other would wait for it for ever.
        if self._threads < 2 or work < _WORTH_A_THREAD or not getattr(run_epoch, "overloads", 1):
            return run_epoch(*given, BOTH)
        try:
            other = _helper().submit(run_epoch, *given, CRITIC)
            made = run_epoch(*given, ACTOR)
        except BaseException:  # Ctrl-C came between the two calls.
            board[ACTOR, epochs.NORMS : epochs.NORMS + 2] = epochs.STOP
            board[ACTOR, epochs.TURN] = math.inf
            raise
        other.result()
        return made

    def _split(self, rows: Array) -> tuple[Floats, Floats]:
        """Split rows of `[observation, mask, state]` into the network's inputs and the mask."""
        rows, first, size = _floats(rows), self._inputs, self._spaces.mask_size
        if not size:
            return rows, np.empty((len(rows), 0), np.float32)
        mask = slice(first, first + size)
        return _floats(np.delete(rows, mask, axis=1)), _floats(rows[:, mask])

    def _first_rows(self, count: int) -> Ints:
        if len(self._rows) < count:
            self._rows = np.arange(count)
        return self._rows

    def _outputs(self, net: Dense, inputs: Floats) -> Floats:
        outputs = np.empty((len(inputs), net.layers[-1]["outputs"]), np.float32)
        outputs_of(net, inputs, self._first_rows(len(inputs)), outputs)
        return outputs

    def _best(self, observations: Array) -> Array:
        inputs, masks = self._split(observations)
        outputs = self._outputs(self.actor, inputs)
        if not len(self._counts):
            return outputs.clip(-1, 1)
        logits = np.where(masks > 0, outputs, -np.inf) if masks.size else outputs
        parts = np.split(logits, self._counts.cumsum()[:-1], axis=1)
        best = np.column_stack([each.argmax(axis=1) for each in parts])
        return best if self._spaces.action.shape else best[:, 0]

    def _layers(self, net: Dense) -> list[Layer]:
        names = [self._algo.activation] * (len(net.layers) - 1) + ["none"]
        return [
            Layer(x.copy(), y.copy(), name)
            for (x, y), name in zip(net.arrays(), names, strict=True)
        ]

    def _take(self, network: Network) -> None:
        """Copy a stored network's weights. Its critic is skipped if it has another shape, as when
        only one of the two critics is centralized."""
        if network.encoder or not _copy(network.actor, self.actor):
            raise UserError("The policy to start from has other layers than this run's network.")
        if not network.critic_encoder:
            _copy(network.critic, self.critic)
        if network.log_std is not None:
            self.log_std[:] = network.log_std.bias


def read_saved(folder: Path) -> dict[str, Array]:
    with np.load(folder / _FILE) as archive:
        return dict(archive)


def _floats(array: Array) -> Floats:
    """A contiguous, writable float32 array. numba would recompile for a read-only one."""
    array = np.ascontiguousarray(array, np.float32)
    return array if array.flags.writeable else array.copy()


def _initialise(net: Dense, last_gain: float, rng: np.random.Generator) -> None:
    """Orthogonal weights (Saxe et al., 2014), with the gains that SB3 has."""
    for index, (weight, _) in enumerate(net.arrays(), 1):
        basis, triangle = np.linalg.qr(rng.standard_normal(sorted(weight.shape, reverse=True)))
        basis *= np.sign(triangle.diagonal())
        gain = last_gain if index == len(net.layers) else math.sqrt(2)
        weight[...] = gain * (basis if basis.shape == weight.shape else basis.T)


def _copy(layers: Sequence[Layer], net: Dense) -> bool:
    """Copy the layers into `net` if all their shapes fit, and return whether they did."""
    if [each.weight.shape for each in layers] != [weight.shape for weight, _ in net.arrays()]:
        return False
    for layer, (weight, bias) in zip(layers, net.arrays(), strict=True):
        weight[...], bias[...] = layer.weight, layer.bias
    return True


@cache
def _helper() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


os.register_at_fork(after_in_child=_helper.cache_clear)  # A forked process lacks its thread.
