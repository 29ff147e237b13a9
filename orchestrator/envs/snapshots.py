"""Running episodes in a checkpoint, where the env can be pickled."""

import functools
import logging
import os
from typing import Any

import cloudpickle

from orchestrator.confidential import concealed, secrets
from orchestrator.errors import Crash

log = logging.getLogger(__name__)


def pickled(env: object) -> bytes | str:
    """The env, or the reason why it cannot be saved."""
    try:
        saved = bytes(cloudpickle.dumps(env))
    except Crash:  # a worker died, which is no fault of pickling
        raise
    except Exception as error:
        return concealed(str(error)).strip().rpartition("\n")[2] or type(error).__name__
    # Checkpoints are shared, and sent to tracking servers.
    for value, name in secrets().items():
        if os.fsencode(value) in saved:
            return _left_out(name)
    return saved


@functools.cache
def _left_out(variable: str) -> str:
    reason = f"it holds the value of ${variable}"
    log.warning("The env is left out of checkpoints, as %s. A resume will not be exact.", reason)
    return reason


def unpickled(saved: bytes | str) -> Any:
    """The env, or after a warning None."""
    try:
        if isinstance(saved, str):
            raise TypeError(saved)
        return cloudpickle.loads(saved)
    except Exception as error:
        log.warning(
            "The env cannot save its state (%s). Training goes on from fresh episodes, so it will "
            "differ from a run that was never interrupted.",
            error,
        )
        return None
