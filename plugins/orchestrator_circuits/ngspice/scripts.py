"""The lines that the worker and a stand-alone netlist both give to ngspice.

A script leaves its result in a constant, which outlives the analysis and holds `FAILED` until then.
"""

import re

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.measures import NOISE_POINTS_PER_DECADE, SETTLING_WINDOW
from orchestrator_circuits.ngspice.session import OPTIONS
from orchestrator_circuits.spice.outline import WAVEFORM, is_request, split_source, with_parameters

FAILED = 1e99
# These names are in no netlist, and hold no spec's name that a reader of the output may look for.
GAIN, BANDWIDTH, NOISE, SETTLING = (f"sized_{letter}_" for letter in "abcd")
_STEP_VOLTS = 1e-4
"""At the output: small enough to be linear, and far above the tolerances."""
_TIME_STEPS = 1000


def circuit_lines(circuit: Circuit, values: Floats) -> list[str]:
    """The first corner at these sizes, without analyses. The netlist's options override ours."""
    sizes = dict(zip(circuit.grid.names, values.tolist(), strict=True))
    statements = with_parameters(circuit.statements, sizes)
    lines = [statement.text for statement in statements if not is_request(statement)]
    return [OPTIONS, f".temp {circuit.corners[0].temperature:g}", *lines]


def sweep(hertz: Floats) -> str:
    per_decade = round(1 / np.log10(hertz[1] / hertz[0]))
    # The stop is a hair high, or rounding could make ngspice space the points otherwise.
    return f"ac dec {per_decade} {hertz[0]:.12g} {hertz[-1] * (1 + 1e-11):.12g}"


def unless(result: str, condition: str) -> str:
    """The command that fails a result under a condition."""
    return f"let {result} = {result} + ({condition}) * {FAILED}"


def noise(circuit: Circuit) -> list[str]:
    """Leaves `NOISE`, the output's in volts rms."""
    description = circuit.description
    low, high = description.noise_band
    # ngspice stops at the last point that fits, so the points are spaced to end on the band's edge.
    decades = np.log10(high / low)
    counts = np.arange(NOISE_POINTS_PER_DECADE, 201)
    is_close = np.abs(counts * decades - np.round(counts * decades)) / counts < 1e-4
    count = counts[is_close.argmax() if is_close.any() else -1]
    source = _inputs(circuit)[0]
    return [
        f"let {NOISE} = {FAILED}",
        f"noise v({description.output}) {source} dec {count} {low:.12g} {high * 1.0005:.12g}",
        f"let {NOISE} = onoise_total",
        "destroy all",
    ]


def settling(circuit: Circuit) -> list[str]:
    """From `GAIN` and `BANDWIDTH`, leaves `SETTLING`. Every AC source takes a small step."""
    output = f"v({circuit.description.output})"
    commands = [
        f"let {SETTLING} = {FAILED}",
        f"let sized_stop = {SETTLING_WINDOW} / {BANDWIDTH}",
        f"let sized_step = sized_stop / {_TIME_STEPS}",
        "let sized_rise = sized_step / 100",
    ]
    for source in _inputs(circuit):
        _, level, rest = split_source(circuit.corners[0].outline.sources[source])
        if level == "0" and re.search(WAVEFORM, " ".join(rest)):
            raise UserError(f"For settling_time, give '{source}' a DC value beside its waveform.")
        commands += [
            f"let sized_low = @{source}[dc]",
            f"let sized_high = sized_low + {_STEP_VOLTS} / {GAIN} * @{source}[acreal]",
            "compose sized_wave values 0 sized_low sized_rise sized_high",
            f"alter @{source}[pwl] = sized_wave",
        ]
    return [
        *commands,
        "tran $&sized_step $&sized_stop",
        f"let sized_final = {output}[length(time) - 1]",
        f"let sized_miss = abs(({output} - sized_final) / ({output}[0] - sized_final))",
        f"meas tran {SETTLING} when sized_miss={circuit.description.settle_within} fall=last",
        unless(SETTLING, f"{SETTLING} gt vecmax(time) / 2 or vecmax(time) lt 0.99 * sized_stop"),
        "destroy all",
    ]


def _inputs(circuit: Circuit) -> list[str]:
    names = circuit.corners[0].outline.inputs
    for name in names:
        if not re.fullmatch(r"[a-z0-9_]+", name):
            raise UserError(f"Name the input source '{name}' with letters, digits and underscores.")
    return names
