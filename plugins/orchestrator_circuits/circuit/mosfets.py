"""A circuit's transistors, by the names that ngspice and the user know them by."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import unknown
from orchestrator_circuits.circuit.amplifier import INSTANCE
from orchestrator_circuits.circuit.circuit import Circuit, Flags
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.spice.letter_case import respelt, spellings
from orchestrator_circuits.spice.netlist import parse_netlist

_BENCH = re.compile(rf"^({INSTANCE}|xrise|xfall)\.")


class Mosfet(NamedTuple):
    flat: str
    """ngspice's name for it, such as `m.xamp.xm1.m0`."""
    path: str
    """That of the kit's device or of the line itself, such as `xamp.xm1`."""


@lru_cache(maxsize=64)
def mosfets(circuit: Circuit) -> tuple[Mosfet, ...]:
    """Every MOSFET. Of those under an `.if`, only the ones that the start design has."""
    netlist, grid = parse_netlist(circuit.outline, kinds="m"), circuit.grid
    scope = netlist.scope(dict(zip(grid.names, grid.values(grid.start), strict=True)))
    names = [each.name for each in netlist.elements if each.when is None or each.when(scope)]
    paths = [name.removeprefix("m.") for name in names]
    homes = [path.rpartition(".")[0] for path in paths]
    is_device = {
        home: count == 1 and home not in ("", INSTANCE) for home, count in Counter(homes).items()
    }
    return tuple(
        Mosfet(name, home if is_device[home] else path)
        for name, path, home in zip(names, paths, homes, strict=True)
    )


def shown(circuit: Circuit, paths: Sequence[str]) -> list[str]:
    """The paths in the user's letter case, without the instances that `amplifier:` adds."""
    heads = (each.original.partition(" ")[0] for each in circuit.statements if each.text[0] != ".")
    words = spellings(heads)
    inner = (_BENCH.sub("", path) if circuit.is_amplifier else path for path in paths)
    return [respelt(path, words) for path in inner]


@lru_cache(maxsize=64)
def judged(circuit: Circuit, spec: Spec) -> Flags:
    """Which of the `mosfets` a `saturation` spec is about. Raises `UserError` if none is."""
    devices = mosfets(circuit)
    names = [name.lower() for name in shown(circuit, [each.path for each in devices])]
    is_judged = np.ones(len(names), np.bool_)
    for pattern in spec.exempt:
        # The name of an instance stands for all that is inside it.
        forms = pattern, f"{pattern}.*"
        matches = [name == pattern or any(fnmatchcase(name, x) for x in forms) for name in names]
        if not any(matches):
            raise unknown(f"transistor in the 'except' of {spec.quantity}:", pattern, names)
        is_judged &= ~np.array(matches)
    if not is_judged.any():
        raise UserError(f"The spec '{spec.quantity}' is left with no transistor. Remove it.")
    for device, name in zip(
        np.array(devices)[is_judged, 0], np.array(names)[is_judged], strict=True
    ):
        # In a command, the brackets of a name such as m1<0> would be redirections.
        if not re.fullmatch(r"[a-z0-9_.]+", device):
            raise UserError(
                f"For '{spec.quantity}', name the transistor '{name}' with letters, digits and "
                "underscores, or list it under 'except'."
            )
    return is_judged
