"""Running episodes in a checkpoint: a `Resumable` env's state, or else the pickled env."""

import contextlib
import logging
import os
from collections.abc import Callable
from typing import Any

from gymnasium.utils import EzPickle

from orchestrator.support.confidential import concealed, secrets
from orchestrator.support.errors import Crash, warn_once
from orchestrator.support.pickling import dumps, loads
from orchestrator.support.resumable import restored, state_of

log = logging.getLogger(__name__)


def check_picklable(env: Any) -> None:
    """Refuse a Gymnasium or PettingZoo env that would come back from a pickle as a new one."""
    if isinstance(env.unwrapped, EzPickle):
        raise TypeError(f"{type(env.unwrapped).__name__} pickles its arguments and not its state")


def save_episodes(env: object) -> bytes | str:
    """The env's state, or the reason why it cannot be saved."""
    try:
        saved = dumps(state_of(env))
    except Crash:  # A worker died, which is no fault of pickling.
        raise
    except Exception as error:
        return _reason(error)
    # Checkpoints are shared and sent to tracking servers, so they must hold no secret.
    for value, name in secrets().items():
        if os.fsencode(value) in saved:
            reason = f"it holds the value of ${name}"
            warn_once(
                log, f"The env is left out of checkpoints, as {reason}. A resume will not be exact."
            )
            return reason
    return saved


def replaced(new: Any, state: Any) -> Any:
    """The env in its saved state. If that is another object than `new`, then `new` is closed."""
    if (env := restored(new, state)) is not new:
        if isinstance(env, dict):
            raise TypeError("the checkpoint holds another kind of env")
        new.close()
    return env


def restore_episodes(new: Any, saved: bytes | str, make_anew: Callable[[], None]) -> Any:
    """The env with its saved episodes restored. If that fails, warn and return None.

    `make_anew` must replace the newly built env, which a failure may have left half restored.
    """
    if isinstance(saved, bytes):
        try:
            env = replaced(new, loads(saved))
            # This raises if the env still holds a placeholder for a class of format 1.
            dumps(state_of(env))
            return env
        except Exception as error:
            saved = _reason(error)
            with contextlib.suppress(Exception):
                new.close()
            make_anew()
    log.warning(
        "The env cannot save its state (%s). Training goes on from fresh episodes, so it will "
        "differ from a run that was never interrupted.",
        saved,
    )
    return None


def _reason(error: Exception) -> str:
    return concealed(str(error)).strip().rpartition("\n")[2] or type(error).__name__
