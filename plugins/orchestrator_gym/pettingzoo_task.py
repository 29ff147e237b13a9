"""`env=pettingzoo`: any PettingZoo parallel env."""

import functools
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from orchestrator import MultiAgentTask, Scenes, UserError
from orchestrator.toolkit.support import locate, unknown
from orchestrator_gym import registries
from orchestrator_gym.makers import check_kwargs, rendering


@dataclass
class PettingZooTask(MultiAgentTask):
    """Observations, actions, rewards and ends are the env's own. A case is a seed."""

    id: str = ""
    """A registered id, a module with a function `parallel_env`, or a class as `module:Name`."""
    kwargs: dict[str, Any] = field(default_factory=dict)
    """The env's arguments."""
    members: dict[str, list[str]] = field(default_factory=dict)
    """Patterns of agents' names by group. Other agents are grouped by their names' stems."""

    def __post_init__(self) -> None:
        if not self.id:
            raise UserError(
                "env=pettingzoo needs an id, as in env.id=sisl/pursuit-v6 or my_module:MyEnv."
            )

    def code_names(self) -> list[str]:
        return [self.id] if self._is_code() else []

    def make_scenes(self, copies: int) -> Scenes:
        from pettingzoo import AECEnv, ParallelEnv

        from orchestrator_gym.pettingzoo_scenes import ParallelScenes

        if self.simulator is not None:
            raise UserError(f"{self.id} runs by itself and takes no simulator. Leave that out.")
        maker = self._maker()
        check_kwargs(self.id, maker, self.kwargs)
        kwargs = rendering(maker, self.renders) | self.kwargs
        envs = [maker(**kwargs) for _ in range(copies)]
        if isinstance(envs[0], AECEnv):
            raise self._takes_turns()
        if not isinstance(envs[0], ParallelEnv):
            raise UserError(
                f"env.id={self.id} gave a {type(envs[0]).__name__}, which must be a "
                "pettingzoo.ParallelEnv."
            )
        return ParallelScenes(envs, self.members, self.needs_state, self.action_mask)

    def _is_code(self) -> bool:
        return "/" not in self.id or ":" in self.id

    def _maker(self) -> Any:
        import pettingzoo

        if ":" in self.id:
            return locate(self.id)
        looks_like_mpe = registries.is_from(registries.PETTINGZOO, self.id)
        # A module of the user's own may have the name of one of MPE's envs.
        is_mpe = looks_like_mpe and not (self.id.isidentifier() and find_spec(self.id))
        if is_mpe:
            registries.register(registries.PETTINGZOO, self.id)
        if self._is_code():
            module = f"mpe2.{self.id.rpartition('.')[2]}" if is_mpe else self.id
            if is_mpe and not find_spec(module):
                raise unknown("env.id", self.id, pettingzoo.parallel_registry)
            names = locate(f"{module}:__dict__")
            if "parallel_env" not in names and "env" in names:
                raise self._takes_turns()
            return locate(f"{module}:parallel_env")
        if self.id in pettingzoo.parallel_registry:
            return functools.partial(pettingzoo.make, "parallel", self.id)
        if self.id in pettingzoo.aec_registry:
            raise self._takes_turns()
        raise unknown("env.id", self.id, pettingzoo.parallel_registry)

    def _takes_turns(self) -> UserError:
        return UserError(
            f"env.id={self.id} is turn-based: its agents act one after the other. Only parallel "
            "envs, in which all act at once, are supported. If each agent acts once in a round, "
            "name a function that returns pettingzoo.utils.aec_to_parallel(env)."
        )
