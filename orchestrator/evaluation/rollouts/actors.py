"""What chooses the actions: a stored policy, chance, or the user's own callable.

Each agent has a generator of its own, so an episode plays out the same in a batch of any size.
"""

import contextlib
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, takewhile
from typing import Any

import numpy as np

from orchestrator.envs.masks import allowed_choices
from orchestrator.envs.scenes import Decide, idle_actions
from orchestrator.envs.spaces import action_layout
from orchestrator.evaluation.playing import CaseRunner
from orchestrator.policy.layout import ActionDecoder, Array
from orchestrator.policy.policy import Decision, Policy
from orchestrator.roles.agents import Group
from orchestrator.support.errors import UserError
from orchestrator.support.nests import each_array, take

_ACTIONS = 1
"""Part of the actions' seed, so that they differ from the env's numbers under the same seed."""


class Generators:
    """A random generator for each agent of a group, seeded by its case, slot and first step."""

    def __init__(self, seed: int, runner: CaseRunner, name: str) -> None:
        self._seed, self._runner, self._name = seed, runner, name
        earlier = takewhile(name.__ne__, groups := runner.scenes.groups)
        self._first_slot = sum(groups[other].slots for other in earlier)
        self._rngs: dict[tuple[int, int], np.random.Generator] = {}

    def __call__(self, starts: Array) -> list[np.random.Generator]:
        """One for each agent that is present."""
        scenes, playing = self._runner.scenes, self._runner.playing
        places = [(x, y) for x, y in np.argwhere(scenes.view[self._name].present).tolist()]
        for scene, slot in compress(places, starts):
            arrival = self._first_slot + slot, scenes.lengths[scene]
            seed = [self._seed + max(playing[scene], 0), _ACTIONS, *arrival]
            self._rngs[scene, slot] = np.random.default_rng(seed)
        return [self._rngs[place] for place in places]

    def have_a_case(self) -> Array:
        """Which of those agents are not in an idle scene."""
        scenes, _ = self._runner.scenes.view[self._name].present.nonzero()
        return np.asarray(self._runner.playing[scenes] >= 0)


def sampling(policy: Policy, generators: Generators) -> Decide:
    def decide(seen: Any, state: Any, starts: Array, masks: Array | None) -> Decision:
        return policy.act(seen, state, starts, generators(starts), masks)

    return decide


def uniform(group: Group, generators: Generators) -> Decide:
    layout = action_layout(group.action_space)
    decode = ActionDecoder(layout)
    widths = np.full(len(layout["low"]), 2) if decode.is_box else np.array(layout["counts"])

    def decide(_: Any, __: Any, starts: Array, masks: Array | None) -> Decision:
        draws = np.array([rng.random(len(widths)) for rng in generators(starts)])
        chosen = draws * widths - 1 if decode.is_box else (draws * widths).astype(int)
        log_probabilities = np.full(len(starts), -np.log(widths).sum())
        if masks is not None:
            chosen, log_probabilities = allowed_choices(masks, layout["counts"], draws)
        return Decision(decode(chosen), log_probabilities, np.full(len(starts), np.nan), None)

    return decide


@dataclass
class _Memory:
    """What is kept for one agent between two calls of the user's function."""

    function: Callable[..., Any]
    state: Any = None
    recent: list[Any] | None = None


class UserPolicy:
    """Calls the user's function once for each agent, with that agent's state."""

    def __init__(
        self, policy: Callable[..., Any], group: Group, generators: Generators, history: int | None
    ) -> None:
        self._policy, self._generators, self._history = policy, generators, history
        self._extras, self._is_class = _extras(policy), inspect.isclass(policy)
        self._space, self._idle = group.action_space, idle_actions(group, 1)[0, :1]

    def __call__(
        self, observations: Any, memories: Any, starts: Array, masks: Array | None
    ) -> Decision:
        actions, rngs = self._idle.repeat(len(starts), 0), self._generators(starts)
        log_probabilities, values = np.full((2, len(starts)), np.nan)
        memories = np.empty(len(starts), object) if memories is None else memories
        for row in np.flatnonzero(self._generators.have_a_case()).tolist():
            if starts[row]:
                memories[row] = _Memory(self._policy() if self._is_class else self._policy)
            memory = memories[row]
            given = {"state": memory.state, "rng": rngs[row]}
            given["mask"] = None if masks is None else masks[row]
            answer = memory.function(
                self._seen(memory, take(observations, row)), **{k: given[k] for k in self._extras}
            )
            action, log_probabilities[row], values[row], memory.state = self._read(answer)
            actions[row] = self._checked(action)
        return Decision(actions, log_probabilities, values, memories)

    def _seen(self, memory: _Memory, observation: Any) -> Any:
        if self._history is None:
            return observation
        memory.recent = [*(memory.recent or [observation] * self._history)[1:], observation]
        return each_array(lambda *arrays: np.stack(arrays), *memory.recent)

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
    """Which of `state`, `rng` and `mask` the callable asks for."""
    is_class = inspect.isclass(policy)
    try:
        signature = inspect.signature(policy() if is_class else policy)
        after_first = list(signature.parameters.values())[1:]
        extras = [x.name for x in after_first if x.name in ("state", "rng")]
        # A `mask` parameter with a default is the callable's own, so it is not filled in.
        extras += [x.name for x in after_first if x.name == "mask" and x.default is x.empty]
        signature.bind(None, **dict.fromkeys(extras))
    except ValueError:  # compiled, with no signature to read
        return []
    except TypeError as error:
        raise UserError(
            f"policy={getattr(policy, '__name__', policy)} cannot be used ({error}). It must take "
            "an observation and may take `state`, `rng` and `mask`. A class is made with no "
            "arguments."
        ) from error
    return extras
