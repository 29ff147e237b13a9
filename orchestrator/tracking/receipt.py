"""`tracking.json`: what a store has been sent of a run."""

from typing import Any

from orchestrator.runs.folder import Run
from orchestrator.tracking.location import LOCAL, store_name

CONTENTS = 2
"""The version of what we send to MLflow. Raise it to have earlier runs sent again."""


class Receipt(dict[str, Any]):
    """What the current store has been sent of one run.

    A run belongs to one store, but the output folder's local store shows it too. The local store is
    then a guest, and its receipt is kept inside the owner's, under the key `local`.
    """

    def __init__(self, run: Run, takes_over: bool) -> None:
        """If it `takes_over`, the run belongs to the present store from now on."""
        self._run, stored = run, run.tracking()
        is_ours = stored.get("store", store_name()) == store_name()
        self.is_guest = not (is_ours or takes_over)
        as_guest = stored.get(LOCAL, {}) if store_name() == LOCAL else {}
        super().__init__(stored if is_ours else as_guest)
        self._saved = repr(self) if is_ours or self.is_guest else ""

    @property
    def is_welcome(self) -> bool:
        """A store that the user configured gets only the runs that were made for it."""
        return store_name() == LOCAL or (not self.is_guest and "store" in self)

    def save(self) -> None:
        if self and repr(self) != self._saved:
            self["store"] = store_name()
            self._run.set_tracking(self._run.tracking() | {LOCAL: self} if self.is_guest else self)
            self._saved = repr(self)
