"""The files that `size out=` writes."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator import UserError
from orchestrator.toolkit.support import write_atomically
from orchestrator.toolkit.verbs import check_out
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.envs.plots import plot_bode
from orchestrator_circuits.ngspice.standalone import design_deck, testbench_decks
from orchestrator_circuits.size.figures import engineering
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.specs.margins import margins

FORMAT = 1
MARK = "Sized by orchestrator"
_SUFFIXES = (".cir", ".sp", ".spi", ".spice", ".net", ".ckt")


def check_files(circuit: Circuit, out: Path) -> None:
    """Before the search: each can be written, and none is an input or a file of the user's."""
    decks = [path for paths in _deck_paths(circuit, out) for path in paths.values()]
    beside = [out.with_suffix(".params"), out.with_suffix(".json")]
    for path in decks:
        check_out(path, _SUFFIXES, circuit)
    for path in [*beside, _bode_path(out)]:
        check_out(path, [path.suffix], circuit)
    for path in decks + beside:
        # The obvious name for the result is that of the netlist which the user drew.
        is_ours = MARK.encode() in _head(path if path in decks else out)
        if _head(path) and not (is_ours and (path.suffix != ".json" or b"verified" in _head(path))):
            raise UserError(
                f"out={out}: {path.name} exists, and `size` did not write it. "
                "Choose another name, or delete the file."
            )


def write_files(sizing: Sizing, out: Path, notes: Sequence[str]) -> list[Path]:
    circuit, values, written = sizing.circuit, sizing.values, []
    for corner, paths in enumerate(_deck_paths(circuit, out)):
        texts = testbench_decks(circuit, values, corner, notes)
        texts[""] = design_deck(circuit, values, corner, notes)
        for name, path in paths.items():
            write_atomically(path, texts[name])
            written.append(path)
    sizes = zip(circuit.grid.names, values, strict=True)
    lines = "".join(f".param {name}={engineering(value)}\n" for name, value in sizes)
    write_atomically(params := out.with_suffix(".params"), lines)
    content = {"verified": not sizing.miss and sizing.doubt is None}
    content |= design_content(circuit, values, sizing.results.specs[0], sizing.targets)
    counts = {"table": 0, "ngspice": 0, **sizing.counts}
    write_json(summary := out.with_suffix(".json"), content | {"simulations": counts})
    if sizing.response is None:
        print("There is no Bode plot, as the netlist has no AC source or no output.")
        return [*written, params, summary]
    hertz, responses = sizing.response
    curves = {corner.name: row for corner, row in zip(circuit.corners, responses, strict=True)}
    plot_bode(hertz, curves, out.name, _bode_path(out))
    return [*written, params, summary, _bode_path(out)]


def design_content(
    circuit: Circuit, values: Floats, specs: Floats, targets: Floats
) -> dict[str, Any]:
    """A design's `parameters` and `specs`. A range has the value that is nearer to its end."""
    sizes = zip(circuit.grid.names, values, strict=True)
    spare = margins(specs, targets, circuit.signs)
    columns = list(enumerate(circuit.description.specs.values()))
    worst = {spec.quantity: specs[n] for n, spec in sorted(columns, key=lambda x: -spare[x[0]])}
    return {
        "parameters": {name: float(f"{value:.12g}") for name, value in sizes},
        "specs": {
            spec.quantity: None if math.isnan(worst[spec.quantity]) else worst[spec.quantity]
            for _, spec in columns
        },
    }


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": FORMAT} | content, indent=2) + "\n")


def _head(path: Path) -> bytes:
    if not path.exists():
        return b""
    with path.open("rb") as file:
        return file.read(4096)


def _deck_paths(circuit: Circuit, out: Path) -> list[dict[str, Path]]:
    """For each corner, the netlist's path under the name "", and each testbench's."""
    return [
        {
            name: out.with_stem(".".join(filter(None, [out.stem, name, corner.name * bool(index)])))
            for name in ["", *(deck.name for deck in corner.testbenches)]
        }
        for index, corner in enumerate(circuit.corners)
    ]


def _bode_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}_bode.png")
