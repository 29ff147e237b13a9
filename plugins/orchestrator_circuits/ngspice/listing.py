"""Lays a deck out for people to read: its sizes first, then the circuit, and the models last."""

from collections.abc import Mapping, Sequence

from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.circuit.figures import engineering
from orchestrator_circuits.spice.letter_case import as_written, respelt, spellings
from orchestrator_circuits.spice.outline import is_request
from orchestrator_circuits.spice.pruning import blocks, definitions, names_used, only_used
from orchestrator_circuits.spice.statements import Statement


def size_lines(deck: Deck, sizes: Mapping[str, float]) -> list[str]:
    """A `.param` line for each size, with its name as the netlist spells it."""
    own = [each.original for each in deck.netlist if each.keyword == ".param"]
    words = spellings(reversed(own))
    return [f".param {respelt(name, words)}={engineering(x)}" for name, x in sizes.items()]


def listing(deck: Deck, sizes: Mapping[str, float], commands: Sequence[str]) -> list[str]:
    """The deck without its own analyses, and with the `commands` in their place."""
    lines = [each for each in deck.card + deck.netlist if not is_request(each)]
    parts = list(blocks(lines))
    last = _movable(parts)
    # A kit's parameters go if only the missing bins read them. The user's own stay.
    own = {each.file for each in deck.netlist if each.text[0] != "."}
    used = names_used(lines, lambda each: each.keyword != ".param" or each.file in own)
    circuit, models = list[Statement](), list[Statement]()
    for part in parts:
        if part[0].keyword == ".param":
            circuit += only_used(part, used - sizes.keys())
        else:
            (models if definitions(part).keys() & last else circuit).extend(part)
    known = {name: value for name, value in sizes.items() if name in deck.outline.parameters}
    text = ["", "* The sizes", *size_lines(deck, known), "", f".temp {deck.temperature:g}"]
    text += [*map(as_written, circuit), *commands]
    if models:
        text += ["", "* The models. Of one with bins, only those for the sizes above are here."]
    return [*text, *map(as_written, models)]


def _movable(parts: Sequence[Sequence[Statement]]) -> set[str]:
    """The models, and the subcircuits that hold some, that mean the same at the end of the deck."""
    if any(part[0].keyword.startswith(".if") for part in parts):  # A model may stand under it.
        return set()
    models = {name for part in parts if any(x.model for x in part) for name in definitions(part)}
    # ngspice passes `m=` on to the instances inside a subcircuit only if that is defined later.
    nesting = (part for part in parts if any(each.text[0] == "x" for each in part))
    return models - {name for part in nesting for name in definitions(part)}
