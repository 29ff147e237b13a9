"""One HTML page about a design, or about each design of a trade-off. It needs no other file."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from orchestrator.toolkit.support import write_atomically
from orchestrator_circuits.circuit.figures import amount
from orchestrator_circuits.ngspice.listing import size_lines
from orchestrator_circuits.size import draws_report, pictures
from orchestrator_circuits.size.files import FORMAT, PAGE_MARK
from orchestrator_circuits.size.report import devices_table, goal, specs_table, worst_corner
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.size.trade_off import TradeOff


def write_datasheet(
    path: Path,
    command: str,
    designs: Sequence[tuple[Sizing, Sequence[str]]],
    trade_off: TradeOff | None = None,
) -> None:
    """`designs` pairs each design with its verdict. The page holds no device models."""
    template = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    ).from_string(Path(__file__).with_name("datasheet.html.jinja").read_text("utf-8"))
    page = template.render(
        title=designs[0][0].circuit.description.netlist.stem,
        command=command,
        designs=[_section(*each) for each in designs],
        trade_off=trade_off,
        trade_off_plot=trade_off and _encoded(pictures.trade_off(trade_off)),
        format=FORMAT,
        mark=PAGE_MARK,
    )
    write_atomically(path, page)


def _section(sizing: Sizing, verdict: Sequence[str]) -> dict[str, Any]:
    circuit, results, draws = sizing.circuit, sizing.results, sizing.draws
    specs = list(circuit.description.specs.values())
    waves = sizing.inspection.waves if sizing.inspection else []
    worst = [worst_corner(circuit, results, column) for column in range(len(specs))]
    named = pictures.corners_to_name([each.name for each in circuit.corners], worst)
    responses = {each.corner: each.response for each in waves}
    steps = {each.corner: each.step for each in waves if each.step is not None}
    is_missed = ~((results.by_corner[0] - sizing.targets) * circuit.signs >= 0)
    is_missed &= ~np.isnan(sizing.targets)
    sizes = dict(zip(circuit.grid.names, sizing.values.tolist(), strict=True))
    return {
        "sizing": sizing,
        "verdict": verdict,
        "is_bad": is_missed.any() or sizing.misses_yield or sizing.doubt,
        # With no goal for the yield, it is for the reader to judge.
        "is_open": circuit.is_random or (draws and not sizing.goal),
        "specs": specs_table(sizing),
        "targets": list(zip(circuit.specs, map(goal, specs, sizing.targets), strict=True)),
        "corners": [
            (corner.name, list(zip(map(amount, specs, row), misses, strict=True)))
            for corner, row, misses in zip(
                circuit.corners, results.by_corner[0], is_missed, strict=True
            )
        ],
        "devices": devices_table(sizing),
        "sizes": "\n".join(size_lines(circuit.corners[0], sizes)),
        "bode": responses and _encoded(pictures.bode(waves[0].hertz, responses, named)),
        "step": steps and _encoded(pictures.steps(steps, named)),
        "has_grey": len(named) < len(circuit.corners),
        "draws": draws
        and {
            "title": draws_report.title(draws),
            # The page has real histograms in place of those made of text.
            "header": [*draws_report.HEADER[:5], *draws_report.HEADER[6:]],
            "rows": [[*row[:5], *row[6:]] for row in draws_report.rows(draws)],
            "notes": list(draws_report.notes(draws)),
            "picture": _encoded(pictures.histograms(draws)),
        },
    }


def _encoded(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="png", dpi=120, metadata={"Software": None})
    return base64.b64encode(content.getvalue()).decode()
