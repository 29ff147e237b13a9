"""What chooses the actions: a stored policy, chance, or the user's own callable.

Each episode has a generator of its own, so it plays out the same in a batch of any size.
"""

import contextlib
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from orchestrator.envs.batch import Batch
from orchestrator.envs.spaces import action_layout
from orchestrator.evaluation.playing import Decide
from orchestrator.policy.layout import ActionDecoder, Array
from orchestrator.policy.policy import Decision, Policy
from orchestrator.support.errors import UserError
from orchestrator.support.nests import each_array, take

_ACTIONS = 1
"""Sets the actions' stream apart from the env's, which the same number may seed."""


class Generators:
    def __init__(self, seed: int, copies: int) -> None:
        self._seed, self._rngs = seed, [np.random.default_rng(0)] * copies

    def __call__(self, starts: Array, playing: Array) -> list[np.random.Generator]:
        for row in np.flatnonzero(starts & (playing >= 0)):
            self._rngs[row] = np.random.default_rng([self._seed + playing[row], _ACTIONS])
        return self._rngs


def stored(policy: Policy, generators: Generators | None) -> Decide:
    def decide(observations: Any, state: Any, starts: Array, playing: Array) -> Decision:
        rngs = generators(starts, playing) if generators else None
        return policy.act(observations, state, starts, rngs)

    return decide


def uniform(env: Batch, generators: Generators) -> Decide:
    layout = action_layout(env.single_action_space)
    decode = ActionDecoder(layout)
    widths = np.full(len(layout["low"]), 2) if decode.is_box else np.array(layout["counts"])

    def decide(_: Any, __: Any, starts: Array, playing: Array) -> Decision:
        draws = np.array([rng.random(len(widths)) for rng in generators(starts, playing)]) * widths
        actions = decode(draws - 1 if decode.is_box else draws.astype(int))
        log_probabilities = np.full(len(starts), -np.log(widths).sum())
        return Decision(actions, log_probabilities, np.full(len(starts), np.nan), None)

    return decide


class Own:
    """Calls the user's function once per running episode, with that episode's state."""

    def __init__(
        self, policy: Callable[..., Any], env: Batch, generators: Generators, history: int | None
    ) -> None:
        self._policy, self._generators, self._history = policy, generators, history
        self._extras, self._is_class = _extras(policy), inspect.isclass(policy)
        self._space, copies = env.single_action_space, env.num_envs
        layout = action_layout(self._space)
        self._idle = ActionDecoder(layout)(np.zeros((copies, math.prod(layout["shape"])), int))
        self._functions = [policy] * copies
        self._states: list[Any] = [None] * copies
        self._recent: list[Any] = [None] * copies

    def __call__(self, observations: Any, _: Any, starts: Array, playing: Array) -> Decision:
        actions, rngs = self._idle.copy(), self._generators(starts, playing)
        log_probabilities, values = np.full((2, len(starts)), np.nan)
        for row in np.flatnonzero(playing >= 0).tolist():
            if starts[row]:
                self._states[row] = self._recent[row] = None
                if self._is_class:
                    self._functions[row] = self._policy()
            given = {"state": self._states[row], "rng": rngs[row]}
            answer = self._functions[row](
                self._seen(row, take(observations, row)), **{k: given[k] for k in self._extras}
            )
            action, log_probabilities[row], values[row], self._states[row] = self._read(answer)
            actions[row] = self._checked(action)
        return Decision(actions, log_probabilities, values, None)

    def _seen(self, row: int, observation: Any) -> Any:
        """A copy, as the function may write into it."""
        if self._history is None:
            return each_array(lambda array: array.copy(), observation)
        earlier = self._recent[row] or [observation] * self._history
        self._recent[row] = [*earlier[1:], observation]
        return each_array(lambda *arrays: np.stack(arrays), *self._recent[row])

    def _read(self, answer: Any) -> tuple[Any, Any, Any, Any]:
        if isinstance(answer, Decision):
            return answer
        if "state" not in self._extras:
            return answer, math.nan, math.nan, None
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise UserError(
                f"The policy takes `state` and returned {answer!r}. Return (action, state)."
            )
        return answer[0], math.nan, math.nan, answer[1]

    def _checked(self, action: Any) -> Any:
        with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            cast = np.asarray(action).astype(self._idle.dtype)
            is_kept = cast.dtype.kind == "f" or np.array_equal(cast, action)
            if is_kept and self._space.contains(cast):
                return cast
        raise UserError(
            f"The policy returned the action {action!r}, which is not in {self._space}. Return one "
            "action, for one observation, within that space."
        )


def _extras(policy: Callable[..., Any]) -> Sequence[str]:
    """Which of `state` and `rng` the callable asks for."""
    is_class = inspect.isclass(policy)
    try:
        signature = inspect.signature(policy() if is_class else policy)
        extras = [name for name in ("state", "rng") if name in list(signature.parameters)[1:]]
        signature.bind(None, **dict.fromkeys(extras))
    except ValueError:  # compiled, with no signature to read
        return []
    except TypeError as error:
        raise UserError(
            f"policy={getattr(policy, '__name__', policy)} cannot be used ({error}). It must take "
            "an observation and may take `state` and `rng`. A class is made with no arguments."
        ) from error
    return extras
