"""The object in a SUMO worker. Both processes import this module, so it is quick to import."""

import os
import pickle
import pkgutil
from typing import Any, ClassVar

from orchestrator import UserError


class Rejected(UserError):
    """SUMO refused its input."""


class Host:
    """Holds an object of the class `module:Name`, whose module may import libsumo."""

    _to_parent: ClassVar[int | None] = None
    """The pipe to the parent. It is set only in a process that `call_afresh` forked."""

    def __init__(self, target: str, *arguments: object) -> None:
        from libsumo import FatalTraCIError, TraCIException

        self._rejections = TraCIException, FatalTraCIError
        self._making = target, arguments
        self._hosted = pkgutil.resolve_name(target)(*arguments)

    def call(self, method: str, *arguments: object) -> Any:
        try:
            return getattr(self._hosted, method)(*arguments)
        except self._rejections as error:
            raise Rejected(str(error)) from None

    def call_afresh(self, method: str, *arguments: object) -> Any:
        """Call a new object, in a process in which SUMO has never run.

        libsumo carries something over from one simulation to the next, so that a seed gives other
        traffic than it does in plain `sumo`. So the worker only forks and waits. Its child answers
        all requests, until it hands the next of this kind back and exits.
        """
        request = pickle.dumps((self._making, method, arguments))
        if Host._to_parent is not None:
            with os.fdopen(Host._to_parent, "wb") as pipe:
                pipe.write(request)
            os._exit(0)
        while True:
            reading, writing = os.pipe()
            if not (child := os.fork()):
                break
            os.close(writing)
            with os.fdopen(reading, "rb") as handed_back:
                request = handed_back.read()
            os.waitpid(child, 0)
            if not request:  # The child crashed, or there are no more requests.
                os._exit(0)
        os.close(reading)
        Host._to_parent = writing
        (target, making), method, arguments = pickle.loads(request)
        self._making, self._hosted = (target, making), pkgutil.resolve_name(target)(*making)
        return self.call(method, *arguments)
