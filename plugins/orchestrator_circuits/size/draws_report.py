"""Random draws in words, as a table and as JSON."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from orchestrator.toolkit.support import print_table
from orchestrator_circuits.circuit.figures import amount, percent
from orchestrator_circuits.variation.draws import Draws

HEADER = ("spec", "mean", "deviation", "misses", "from", "histogram", "to", "most variance from")
_BARS = " .:-=+*#"
_NAMED = 4


def yield_words(draws: Draws) -> str:
    low, high = draws.interval
    interval = f"{percent(low, math.floor)} to {percent(high, math.ceil)}"
    return f"a yield of {percent(draws.yield_)} in {len(draws):,} draws (95 % interval: {interval})"


def title(draws: Draws) -> str:
    where = "the tables" if draws.simulator == "table" else draws.simulator
    what = draws.variation.replace("process", "process variation")
    worst = ", each at its worst corner" * (draws.by_corner.shape[1] > 1)
    return f"{len(draws):,} draws of {what} on {where}, seed {draws.seed}{worst}"


def rows(draws: Draws) -> Iterator[list[str]]:
    for column, spec in enumerate(draws.circuit.description.specs.values()):
        (counts, edges), values = draws.histogram(column), draws.measured(column)
        if spec.unit == "V/V" and len(values) > 1 and values.min() > 0:
            levels = 20 * np.log10(values)
            ends = [levels.mean(), (levels - levels[0]).std(ddof=1), levels.min(), levels.max()]
            mean, deviation, low, high = (f"{each:.4g} dB" for each in ends)
        else:
            ends = [*draws.moments(column)[:2], *(edges[[0, -1]] if len(edges) else [math.nan] * 2)]
            mean, deviation, low, high = (amount(spec, each) for each in ends)
        heights = np.ceil(counts / counts.max(initial=1) * (len(_BARS) - 1)).astype(int)
        bars = "".join(_BARS[each] for each in heights)
        shares = list(draws.contributions[column].items())[:_NAMED]
        misses = "-" if math.isnan(draws.targets[column]) else f"{draws.misses[:, column].sum():,}"
        devices = ", ".join(f"{name} {100 * share:.0f} %" for name, share in shares)
        yield [spec.quantity, mean, deviation, misses, low, f"|{bars}|", high, devices or "-"]


def notes(draws: Draws) -> Iterator[str]:
    specs = list(draws.circuit.description.specs.values())
    for column, spec in enumerate(specs):
        if spec.measure == "offset":
            rms = amount(spec, draws.moments(column)[2])
            yield f"{spec.quantity} is a magnitude. Its rms, the usual sigma of offset, is {rms}."
        if unmeasured := len(draws) - len(draws.measured(column)):
            yield f"{spec.quantity} could not be measured in {unmeasured:,} of the draws."
    if names := {
        x.quantity: None for x, t in zip(specs, draws.targets, strict=True) if math.isnan(t)
    }:
        yield f"The yield leaves out {', '.join(names)}, for want of a target. Add SPEC=VALUE."
    if draws.has_yield:
        yield f"The design has {yield_words(draws)}."


def print_draws(draws: Draws) -> None:
    print(f"\n{title(draws)}:\n")
    print_table(HEADER, rows(draws))
    print("", *notes(draws), sep="\n")


def draws_content(draws: Draws) -> dict[str, Any]:
    specs = {}
    for column, name in enumerate(draws.circuit.specs):
        moments = (None if math.isnan(each) else each for each in draws.moments(column))
        counts, edges = draws.histogram(column)
        specs[name] = dict[str, Any](zip(("mean", "deviation", "rms"), moments, strict=True)) | {
            "misses": None
            if math.isnan(draws.targets[column])
            else int(draws.misses[:, column].sum()),
            "histogram": {"edges": edges.tolist(), "counts": counts.astype(int).tolist()},
            "contributions": draws.contributions[column],
        }
    return {
        "draws": len(draws),
        "seed": draws.seed,
        "variation": draws.variation,
        "yield": draws.yield_ if draws.has_yield else None,
        "interval": draws.interval if draws.has_yield else None,
        "specs": specs,
    }
