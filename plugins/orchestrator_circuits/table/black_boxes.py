"""What the tables need to know of a kit's device, which they see only from the outside."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from orchestrator.toolkit.support import warn_once
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.spice.elements import Element, unsupported
from orchestrator_circuits.spice.expressions import Expression, apply, constant
from orchestrator_circuits.spice.pruning import blocks, definitions, names_used
from orchestrator_circuits.spice.statements import Statement

_log = logging.getLogger(__name__)


def definition(circuit: Circuit, device: Element) -> tuple[str, ...]:
    """The lines that define a device, alike in every circuit that takes it from the same kit."""
    parts = [block for block in blocks(circuit.statements) if definitions(block)]
    used = names_used(
        [line for block in parts for line in block], lambda _: False, [device.reference]
    )
    home = next((b[0] for b in parts if device.reference in definitions(b)), None)
    if home is None:
        raise unsupported(device.statement, "a device that is defined inside a subcircuit")
    parameters, lines = {}, list[str]()
    for block in parts:
        for name, texts in definitions(block).items():
            if name not in used:
                continue
            if block[0].keyword != ".param" or texts[0] == block[0].text:
                lines += texts
            elif name not in circuit.grid.names:
                parameters[name] = f".param {name}={texts[0]}"
            elif block[0].file == home.file and not _is_own(name, device, parts):
                raise unsupported(home, f"a device that depends on the sized '{name}'")
    options = (each.text for each in circuit.statements if each.keyword.startswith(".opt"))
    return (*dict.fromkeys(options), *(parameters[name] for name in sorted(parameters)), *lines)


def _is_own(name: str, device: Element, parts: Sequence[Sequence[Statement]]) -> bool:
    """Whether the device's subcircuit has a parameter of this name, which hides the outer one."""
    block = next(each for each in parts if device.reference in definitions(each))
    heads = (each.text for each in block if each.keyword in (".subckt", ".param"))
    return any(re.search(rf" {re.escape(name)} ?=", text) for text in heads)


def multiplier(
    device: Element, keys: Sequence[str], measure: Callable[[Mapping[str, float]], Floats]
) -> Expression:
    """The product of those of these arguments that multiply the device. The others do nothing.

    `measure` gives the device's currents with some arguments multiplied by a factor.
    """
    product = constant(1.0)
    for key in keys:
        if (ratio := effect(key, measure)) is None:
            raise unsupported(device.statement, f"a device whose {key}= is sized in this way")
        if ratio != 1:
            product = apply(np.multiply, product, device.values[key])
        elif key == "m":
            warn_m_is_ignored(device.reference)
    return product


def effect(key: str, measure: Callable[[Mapping[str, float]], Floats]) -> int | None:
    """3 if tripling an argument triples the currents, 1 if it does nothing, and else None."""
    single, triple = measure({}), measure({key: 3})
    tolerance = 1e-4 * np.abs(single).max()
    return next((n for n in (1, 3) if np.abs(triple - n * single).max() <= tolerance), None)


def warn_m_is_ignored(reference: str) -> None:
    warn_once(
        _log,
        f"This ngspice ignores m= on '{reference}', and so do the tables: each instance is one "
        "device. Use nf= and W, or several instances.",
    )
