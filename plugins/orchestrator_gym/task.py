"""A Gymnasium env by its id, or a class of the user's own."""

from __future__ import annotations

import difflib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from orchestrator import Task, UserError
from orchestrator.toolkit.support import locate, unknown
from orchestrator_gym import registries
from orchestrator_gym.makers import check_kwargs, rendering

if TYPE_CHECKING:
    import gymnasium as gym


@dataclass
class GymTask(Task):
    """Observation, action, reward and end are the env's own. A case is a seed."""

    id: str = ""
    """A registered id (`Pendulum-v1`, `module:Name-v0`), or a class as `module:MyEnv`."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """The env's arguments."""

    def __post_init__(self) -> None:
        if not self.id:
            raise UserError("env=gym needs an id, as in env.id=Pendulum-v1 or my_module:MyEnv.")

    def code_names(self) -> list[str]:
        # Gymnasium's bridges to the old Gym import whatever their arguments name.
        return [self.id] if ":" in self.id or self.id.startswith("GymV2") else []

    def make_env(self, copies: int) -> gym.Env[Any, Any]:
        import gymnasium as gym

        if self.simulator is not None:
            raise UserError(f"{self.id} runs by itself and takes no simulator. Leave that out.")
        module, _, name = self.id.rpartition(":")
        if module:
            locate(f"{module}:__name__")  # importing it may register the id
        try:
            if module and name not in gym.registry:
                return self._construct(locate(self.id))
            return self._make(name)
        except (ImportError, gym.error.DependencyNotInstalled) as error:
            raise UserError(f"env.id={self.id} needs a package that is missing: {error}") from error

    def _make(self, name: str) -> gym.Env[Any, Any]:
        import gymnasium as gym

        if name not in gym.registry:
            registries.register(registries.GYMNASIUM, name)
        if name not in gym.registry:
            raise self._unknown(name, gym.registry)
        # The core's checker finds more than Gymnasium's, and reports each fault once.
        settings = {"disable_env_checker": True, **rendering(gym.make, self.renders), **self.kwargs}
        if self.wrappers.max_episode_steps:
            settings["max_episode_steps"] = self.wrappers.max_episode_steps
        try:
            return gym.make(name, **settings)
        except TypeError as error:
            if "unexpected keyword argument" not in str(error):
                raise
            reason = str(error).partition(" was raised from")[0]
            raise UserError(f"env.kwargs={self.kwargs} does not fit {name}: {reason}.") from error

    def _unknown(self, name: str, known: Collection[str]) -> UserError:
        import pettingzoo

        if name in pettingzoo.aec_registry or registries.is_from(registries.PETTINGZOO, name):
            return UserError(f"{name} has several agents. Write env=pettingzoo env.id={name}")
        # Spelling alone would take `Pong-v5` for `Ant-v5`.
        stems = {
            known_id: known_id.rpartition("/")[2].rpartition("-v")[0].lower() for known_id in known
        }
        own = name.rpartition("/")[2].partition("-v")[0].lower()
        if close := difflib.get_close_matches(own, set(stems.values()), n=1, cutoff=0.8):
            return unknown("env.id", name, [x for x, stem in stems.items() if stem == close[0]])
        return UserError(
            f"Unknown env.id '{name}'. If a package registers it when it is imported, write "
            f"env.id=PACKAGE:{name}. Atari's ids begin with ALE/."
        )

    def _construct(self, maker: Any) -> gym.Env[Any, Any]:
        import gymnasium as gym

        check_kwargs(self.id, maker, self.kwargs)
        env = maker(**rendering(maker, self.renders) | self.kwargs)
        if hasattr(env, "possible_agents") and not isinstance(env, gym.Env):
            raise UserError(f"{self.id} has several agents. Write env=pettingzoo env.id={self.id}")
        if not isinstance(env, gym.Env):
            raise UserError(
                f"env.id={self.id} gave a {type(env).__name__}, which must be a subclass of "
                "gymnasium.Env. For a class of the old Gym, write `import gymnasium as gym`."
            )
        return env
