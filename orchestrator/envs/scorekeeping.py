"""Keeps the env's own score beneath wrappers that change its rewards or end its episodes early.

A game is one episode of the env beneath the wrappers. Atari's lives make several episodes of it:
the learner sees those, and every reported return is the whole game's.
"""

import copy
import logging
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from orchestrator.policy.layout import Array
from orchestrator.support.errors import warn_once
from orchestrator.support.pickling import renaming

log = logging.getLogger(__name__)
Env = gym.Env[Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
_RAW_REWARD = "orchestrator_raw_reward"
_GOES_ON = "orchestrator_game_goes_on"
_CUT_SHORT = (
    "A wrapper ends episodes before the env does, and then restarts the env. The return of such an "
    "episode counts only the steps up to that end. A game with lives is still played whole in "
    "validation and test."
)


def raw_rewards(rewards: Array, info: dict[str, Any]) -> Array:
    """A batch's rewards as they were before the user's own wrappers."""
    if _RAW_REWARD not in info:
        return np.asarray(rewards, np.float64)
    return np.asarray(info[_RAW_REWARD], np.float64).reshape(rewards.shape)


def games_going_on(info: dict[str, Any]) -> Array:
    """The copies whose game outlives the end of an episode, or the reset, that gave this info."""
    return np.asarray(info.get(_GOES_ON, False), bool)


class _Restart(Exception):
    """A wrapper asked for a new game while the running one was to be kept."""


class Tally(gym.Wrapper[Any, Any, Any, Any]):
    """Adds up the env's own rewards beneath the wrappers, even for steps taken inside a reset."""

    # The defaults are on the class so that envs in older checkpoints have them too.
    earned = 0.0
    """Reward earned in the running game, and not yet reported."""
    earned_earlier = 0.0
    """Reward earned in earlier games, and not yet reported."""
    last_step: Step | None = None
    is_over = has_restarted = False
    was_cut_short = False
    """A game was restarted before it was over."""
    is_kept = False
    """While set, a reset is refused."""
    is_abandoned = False
    """Until the next reset, a step only tells the wrappers that the game is over."""

    def step(self, action: Any) -> Step:
        if self.is_abandoned and self.last_step:
            return self.last_step[0], 0.0, True, True, dict(self.last_step[4])
        self.last_step = step = self.env.step(action)
        self.earned += float(step[1])
        self.is_over = bool(self.is_over or step[2] or step[3])
        return step

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if self.is_kept:
            raise _Restart
        self.was_cut_short |= not (self.is_over or self.has_restarted)
        self.earned_earlier, self.earned = self.earned_earlier + self.earned, 0.0
        self.is_over, self.is_abandoned, self.has_restarted = False, False, True
        return self.env.reset(seed=seed, options=options)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"last_step": None}  # an info may hold what cannot be pickled


class Scorekeeper(gym.Wrapper[Any, Any, Any, Any]):
    """The outermost wrapper. It adds the raw reward, and whether the game goes on, to the info."""

    plays_whole_games = False
    """For evaluation: an episode is a game, however many the wrappers make of it."""
    was_ended_early = False
    __setstate__ = renaming("_tally", "tally")

    def __init__(self, env: Env, tally: Tally) -> None:
        super().__init__(env)
        self.tally = tally

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        tally = self.tally
        # Wrappers would go on with the running game, and so ignore the seed or the case.
        needs_new_game = seed is not None or self.plays_whole_games
        tally.is_abandoned = needs_new_game and tally.last_step is not None
        tally.has_restarted = tally.was_cut_short = False
        observation, info = self.env.reset(seed=seed, options=options)
        if tally.is_abandoned:  # Only a step tells these wrappers that the game is over.
            self.env.step(self.action_space.sample())
            observation, info = self.env.reset(seed=seed, options=options)
            tally.is_abandoned = False
        if self.was_ended_early and tally.was_cut_short:
            warn_once(log, _CUT_SHORT)
        self.was_ended_early = False
        earned, tally.earned_earlier = tally.earned_earlier, 0.0
        return observation, {**info, _RAW_REWARD: earned, _GOES_ON: not tally.has_restarted}

    def step(self, action: Any) -> Step:
        tally = self.tally
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self.plays_whole_games and (terminated or truncated) and not tally.is_over:
            observation, terminated, truncated = self._play_on(observation, terminated, info)
        self.was_ended_early = terminated and not tally.is_over
        earned = tally.earned_earlier + tally.earned
        tally.earned_earlier = tally.earned = 0.0
        info = {**info, _RAW_REWARD: earned, _GOES_ON: not tally.is_over}
        return observation, reward, terminated, truncated, info

    def _play_on(
        self, observation: Any, terminated: bool, info: dict[str, Any]
    ) -> tuple[Any, bool, bool]:
        """Reset the wrappers as training does, which may press the button for the next life.

        If they ask for a new game, the episode was ended by a time limit or a rule of the user's
        task, and it stays ended. After a lost life, play always goes on.
        """
        tally, observation, stands = self.tally, copy.deepcopy(observation), False
        tally.is_kept = True
        try:
            observation, _ = self.env.reset()
        except _Restart:
            stands = not (terminated and _has_lives(self.unwrapped, info))
        tally.is_kept = False
        if tally.is_over and tally.last_step:
            return observation, *tally.last_step[2:4]
        return observation, stands and terminated, stands and not terminated


def _has_lives(env: Env, info: dict[str, Any]) -> bool:
    return "lives" in info or hasattr(env, "lives") or hasattr(env, "ale")
