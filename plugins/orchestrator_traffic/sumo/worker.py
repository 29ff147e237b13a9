"""The process that holds libsumo: `python worker.py SOCKET LIFELINE`.

A request is a scene (or None to keep the last), the name of a method and its arguments.
"""

import fcntl
import os
import pickle
import signal
import sys
import threading
import traceback
import types
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any


def _die_with_parent(lifeline: int) -> None:
    """The lifeline is a pipe that only the parent holds open, and never writes to."""
    if hasattr(fcntl, "F_SETSIG"):
        # The kernel does it, as no thread of ours runs while a stuck libsumo holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _skip_hooks() -> None:
    """The plugin's `__init__` imports the core, which would double the time to start."""
    package = types.ModuleType("orchestrator_traffic")
    package.__path__ = [str(Path(__file__).parents[1])]
    sys.modules[package.__name__] = package


def _portable(error: Exception) -> Exception:
    if type(error).__name__ == "UserError":
        return error
    return RuntimeError(f"In SUMO's worker:\n{traceback.format_exc()}")


def _serve(connection: Connection) -> None:
    scene: Any = None
    while True:
        request = connection.recv_bytes()
        rejections: tuple[type[Exception], ...] = ()
        try:
            import libsumo

            rejections = (libsumo.TraCIException, libsumo.FatalTraCIError)
            new_scene, method, arguments = pickle.loads(request)
            if new_scene is not None:
                scene = new_scene
                connection.send(("started", None))
            connection.send(("done", getattr(scene, method)(*arguments)))
        except rejections as error:
            connection.send(("rejected", str(error)))
        except Exception as error:
            connection.send(("raised", _portable(error)))


if __name__ == "__main__":
    _die_with_parent(int(sys.argv[2]))
    for number in (signal.SIGTERM, signal.SIGHUP):  # a scheduler signals every process
        signal.signal(number, signal.SIG_IGN)
    _skip_hooks()
    _serve(Connection(int(sys.argv[1])))
