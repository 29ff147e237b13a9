"""Expands a circuit's file into a `Description`, with what it leaves out taken from the netlist."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.circuit.description import (
    MAX_GRID_POINTS,
    Description,
    Parameter,
    Positive,
    Slack,
    Span,
    Spec,
)
from orchestrator_circuits.circuit.measures import SMALL_SIGNAL, STEPPED, UNITS
from orchestrator_circuits.circuit.quantities import parse_quantity
from orchestrator_circuits.circuit.spec_measures import find_measure
from orchestrator_circuits.circuit.yaml_files import check_keys, explained, unknown_value
from orchestrator_circuits.spice.bins import Geometry
from orchestrator_circuits.spice.expressions import evaluate
from orchestrator_circuits.spice.outline import SUPPLIES, Outline, split_source, words
from orchestrator_circuits.spice.statements import run_inputs

DEFAULT_SET = "default"
_GOALS = ("at_least", "at_most", "within")
MAX_WATCHED = 8
_OUTPUTS = [sheet + name for sheet in ("", "/") for name in ("out", "vout", "output", "vo")]
_log = logging.getLogger(__name__)

Rules = dict[str, Span | Slack]


def describe(
    path: Path, content: Mapping[str, Any], decks: Sequence[Deck], is_amplifier: bool
) -> Description:
    """`decks` has the netlist's deck first, and then those of the testbenches."""
    full, outline = dict(content), decks[0].outline
    with explained(path):
        for key in ("parameters", "specs"):
            if not isinstance(full.get(key), dict) or not full[key]:
                raise ValueError(f"it needs '{key}:', with a 'name: ...' line under it for each")
        _name_the_nodes(full, outline)
    full["parameters"], full["specs"], inline = {}, {}, {}
    # An old run's file has no steps written out. Its grid was made without `_dimensions`.
    dimensions = set() if run_inputs(path) else _dimensions(decks)
    for name, given in content["parameters"].items():
        with explained(path, "parameters", name):
            full["parameters"][name] = _parameter(name, given, decks, name in dimensions)
    for name, given in content["specs"].items():
        with explained(path, "specs", name):
            columns, target = _spec(name, given, full["output"], decks, is_amplifier)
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
    needs_unit_input = description.measures & (SMALL_SIGNAL - STEPPED - {"output_noise"})
    if needs_unit_input and abs((total := sum(_ac_magnitudes(outline))) - 1) > 1e-6:
        warn_once(
            _log,
            f"The AC sources of {description.netlist} add up to {total:g}, and the gain is read as "
            "if the input were 1. Write 'ac 1', or 'ac 0.5' and 'ac -0.5' on a pair.",
        )
    return description


def _second_rail(description: Description, outline: Outline) -> str | None:
    for name, parts in outline.sources.items():
        is_rail = name[0] == "v" and outline.called(name) & {*SUPPLIES, "vss", "vee", "vssa"}
        level = evaluate(split_source(parts)[1], outline.values({})) if is_rail else 0
        if name != description.supply and level != 0:
            return name
    return None


def _ac_magnitudes(outline: Outline) -> Iterator[float]:
    for name in outline.inputs:
        after = re.search(r"(?m)^ac(?:[=\n]([-+.0-9{'].*))?", "\n".join(outline.sources[name][2:]))
        yield abs(evaluate(after[1], outline.values({}))) if after and after[1] else 1.0


def _name_the_nodes(full: dict[str, Any], outline: Outline) -> None:
    output = full.setdefault("output", next((n for n in _OUTPUTS if n in outline.nodes), None))
    sources = [name for name in outline.sources if name.startswith("v")]
    supply = full.setdefault("supply", outline.supply)
    if isinstance(supply, str) and supply.lower() not in sources:
        raise ValueError(f"supply: {unknown_value('voltage source', supply, sources)}")
    driven = {node for name in sources for node in outline.sources[name][:2]}
    inner = [node for node in outline.drains if node not in driven and node.isidentifier()]
    usual = dict.fromkeys([str(output), *inner] if output else inner)
    watch = full.setdefault("watch", list(usual)[:MAX_WATCHED])
    for node in [output, *(watch if isinstance(watch, list) else [])]:
        _check_node(node, outline)


def _check_node(node: Any, outline: Outline) -> None:
    """A node inside a subcircuit, such as `x1.tail`, is left for the simulator to find."""
    if isinstance(node, str) and "." not in node and node.lower() not in outline.nodes:
        raise unknown_value("node", node, outline.nodes)


def _dimensions(decks: Sequence[Deck]) -> set[str]:
    """The parameters that are a W or an L in micrometres, and so no multipliers."""
    found = set[str]()
    for deck in decks:
        if Geometry.of(deck.card + deck.netlist, ()).scale != 1:
            found |= _behind(deck, "[wl]=") - _behind(deck, "(m|nf|mult|mf)=")
    return found


def _behind(deck: Deck, keys: str) -> set[str]:
    """The parameters that the devices' values with these keys read."""
    devices = [each for each in deck.card + deck.netlist if each.text[0] in "mxrc"]
    lines = (each.reading(word) for each in devices for word in words(each) if re.match(keys, word))
    return set(deck.outline.behind(lines))


def _parameter(name: str, given: Any, decks: Sequence[Deck], is_dimension: bool) -> Parameter:
    outline = next((deck.outline for deck in decks if name in deck.outline.parameters), None)
    if outline is None:
        raise unknown_value(".param of the netlist", name, decks[0].outline.parameters)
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
    if not is_dimension and low.is_integer() and high.is_integer() and (low < 100 or high < 1000):
        step = 1.0  # a multiplier, most likely
    while (high - low) / step >= MAX_GRID_POINTS:
        step *= 10
    start = outline.values({}).get(name, math.nan)
    start = start if low <= start <= high else math.sqrt(low * high)
    return Parameter.model_validate({"step": step, "start": start} | numbers)


def _spec(
    name: str, given: Any, output: Any, decks: Sequence[Deck], is_amplifier: bool
) -> tuple[dict[str, Spec], Any]:
    """A spec's columns, and the target that it gives for them, if any."""
    outline = decks[0].outline
    given = check_keys(given, ("measure", "goal", "of", "unit", "except", *_GOALS))
    goals = [given[key] if key == "goal" else key for key in given if key in ("goal", *_GOALS)]
    if len(goals) != 1 or goals[0] not in _GOALS:
        raise ValueError("give one of 'at_least: X', 'at_most: X' and 'within: [LOW, HIGH]'")
    known, of = find_measure(name, given, decks, is_amplifier)
    if known != "meas" and given.keys() & ({"unit"} if known == "voltage" else {"unit", "of"}):
        raise ValueError("'unit' is only for a .meas, and 'of' for a .meas or a voltage")
    exempt = given.get("except", [])
    exempt = exempt if isinstance(exempt, list) else [exempt]
    if (exempt and known != "saturation") or not all(isinstance(each, str) for each in exempt):
        raise ValueError("'except' is only for saturation, and lists transistors, as in [M5, M7]")
    if known == "saturation" and goals != ["at_least"]:
        raise ValueError("saturation is the least Vds - Vdsat, so write it as 'at_least: 50mV'")
    if output is None and (known in SMALL_SIGNAL or (known == "voltage" and "of" not in given)):
        raise ValueError("the netlist has no node 'out'. Add 'output: NODE'")
    if known == "voltage":
        _check_node(of := given.get("of", output), outline)
    is_current = known == "input_noise" and any(each[0] == "i" for each in outline.inputs[:1])
    common = {
        "measure": known,
        "quantity": name,
        "unit": given.get("unit", "A" if is_current else UNITS[known]),
        "of": of,
        "exempt": [each.lower() for each in exempt],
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
    if spec.measure in ("cmrr", "psrr", "gain_margin") and re.fullmatch(r"[\d.]{1,3}", ends[0]):
        advice = f"For decibels, write {ends[0]} dB."
        warn_once(_log, f"{spec.quantity} is read as the ratio {ends[0]}. {advice}")
    if log is None:
        log = not 1 / 3 < high / low < 3
    return Span.model_validate({"low": low, "high": high, "log": log})
