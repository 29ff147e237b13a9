"""The files that `size out=FILE.cir` writes."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator import UserError
from orchestrator.toolkit.support import write_atomically
from orchestrator.toolkit.verbs import check_out
from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.envs.plots import save
from orchestrator_circuits.ngspice.listing import size_lines
from orchestrator_circuits.ngspice.standalone import design_deck, testbench_decks
from orchestrator_circuits.size import pictures
from orchestrator_circuits.size.draws_report import draws_content
from orchestrator_circuits.size.report import verdict
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.size.trade_off import TradeOff
from orchestrator_circuits.specs.margins import margins

FORMAT = 1
MARK, PAGE_MARK = "Sized by orchestrator", "orchestrator datasheet"
SUFFIXES = (".cir", ".sp", ".spi", ".spice", ".net", ".ckt")
_LISTED = 12


def check_files(circuit: Circuit, out: Path, points: int) -> None:
    """Fail before the search if an output cannot be written, or would replace a user's file."""
    if points > 1:
        check_out(_beside(out, "trade_off.png"), [".png"], circuit)
        check_out(summary := _beside(out, "trade_off.json"), [".json"], circuit)
        check_ours(summary, '"verified"', out)
    for own in _point_paths(out, points):
        decks = [path for paths in _deck_paths(circuit, own) for path in paths.values()]
        params, summary = own.with_suffix(".params"), own.with_suffix(".json")
        for path in [*decks, params, summary, _beside(own, "bode.png")]:
            check_out(path, [path.suffix.lower()], circuit)
        # A user may well give `out=` the name of their own netlist, which must not be replaced.
        for path in decks:
            check_ours(path, MARK, out)
        check_ours(summary, '"verified"', out)
        for path in (params, summary):
            check_ours(path, MARK, out, witness=own)


def check_ours(path: Path, mark: str, out: Path, witness: Path | None = None) -> None:
    """If the file exists, its beginning or that of the `witness` must have the mark."""
    if _head(path) and mark.encode() not in _head(witness or path):
        writer = "orchestrator" if mark == PAGE_MARK else "`size`"
        raise UserError(
            f"out={out}: {path.name} exists, and {writer} did not write it. "
            "Choose another name, or delete the file."
        )


def write_files(
    points: Sequence[Sizing], trade_off: TradeOff | None, out: Path, mark: str
) -> list[Path]:
    written, paths = list[Path](), _point_paths(out, len(points))
    if trade_off:
        written += [_beside(out, "trade_off.png"), _beside(out, "trade_off.json")]
        save(pictures.trade_off(trade_off), out.name, written[0])
        rows = [
            {"netlist": path.name, "cost": None if math.isnan(cost) else cost}
            | {"targets": dict(zip(point.circuit.specs, point.targets.tolist(), strict=True))}
            | _summary(point)
            for path, cost, point in zip(paths, trade_off.costs.tolist(), points, strict=True)
        ]
        head = {"verified": all(each.is_verified for each in points), "least": trade_off.least}
        write_json(written[1], head | {"spec": trade_off.spec.quantity, "points": rows})
    for point, path in zip(points, paths, strict=True):
        written += _write_design(point, path, [mark, *verdict(point)])
    return written


def listed(paths: Sequence[Path]) -> str:
    names = list(map(str, paths))
    if len(names) > _LISTED:
        names[4:-4] = [f"{len(names) - 8:,} more"]
    return ", ".join(names)


def design_content(sizing: Sizing) -> dict[str, Any]:
    """A design's `parameters` and `specs`. For a range, the value is that with less margin."""
    circuit, specs = sizing.circuit, sizing.results.specs[0]
    sizes = zip(circuit.grid.names, sizing.values, strict=True)
    spare = margins(specs, sizing.targets, circuit.signs)
    columns = list(enumerate(circuit.description.specs.values()))
    worst = {spec.quantity: specs[n] for n, spec in sorted(columns, key=lambda x: -spare[x[0]])}
    return {
        "parameters": {name: float(f"{value:.12g}") for name, value in sizes},
        "specs": {
            spec.quantity: None if math.isnan(worst[spec.quantity]) else worst[spec.quantity]
            for _, spec in columns
        },
    } | ({"monte_carlo": draws_content(sizing.draws)} if sizing.draws else {})


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": FORMAT} | content, indent=2) + "\n")


def _write_design(sizing: Sizing, out: Path, notes: Sequence[str]) -> list[Path]:
    circuit, values, written = sizing.circuit, sizing.values, []
    for corner, paths in enumerate(_deck_paths(circuit, out)):
        texts = testbench_decks(circuit, values, corner, notes)
        texts[""] = design_deck(circuit, values, corner, notes)
        for name, path in paths.items():
            write_atomically(path, texts[name])
            written.append(path)
    lines = size_lines(circuit.corners[0], dict(zip(circuit.grid.names, values, strict=True)))
    write_atomically(params := out.with_suffix(".params"), "\n".join([*lines, ""]))
    write_json(summary := out.with_suffix(".json"), _summary(sizing))
    if sizing.response is None:
        print("There is no Bode plot, as the netlist has no AC source or no output.")
        return [*written, params, summary]
    hertz, responses = sizing.response
    figure = pictures.bode(hertz, responses, pictures.corners_to_name([*responses], [*responses]))
    save(figure, out.name, plot := _beside(out, "bode.png"))
    return [*written, params, summary, plot]


def _summary(sizing: Sizing) -> dict[str, Any]:
    counts = {"simulations": {"table": 0, "ngspice": 0, **sizing.counts}}
    return {"verified": sizing.is_verified} | design_content(sizing) | counts


def _head(path: Path) -> bytes:
    if not path.exists():
        return b""
    with path.open("rb") as file:
        return file.read(4096)


def _point_paths(out: Path, points: int) -> list[Path]:
    return [out.with_stem(f"{out.stem}_{n + 1}") for n in range(points)] if points > 1 else [out]


def _deck_paths(circuit: Circuit, out: Path) -> list[dict[str, Path]]:
    """For each corner, the netlist's path under the name "", and each testbench's."""
    return [
        {
            name: out.with_stem(".".join(filter(None, [out.stem, name, corner.name * bool(index)])))
            for name in ["", *(deck.name for deck in corner.testbenches)]
        }
        for index, corner in enumerate(circuit.corners)
    ]


def _beside(out: Path, ending: str) -> Path:
    return out.with_name(f"{out.stem}_{ending}")
