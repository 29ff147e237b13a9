"""Tells which measure a spec means: a built-in one, or a result of one of the user's decks."""

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator_circuits.circuit.amplifier import SLEW
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.circuit.measures import OF_AMPLIFIER, UNITS, Measure, named
from orchestrator_circuits.circuit.yaml_files import unknown_value


def find_measure(
    name: str, given: Mapping[str, Any], decks: Sequence[Deck], is_amplifier: bool
) -> tuple[Measure, str | None]:
    """The measure, and its `Spec.of` if a deck's analyses give it. Raises ValueError."""
    main, *testbenches = decks
    of = str(given.get("of", name)).lower()
    results = [*main.results, *(f"{x.name}.{each}" for x in testbenches for each in x.results)]
    homes = [each for each in results if of in (each, each.rpartition(".")[2])]
    measure = "input_noise" if is_amplifier and name == "noise" else named(name)
    if "measure" in given:
        if (measure := named(str(given["measure"]).lower())) is None:
            raise unknown_value("measure", str(given["measure"]), UNITS)
    elif homes:
        # A `.control` block often has a `gain` of its own, in other units than the built-in one.
        is_passing = of in main.results and of not in main.outline.results
        is_built_in = measure and (is_amplifier or (is_passing and measure not in OF_AMPLIFIER))
        # A deck's own `saturation` wins over the built-in one, so that older files keep theirs.
        is_built_in = is_built_in and measure != "saturation"
        measure = measure if is_built_in and "of" not in given else "meas"
    if measure is None or (measure in OF_AMPLIFIER and not is_amplifier):
        if measure or "of" in given or not results:
            fix = f"'{measure}' is a measure of 'amplifier:'" if measure else ""
            fix = fix or f"Add 'measure:' with one of {', '.join(UNITS)}"
        else:
            fix = f"{unknown_value('result', of, {x.rpartition('.')[2] for x in results})}"
        raise ValueError(f"no measure and no .meas of the netlist has this name. {fix}")
    if measure != "meas":
        return measure, f"{SLEW}.{SLEW}" if measure == "slew" else None
    if not homes:
        raise unknown_value(".meas of the netlist", of, results)
    if len(homes) > 1 and of not in homes:
        raise ValueError(f"several testbenches measure it. Add 'of:' with {' or '.join(homes)}")
    return measure, of if of in homes else homes[0]
