"""A case from a user's file, which carries that file's other columns into the results."""

from collections.abc import Mapping
from typing import Any

from orchestrator.roles.task import Case, Outcome


class LabelledCase(dict[str, float]):
    """A case with text labels. An env sees a dict, so labels change no score or fingerprint."""

    def __init__(self, values: Case, labels: Mapping[str, str], units: Mapping[str, str]) -> None:
        super().__init__(values)
        self.labels, self.units = labels, units


def labels_of(case: Case) -> Mapping[str, str]:
    return case.labels if isinstance(case, LabelledCase) else {}


def result_row(case: Case, outcome: Outcome) -> dict[str, Any]:
    """The case's labels, its values, the task's details, then the metrics."""
    results, labels = {**case, **outcome.details, **outcome.metrics}, labels_of(case)
    # When a file of results is read again, the new results take the place of the old.
    holds_results = outcome.metrics.keys() <= labels.keys() and len(outcome.metrics) > 1
    row: dict[str, Any] = {}
    for heading, text in labels.items():
        if not (holds_results and heading in results):
            while heading in results or heading in row:
                heading = f"input_{heading}"
            row[heading] = text
    return row | results
