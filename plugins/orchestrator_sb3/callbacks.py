"""`backend.callbacks`. We call `learn` for each rollout, but callbacks see one call per run."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from stable_baselines3.common.callbacks import (
    BaseCallback,
    CallbackList,
    CheckpointCallback,
    EvalCallback,
)

from orchestrator import Config, UserError
from orchestrator.toolkit.backends import AddedState, TrainingEnv
from orchestrator.toolkit.support import as_override, locate, locate_subclass, warn_once
from orchestrator_sb3.vec_env import AsInTraining

log = logging.getLogger(__name__)
TARGET = "_target_"


def make_callbacks(config: Config) -> list[BaseCallback]:
    callbacks = []
    for settings in vars(config.backend)["callbacks"]:
        word = f"backend.callbacks has {as_override(settings)}"
        if TARGET not in settings:
            raise UserError(f"{word}, with no {TARGET}. Write '[{{{TARGET}:my.Callback,key:2}}]'.")
        locate_subclass("backend.callbacks", str(settings[TARGET]), BaseCallback)
        try:
            callbacks.append(_built(settings))
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"{word}, which raised {error!r}.") from error
    for callback in _with_inner(callbacks):
        name = type(callback).__name__
        if isinstance(callback, EvalCallback) and config.env.action_mask:
            raise UserError(
                f"backend.callbacks has {name}, which takes no action masks. Leave it out: the run "
                "validates at each checkpoint and keeps the best."
            )
        if isinstance(callback, CheckpointCallback) or getattr(
            callback, "best_model_save_path", None
        ):
            warn_once(
                log,
                f"{name} saves the network without the run's preprocessing and action scaling. "
                "For a model that plays the env, use export out=FILE.zip.",
            )
    return callbacks


def _with_inner(callbacks: Sequence[BaseCallback]) -> Iterator[BaseCallback]:
    for callback in callbacks:
        yield callback
        inner = [*getattr(callback, "callbacks", ()), getattr(callback, "callback", None)]
        yield from _with_inner([x for x in inner if isinstance(x, BaseCallback)])


def _built(value: Any) -> Any:
    """An argument may have a `_target_` too, such as an inner callback or an env."""
    if isinstance(value, list):
        return [_built(item) for item in value]
    if not isinstance(value, dict):
        return value
    arguments = {key: _built(item) for key, item in value.items() if key != TARGET}
    return locate(str(value[TARGET]))(**arguments) if TARGET in value else arguments


class WholeRun(CallbackList):
    def __init__(self, callbacks: list[BaseCallback], env: TrainingEnv, steps: int) -> None:
        super().__init__(callbacks)
        for callback in _with_inner(callbacks):
            if isinstance(callback, EvalCallback):
                callback.eval_env = AsInTraining(callback.eval_env, env)
        self._env = env
        self._steps, self._has_started, self.wants_to_stop = steps, False, False
        self._states: list[AddedState] = []
        self._to_restore: Sequence[bytes] = ()

    def _init_callback(self) -> None:
        self.model._total_timesteps = self._steps
        if not self._has_started:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Training and eval env are not of the same type")
                super()._init_callback()

    def on_training_start(self, locals_: dict[str, Any], globals_: dict[str, Any]) -> None:
        if self._has_started:
            return
        self._has_started = True
        super().on_training_start(locals_ | {"total_timesteps": self._steps}, globals_)
        model = self.model
        shared: list[Any] = [
            self.locals,
            self.globals,
            model,
            model.env,
            model.logger,
            *self.callbacks,
        ]
        shared += [self._env, *model.policy.modules(), *model.policy.parameters()]
        self._states = [AddedState(callback, (), shared) for callback in self.callbacks]
        for state, saved in zip(self._states, self._to_restore, strict=False):
            state.restore(saved)

    def _on_step(self) -> bool:
        """Only note a callback's wish to stop. The rollout must finish for the run to resume."""
        self.wants_to_stop |= not super()._on_step()
        return True

    def on_training_end(self) -> None:
        """SB3 calls this after every rollout. The callbacks hear of the end only in `close`."""

    def close(self) -> None:
        if self._has_started:
            self._on_training_end()

    def save(self) -> Sequence[bytes]:
        return [state.save() for state in self._states] or self._to_restore

    def restore(self, saved: Sequence[bytes]) -> None:
        """The state is applied after `_on_training_start`, which might otherwise overwrite it."""
        self._to_restore = saved
