"""The object in a SUMO worker. Both processes import this module, so it is quick to import."""

import pkgutil
from typing import Any

from orchestrator import UserError


class Rejected(UserError):
    """SUMO refused its input."""


class Host:
    """Holds an object of the class `module:Name`, whose module may import libsumo."""

    def __init__(self, target: str, *arguments: object) -> None:
        from libsumo import FatalTraCIError, TraCIException

        self._rejections = TraCIException, FatalTraCIError
        self._hosted = pkgutil.resolve_name(target)(*arguments)

    def call(self, method: str, *arguments: object) -> Any:
        try:
            return getattr(self._hosted, method)(*arguments)
        except self._rejections as error:
            raise Rejected(str(error)) from None
