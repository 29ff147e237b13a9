"""Any task's env as one batch: next-step autoreset, and `reset_mask` and `cases` as options."""

import copy
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from orchestrator.envs.bounds import Bounds
from orchestrator.envs.cartpole import CartPoles
from orchestrator.envs.masks import method_of
from orchestrator.envs.scorekeeping import Env, Scorekeeper, Step
from orchestrator.envs.snapshots import check_picklable
from orchestrator.envs.wrappers import needs_single_envs, wrap
from orchestrator.policy.layout import Array
from orchestrator.roles.task import Case, Task
from orchestrator.support.errors import RunError, UserError
from orchestrator.support.pickling import renaming
from orchestrator.support.resumable import Resumable, restored, state_of

log = logging.getLogger(__name__)
Batch = VectorEnv[Any, Any, Any]
BatchStep = tuple[Any, Array, Array, Array, dict[str, Any]]
SAME_STEP = (
    "The vector env resets a copy in the same step that ends its episode. Let the step after do "
    "nothing but reset, with a reward of 0; or set metadata['autoreset_mode'] to "
    "AutoresetMode.SAME_STEP and give info['final_obs']; or return one plain env from make_env."
)


def local_batch(task: Task, copies: int) -> Batch:
    one_by_one = needs_single_envs(task.wrappers)
    first = task.make_env(1 if one_by_one else copies)
    if isinstance(first, VectorEnv) and not one_by_one:
        if is_native(first):
            return with_copies(first, copies)
        first.close()
        first = task.make_env(1)
    envs = [first, *(task.make_env(1) for _ in range(copies - 1))]
    return Copies([wrap(as_single(env), task.wrappers) for env in envs])


def is_native(env: Batch) -> bool:
    """Whether it may be used as it is. Any other is adapted, as batches of one copy each.

    Gymnasium's own vector envs know nothing of cases, and some ignore `reset_mask`.
    """
    families = (base.__module__ for base in type(env.unwrapped).__mro__ if base is not VectorEnv)
    is_gymnasiums = any(module.startswith("gymnasium.") for module in families)
    return _autoreset_mode(env) is AutoresetMode.NEXT_STEP and not is_gymnasiums


def _autoreset_mode(env: Batch) -> AutoresetMode:
    return AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))


def shows_same_step(env: Batch, ended: Array, rewards: Array, done: Array) -> bool:
    """Whether a step that should only have reset the `ended` copies was a real one for them."""
    if "autoreset_mode" in env.metadata:  # Trust an env that declares its mode.
        return False
    return bool(rewards[ended].any() or done[ended].any())


def with_copies(env: Batch, copies: int) -> Batch:
    if env.num_envs != copies:
        env.close()
        raise UserError(
            f"make_env({copies}) gave a vector env of {env.num_envs} copies. It must have as many "
            "as were asked for."
        )
    return env


def as_single(env: Env | Batch) -> Env:
    return Unbatched(with_copies(env, 1)) if isinstance(env, VectorEnv) else env


def info_row(info: dict[str, Any], index: int) -> dict[str, Any]:
    """One copy's share of a batch's info."""
    return {
        key: info_row(values, index) if isinstance(values, dict) else values[index]
        for key, values in info.items()
        if not (str(key).startswith("_") and key[1:] in info)
        and (f"_{key}" not in info or info[f"_{key}"][index])
    }


def add_info(infos: dict[str, Any], row: dict[str, Any], index: int, copies: int) -> dict[str, Any]:
    """Put one copy's info into a batch's, in Gymnasium's form.

    Gymnasium types a column by its first value, so after one copy's 0 another's 0.5 is cut, and an
    array of another length is an error. Objects hold anything.
    """
    for key, value in row.items():
        if key not in infos:
            infos[key] = {} if isinstance(value, dict) else np.zeros(copies, object)
            infos[f"_{key}"] = np.zeros(copies, bool)
        if not isinstance(infos[key], dict):
            infos[key][index] = value
        elif isinstance(value, dict):
            add_info(infos[key], value, index, copies)
        infos[f"_{key}"][index] = True
    return infos


class Copies(Resumable, SyncVectorEnv):
    """Gymnasium's batch of plain envs, with a case for each copy at a reset."""

    saved: ClassVar = {"envs": "envs", "env_obs": "_env_obs", "autoreset_envs": "_autoreset_envs"}
    _poles: CartPoles | None = None

    def __init__(self, envs: Sequence[Env]) -> None:
        makers: list[Callable[[], Env]] = [(lambda env=env: env) for env in envs]  # type: ignore[misc]
        super().__init__(makers)
        self.env_fns = []
        self.time_limit = envs[0].spec.max_episode_steps if envs[0].spec else None
        self._poles = CartPoles.of(self.envs)

    def plain_envs(self) -> list[Env]:
        """The plain envs. This turns off CartPole's fast path, since the caller may change them."""
        if self._poles:
            self._poles.write()
        self._poles = None
        return self.envs

    def step(self, actions: Any) -> Any:
        """Step as `SyncVectorEnv` does, without the overhead that outweighs a small env's step."""
        info: dict[str, Any] = {}
        if self._poles:
            observations, rewards, terminated, cut = self._poles.step(actions, self._autoreset_envs)
            self._env_obs = observations.copy()  # type: ignore[assignment]
        else:
            count = self.num_envs
            rewards, terminated, cut = np.zeros(count), np.zeros(count, bool), np.zeros(count, bool)
            each = zip(self.envs, iterate(self.action_space, actions), strict=True)
            for i, (env, action) in enumerate(each):
                if self._autoreset_envs[i]:
                    self._env_obs[i], row = env.reset()
                else:
                    self._env_obs[i], rewards[i], terminated[i], cut[i], row = env.step(action)
                add_info(info, row, i, count)
            observations = self._joined()
        self._terminations, self._autoreset_envs = terminated.copy(), terminated | cut
        return observations, rewards, terminated, cut, info

    def _joined(self) -> Any:
        space = self.single_observation_space
        if isinstance(space, gym.spaces.Box):
            joined = np.array(self._env_obs)
            if joined.dtype == space.dtype and joined.shape[1:] == space.shape:
                return joined
        return concatenate(space, self._env_obs, create_empty_array(space, self.num_envs))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        options = options or {}
        mask = options.get("reset_mask", np.ones(self.num_envs, bool))
        cases = options.get("cases")
        info: dict[str, Any] = {}
        for index in np.flatnonzero(mask).tolist():
            case: Case = (cases and cases[index]) or {}
            own_seed = None if seed is None else seed + index
            own_seed = int(case["seed"]) if "seed" in case else own_seed
            own_options = {"case": case} if set(case) - {"seed"} else None
            if isinstance(env := self.envs[index], Scorekeeper):
                env.plays_whole_games = cases is not None  # training gives no cases
            self._env_obs[index], row = env.reset(seed=own_seed, options=own_options)
            add_info(info, row, index, self.num_envs)
            if self._poles:
                self._poles.read(index)
        self._autoreset_envs[mask] = False
        return self._joined(), info

    def action_masks(self) -> list[Any] | None:
        """Each copy's mask, or None if no copy has one. A copy that has terminated is not asked."""
        methods = [method_of(env) for env in self.envs]
        has_ended = self._terminations & self._autoreset_envs
        pairs = zip(methods, has_ended, strict=True)
        masks = [None if ended else ask() for ask, ended in pairs] if methods[0] else None
        return masks if masks and any(x is not None for x in masks) else None

    def get_state(self) -> dict[str, Any]:
        check_picklable(self.envs[0])
        if self._poles:
            self._poles.write()
        return super().get_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        for new, env in zip(self.envs, state["envs"], strict=True):
            built, loaded = new.unwrapped, env.unwrapped
            if isinstance(built, Unbatched):
                loaded.batch = restored(built.batch, loaded.batch)
            if not (isinstance(built, Unbatched) and loaded.batch is built.batch):
                new.close()  # type: ignore[no-untyped-call]
        super().set_state(state)
        self._poles = CartPoles.of(self.envs)


class Unbatched(gym.Env[Any, Any]):
    """A vector env of one copy as a plain env, so that Gymnasium's wrappers apply."""

    begun: tuple[Any, dict[str, Any]] | None = None
    """The start of the episode that a same-step reset has already begun."""
    __setstate__ = renaming("_batch", "batch")

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space
        self.render_mode, self.metadata = batch.render_mode, dict(batch.metadata)

    def _only(self, observations: Any) -> Any:
        return copy.deepcopy(next(iterate(self.batch.observation_space, observations)))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        begun, self.begun = self.begun, None
        if begun and seed is None and not options:
            return begun
        # Gymnasium's vector envs hand the options to a plain env, which reads `case`.
        options = {**options, "cases": [options["case"]]} if options else None
        observations, info = self.batch.reset(seed=seed, options=options)
        return self._only(observations), info_row(info, 0)

    def step(self, action: Any) -> Step:
        observations, rewards, ended, cut, info = self.batch.step(np.asarray(action)[None])
        observation, row = self._only(observations), info_row(info, 0)
        if "final_obs" in row:
            self.begun = observation, row
            observation, row = row.pop("final_obs"), row.pop("final_info", {})
        elif (ended[0] or cut[0]) and _autoreset_mode(self.batch) is AutoresetMode.SAME_STEP:
            raise UserError(SAME_STEP)
        return observation, float(rewards[0]), bool(ended[0]), bool(cut[0]), row

    def action_masks(self) -> Any:
        masks = getattr(self.batch, "action_masks", lambda: None)()
        return None if masks is None else masks[0]

    def render(self) -> Any:
        return (self.batch.render() or [None])[0]

    def close(self) -> None:
        self.batch.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"batch": state_of(self.batch)}  # `Copies.set_state` undoes this.


class BoundsGuard(Resumable):
    """Applies `env.out_of_bounds` to each batch of observations."""

    saved: ClassVar = {"first_fault": "first_fault"}

    def __init__(self, task: Task, space: gym.Space[Any], quiet: bool = False) -> None:
        self.bounds, self._rule, self._quiet = Bounds(space), task.out_of_bounds, quiet
        self.first_fault: str | None = None

    def __call__(self, observations: Any) -> Any:
        fault = self.bounds.fault(observations)
        if fault is None:
            return observations
        if not self.bounds.is_finite(observations):
            raise RunError(f"The env's {fault}. Nothing can be learnt from it: fix the env.")
        if self._rule == "stop":
            raise RunError(f"The env's {fault}, and env.out_of_bounds=stop.")
        self.warn(fault)
        return self.bounds.clip(observations) if self._rule == "clip" else observations

    def warn(self, fault: str) -> None:
        if self.first_fault is None and not self._quiet:
            advice = "Widen its space, or set env.out_of_bounds=clip or stop. This is said once."
            then = "Such values are clipped." if self._rule == "clip" else advice
            log.warning("The env's %s. %s", fault, then)
        self.first_fault = self.first_fault or fault
