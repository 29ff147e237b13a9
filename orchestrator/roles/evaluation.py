"""The outcome of a set of cases, as the hook `orchestrator_evaluated` gets it.

evaluation.means["return"], evaluation.interval("return")
failed = [row for row in evaluation.rows if not row["success"]]
"""

import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orchestrator.roles.labelled import result_row
from orchestrator.roles.task import Case, Outcome


@dataclass(frozen=True)
class Evaluation:
    """One set of cases and how each went."""

    label: str
    """A name for its files, such as `test_frontier`."""
    cases: Sequence[Case]
    outcomes: Sequence[Outcome]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A row per case: any labels as text, its values, the task's details, then the metrics."""
        return [result_row(*pair) for pair in zip(self.cases, self.outcomes, strict=True)]

    def values(self, metric: str) -> list[float]:
        return [float(x.metrics[metric]) for x in self.outcomes if metric in x.metrics]

    @functools.cached_property
    def means(self) -> dict[str, float]:
        names = dict.fromkeys(name for outcome in self.outcomes for name in outcome.metrics)
        return {name: float(np.mean(self.values(name))) for name in names}

    def is_rate(self, metric: str) -> bool:
        return metric.startswith("success") and set(self.values(metric)) <= {0, 1}

    def interval(self, metric: str) -> tuple[float, float]:
        """The 95 % confidence interval of the metric's mean over cases."""
        from orchestrator.support import intervals

        values = self.values(metric)
        if self.is_rate(metric):
            return intervals.of_rate(round(sum(values)), len(values))
        return intervals.of_mean(values)

    @property
    def fingerprint(self) -> str:
        """Equal for two evaluations on the same cases."""
        text = json.dumps([{k: f"{v:.9g}" for k, v in sorted(c.items())} for c in self.cases])
        return hashlib.sha256(text.encode()).hexdigest()[:16]
