"""Expands a circuit's file into a `Description`, with what it leaves out taken from the netlist."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from orchestrator.errors import unknown
from orchestrator_circuits.description import (
    MAX_GRID_POINTS,
    Description,
    Parameter,
    Positive,
    Slack,
    Span,
    Spec,
)
from orchestrator_circuits.measures import SMALL_SIGNAL, STEPPED, UNITS, named
from orchestrator_circuits.quantities import parse_quantity
from orchestrator_circuits.spice.expressions import parse_expression
from orchestrator_circuits.spice.outline import Outline, split_source
from orchestrator_circuits.yaml_files import check_keys, explained

DEFAULT_SET = "default"
_GOALS = ("at_least", "at_most", "within")
_MAX_WATCHED = 8
_SUPPLIES = ("vdd", "vcc", "vsupply", "vsup", "vdda", "vavdd")
_OUTPUTS = ("out", "vout", "output", "vo")
_log = logging.getLogger(__name__)

Rules = dict[str, Span | Slack]


def describe(path: Path, content: Mapping[str, Any], outline: Outline) -> Description:
    full = dict(content)
    with explained(path):
        for key in ("parameters", "specs"):
            if not isinstance(full.get(key), dict) or not full[key]:
                raise ValueError(f"it needs '{key}:', with a 'name: ...' line under it for each")
        _name_the_nodes(full, outline)
    full["parameters"], full["specs"], inline = {}, {}, {}
    for name, given in content["parameters"].items():
        with explained(path, "parameters", name):
            full["parameters"][name] = _parameter(name, given, outline)
    for name, given in content["specs"].items():
        with explained(path, "specs", name):
            columns, target = _spec(name, given, full["output"], outline)
            if columns.keys() & full["specs"].keys():
                raise ValueError("a range takes the names NAME_min and NAME_max. Rename a spec")
            full["specs"] |= columns
            inline[name] = None if target is None else _rules(columns, target)
    with explained(path, "sets"):
        if not isinstance(sets := content.get("sets") or {DEFAULT_SET: {}}, dict):
            raise ValueError("write it as 'name: {spec: target}'")
    full["sets"] = {
        name: _set(path, name, given or {}, full["specs"], inline) for name, given in sets.items()
    }
    with explained(path):
        description = Description.model_validate(full)
        if description.measures & SMALL_SIGNAL and not outline.inputs:
            raise ValueError("its specs need an input. Add 'ac 1' to a source of the netlist")
        if "power" in description.measures and (rail := _second_rail(description, outline)):
            raise ValueError(
                f"'power' counts the source '{description.supply}' alone, and would leave out "
                f"'{rail}'. Use 'supply_current', or a .meas"
            )
    if description.measures & (SMALL_SIGNAL - STEPPED - {"output_noise"}):
        _check_input(description.netlist, tuple(_ac_magnitudes(outline)))
    return description


def _unknown(kind: str, value: str, known: Iterable[str]) -> ValueError:
    """For `explained`, which adds the place and the full stop."""
    return ValueError(str(unknown(kind, value, known)).rstrip("."))


def _names(source: str, outline: Outline) -> set[str]:
    return {source, *(node.rstrip("!") for node in outline.sources[source][:2])}


def _level(text: str, outline: Outline) -> float:
    """NaN if it cannot be told."""
    try:
        with np.errstate(all="ignore"):
            return float(parse_expression(text)(outline.values({})))
    except (ValueError, KeyError):
        return math.nan


def _second_rail(description: Description, outline: Outline) -> str | None:
    for name, parts in outline.sources.items():
        is_rail = name[0] == "v" and _names(name, outline) & {*_SUPPLIES, "vss", "vee", "vssa"}
        if is_rail and name != description.supply and _level(split_source(parts)[1], outline) != 0:
            return name
    return None


def _ac_magnitudes(outline: Outline) -> Iterator[float]:
    for name in outline.inputs:
        after = re.search(r"(?m)^ac(?:[=\n]([-+.0-9{'].*))?", "\n".join(outline.sources[name][2:]))
        yield abs(_level(after[1], outline)) if after and after[1] else 1.0


@cache  # A command loads its circuit several times.
def _check_input(netlist: Path, magnitudes: tuple[float, ...]) -> None:
    if abs(sum(magnitudes) - 1) > 1e-6:
        _log.warning(
            "The AC sources of %s add up to %g, and the gain is read as if the input were 1. "
            "Write 'ac 1', or 'ac 0.5' and 'ac -0.5' on a pair.",
            *(netlist, sum(magnitudes)),
        )


def _name_the_nodes(full: dict[str, Any], outline: Outline) -> None:
    output = full.setdefault("output", next((n for n in _OUTPUTS if n in outline.nodes), None))
    if output is None:
        raise ValueError("the netlist has no node 'out'. Add 'output: NODE'")
    sources = [name for name in outline.sources if name.startswith("v")]
    rails = [name for name in sources if _names(name, outline) & set(_SUPPLIES)]
    supply = full.setdefault("supply", rails[0] if rails else None)
    if isinstance(supply, str) and supply.lower() not in sources:
        raise ValueError(f"supply: {_unknown('voltage source', supply, sources)}")
    driven = {node for name in sources for node in outline.sources[name][:2]}
    inner = [node for node in outline.drains if node not in driven and node.isidentifier()]
    watch = full.setdefault("watch", list(dict.fromkeys([str(output), *inner]))[:_MAX_WATCHED])
    for node in [output, *(watch if isinstance(watch, list) else [])]:
        _check_node(node, outline)


def _check_node(node: Any, outline: Outline) -> None:
    """A node inside a subcircuit, such as `x1.tail`, is left for the simulator to find."""
    if isinstance(node, str) and "." not in node and node.lower() not in outline.nodes:
        raise _unknown("node", node, outline.nodes)


def _parameter(name: str, given: Any, outline: Outline) -> Parameter:
    if name not in outline.parameters:
        raise _unknown(".param of the netlist", name, outline.parameters)
    if isinstance(given, list) and len(given) == 2:
        given = {"low": given[0], "high": given[1]}
    if not isinstance(given, dict) or not {"low", "high"} <= given.keys():
        raise ValueError("write its range as [low, high] or as {low: 1, high: 9, step: 1}")
    given = check_keys(given, tuple(Parameter.model_fields))
    adapter = TypeAdapter(dict[str, Positive])
    numbers = adapter.validate_python({"low": None, "high": None} | given)
    low, high = numbers["low"], numbers["high"]
    if low >= high:
        raise ValueError("low must be below high")
    step = 10.0 ** math.floor(math.log10(min(low / 10, (high - low) / 20)) + 1e-9)
    if low.is_integer() and high.is_integer() and (low < 100 or high < 1000):
        step = 1.0  # a multiplier, most likely
    while (high - low) / step >= MAX_GRID_POINTS:
        step *= 10
    start = outline.values({}).get(name, math.nan)
    start = start if low <= start <= high else math.sqrt(low * high)
    return Parameter.model_validate({"step": step, "start": start} | numbers)


def _spec(name: str, given: Any, output: Any, outline: Outline) -> tuple[dict[str, Spec], Any]:
    """A spec's columns, and the target that it gives for them, if any."""
    given = check_keys(given, ("measure", "goal", "of", "unit", *_GOALS))
    goals = [given[key] if key == "goal" else key for key in given if key in ("goal", *_GOALS)]
    if len(goals) != 1 or goals[0] not in _GOALS:
        raise ValueError("give one of 'at_least: X', 'at_most: X' and 'within: [LOW, HIGH]'")
    of = str(given.get("of", name)).lower()
    measure = given.get("measure") or ("meas" if of in outline.results else named(name))
    if measure is None:
        raise ValueError(
            "no measure and no .meas of the netlist has this name. Add 'measure:' with one of "
            + ", ".join(UNITS)
        )
    if (known := named(str(measure).lower())) is None:
        raise _unknown("measure", str(measure), UNITS)
    if known == "meas" and of not in outline.results:
        raise _unknown(".meas of the netlist", of, outline.results)
    if known != "meas" and given.keys() & ({"unit"} if known == "voltage" else {"unit", "of"}):
        raise ValueError("'unit' is only for a .meas, and 'of' for a .meas or a voltage")
    if known == "voltage":
        _check_node(of := given.get("of", output), outline)
    is_current = known == "input_noise" and any(each[0] == "i" for each in outline.inputs[:1])
    common = {
        "measure": known,
        "quantity": name,
        "unit": given.get("unit", "A" if is_current else UNITS[known]),
        "of": of if known in ("voltage", "meas") else None,
    }
    ends = {f"{name}_min": "at_least", f"{name}_max": "at_most"}
    columns = ends if goals[0] == "within" else {name: goals[0]}
    specs = {key: Spec.model_validate(common | {"goal": goal}) for key, goal in columns.items()}
    return specs, given.get(goals[0])


def _set(
    path: Path, name: str, given: Any, specs: Mapping[str, Spec], inline: dict[str, Rules | None]
) -> Rules:
    """A set takes the specs' own targets for those that it leaves out."""
    with explained(path, "sets", name):
        given = check_keys(given, tuple(inline))
    rules: Rules = {}
    for quantity, own in inline.items():
        with explained(path, *(("sets", name) if given else ("specs",)), quantity):
            columns = {key: spec for key, spec in specs.items() if spec.quantity == quantity}
            if quantity in given:
                rules |= _rules(columns, given[quantity])
            elif own is None:
                raise ValueError("it has no target. Give one, as in 'at_least: [100, 300]'")
            else:
                rules |= own
    return rules


def _rules(columns: Mapping[str, Spec], target: Any) -> Rules:
    if len(columns) == 1:
        return {name: _rule(spec, target) for name, spec in columns.items()}
    if not isinstance(target, list) or len(target) != 2:
        raise ValueError("write a range as [LOW, HIGH]")
    low, high = (_rule(spec, end) for spec, end in zip(columns.values(), target, strict=True))
    if not (isinstance(low, Span) and isinstance(high, Span) and low.high < high.low):
        raise ValueError("a range's lower end must lie below its upper end")
    return dict(zip(columns, (low, high), strict=True))


def _rule(spec: Spec, target: Any) -> Span | Slack:
    """From one value, `[low, high]`, `{low, high, log}` or `{times_least}`."""
    if isinstance(target, dict):
        target = check_keys(target, ("low", "high", "log", "times_least"))
        if "times_least" in target:
            return Slack.model_validate(target)
        ends, log = [target.get("low"), target.get("high")], target.get("log", False)
    else:
        ends, log = target if isinstance(target, list) else [target, target], None
    if len(ends) != 2 or not all(isinstance(end, str) for end in ends):
        raise ValueError("write one target, or [low, high] to train on all between them")
    values = []
    for end in ends:
        try:
            values.append(parse_quantity(end, spec, mark=None if "," in end else "."))
        except ValueError as error:
            raise ValueError(f"'{end[:40]}': {error}") from None
    low, high = values
    if log is None:
        log = not 1 / 3 < high / low < 3
    return Span.model_validate({"low": low, "high": high, "log": log})
