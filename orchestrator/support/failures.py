"""Exceptions that are no bug of ours, and whose cause fits in one message."""

import contextlib
import errno
import traceback
from collections.abc import Iterator

from orchestrator.support.errors import Crash, RunError, UserError

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ACCESS_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS)
# Torch, the dynamic loader and threads report a lack of memory only in their message.
_NO_MEMORY = ("t allocate memory", "failed to map segment", "can't start new thread", "bad_alloc")


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _DISK_ERRORS


@contextlib.contextmanager
def explained(exits: bool = True) -> Iterator[None]:
    """Turn a lack of memory, a denied file or a `sys.exit` into a `UserError` or a `RunError`.

    With `exits=False`, `sys.exit` passes through.
    """
    try:
        yield
    except (UserError, RunError):
        raise
    except SystemExit as error:
        if not exits:
            raise
        place = traceback.extract_tb(error.__traceback__)
        # `exit()` and `quit()` raise it in a frame of their own.
        last = next(frame for frame in reversed(place) if not frame.filename.startswith("<frozen"))
        code = "" if error.code is None else repr(error.code)
        raise Crash(
            f"The env or other code called sys.exit({code}) before the work was done "
            f"({last.filename}, line {last.lineno}). An env must end an episode by returning "
            "terminated=True, and report a failure by raising an exception."
        ) from error
    except Exception as error:
        if isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY):
            said = str(error).strip().partition("\n")[0][:200] or type(error).__name__
            raise Crash(
                f"Memory ran out ({said}). Raise the limit, if `ulimit -v` or a scheduler sets "
                "one, or lower algo.buffer_size, algo.rollout_steps or env.num_envs."
            ) from error
        if isinstance(error, OSError) and error.errno in _ACCESS_ERRORS and error.filename:
            raise UserError(
                f"Cannot use {error.filename} ({error.strerror}). Change its permissions, or work "
                "on a copy in a folder that you can write to."
            ) from error
        raise
