"""The lines that the worker and a stand-alone netlist both give to ngspice.

A script leaves its result in a constant, which outlives the analysis and holds `FAILED` until then.
"""

import re
from collections.abc import Mapping

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import amplifier, measures
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.circuit.measures import (
    NOISE_POINTS_PER_DECADE,
    SETTLING_WINDOW,
    Measure,
    decades_below,
)
from orchestrator_circuits.spice.outline import WAVEFORM, is_request, split_source, with_parameters

FAILED = 1e99
# The names are opaque, so that they clash with no netlist's, and a search of the output for a
# spec's name does not find them.
GAIN, BANDWIDTH, NOISE, SETTLING, INPUT_NOISE, LEAK = (f"sized_{each}_" for each in "abcdhi")
CROSSING, RINGING = "sized_f_", "sized_l_"
FOLLOWER_STEP_VOLTS, SETTLED = 0.01, 0.005
_RINGING_PERIODS = 100
_STEP_VOLTS = 1e-4
"""At the output: small enough to be linear, and far above the tolerances."""
_TIME_STEPS = 1000
_LONGEST_SLEW_SECONDS = 1e-3


def deck_lines(circuit: Circuit, deck: Deck, values: Floats) -> list[str]:
    """A deck at these sizes, without analyses."""
    sizes = dict(zip(circuit.grid.names, values.tolist(), strict=True))
    statements = with_parameters(deck.card + deck.netlist, sizes)
    lines = [statement.text for statement in statements if not is_request(statement)]
    return [f".temp {deck.temperature:g}", *lines]


def sweep(hertz: Floats) -> str:
    per_decade = round(1 / np.log10(hertz[1] / hertz[0]))
    # The stop is a hair high, or rounding could make ngspice space the points otherwise.
    return f"ac dec {per_decade} {hertz[0]:.12g} {hertz[-1] * (1 + 1e-11):.12g}"


def below_gain_at(circuit: Circuit, per_decade: int) -> Floats:
    """The frequencies at which to look for the passband, if the circuit's sign matters."""
    description = circuit.description
    count = decades_below(description.gain_at) * per_decade
    if not count or not description.measures & measures.CROSSING:
        return np.empty(0)
    return description.gain_at * np.power(10.0, np.arange(-count, 1) / per_decade)


def voltage(node: str | None) -> str:
    """For a formula, in which KiCad's `/out` would be a division."""
    return f"v({node})" if re.fullmatch(r"[\w.]+", str(node)) else f'v("{node}")'


def unless(result: str, condition: str) -> str:
    """The command that fails a result under a condition."""
    return f"let {result} = {result} + ({condition}) * {FAILED}"


def noise(circuit: Circuit) -> list[str]:
    """Leaves `NOISE`, the output's in volts rms, and `INPUT_NOISE`."""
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
        f"let {INPUT_NOISE} = {FAILED}",
        f"noise v({description.output}) {source} dec {count} {low:.12g} {high * 1.0005:.12g}",
        f"let {NOISE} = onoise_total",
        # ngspice's own total refers each interval by the gain at its end, which is percents off.
        "setplot previous",
        "let sized_power = integ(inoise_spectrum * inoise_spectrum)",
        f"let {INPUT_NOISE} = sqrt(sized_power[length(sized_power) - 1])",
        "destroy all",
    ]


def leak(circuit: Circuit, measure: Measure) -> list[str]:
    """Leaves `LEAK`, an amplifier's gain from the disturbance that this measure rejects."""
    sources, hertz = amplifier.DISTURBED[measure], f"{circuit.description.gain_at:.12g}"

    def drive(minus: int, others: int) -> list[str]:
        levels = {amplifier.MINUS: minus} | dict.fromkeys(sources, others)
        return [f"alter @{name}[acmag] = {level}" for name, level in levels.items()]

    return [
        f"let {LEAK} = {FAILED}",
        *drive(0, 1),
        f"ac lin 1 {hertz} {hertz}",
        f"let {LEAK} = mag(v({amplifier.OUTPUT}))",
        *drive(0, 0),
        f"alter @{amplifier.MINUS}[acmag] = -1",
        "destroy all",
    ]


def ringing(circuit: Circuit) -> list[str]:
    """From `CROSSING`, leaves `RINGING`: how much an amplifier's follower still moves long after a
    small step up, or after the step back, as a share of that step.

    A stage that runs out of current can keep up an oscillation that no pole shows.
    """
    plus, output, wait = amplifier.PLUS, f"v({amplifier.OUTPUT})", _RINGING_PERIODS
    return [
        f"let {RINGING} = {FAILED}",
        *(f"alter {name} = 1e-18" for name in amplifier.FEEDBACK),
        f"let sized_half = {wait} / {CROSSING}",
        "let sized_stop = 2 * sized_half",
        f"let sized_step = sized_half / {20 * wait}",
        "let sized_rise = sized_step / 50",
        "let sized_back = sized_half + sized_rise",
        f"let sized_low = @{plus}[dc]",
        f"let sized_high = sized_low + {FOLLOWER_STEP_VOLTS}",
        "compose sized_wave values 0 sized_low sized_rise sized_high sized_half sized_high "
        "sized_back sized_low",
        f"alter @{plus}[pwl] = sized_wave",
        *_transient(circuit),
        "let sized_late = (time gt 0.8 * sized_half) * (time lt 0.999 * sized_half)",
        "let sized_last = time gt 1.8 * sized_half",
        f"meas tran sized_top find {output} at=sized_half",
        f"let sized_miss = sized_late * abs({output} - sized_top)",
        f"let sized_miss = sized_miss + sized_last * abs({output} - {output}[length(time) - 1])",
        f"let {RINGING} = vecmax(sized_miss) / {FOLLOWER_STEP_VOLTS}",
        unless(RINGING, "vecmax(time) lt 0.99 * sized_stop"),
        *(f"alter {name} = {value:g}" for name, (_, value) in amplifier.FEEDBACK.items()),
        "destroy all",
    ]


def slew(values: Mapping[str, float], result: str) -> list[str]:
    """On an amplifier's followers, the slower one's mean slope from 20 to 80 % of its step."""
    middle, span = values["amplifier_common_mode"], 0.6 * values["amplifier_step"]
    low, high = f"{middle - span / 2:.9g}", f"{middle + span / 2:.9g}"
    return [
        f"let {result} = {FAILED}",
        f"let sized_stop = {FAILED}",
        # A rough run that ends at the crossings tells how long the fine one must be.
        f"stop when v(rise) gt {high} when v(fall) lt {low}",
        f"tran {_LONGEST_SLEW_SECONDS / 50} {_LONGEST_SLEW_SECONDS}",
        "let sized_stop = 1.5 * vecmax(time)",
        "delete all",
        "destroy all",
        "let sized_step = sized_stop / 200",
        "tran $&sized_step $&sized_stop",
        f"meas tran sized_up trig v(rise) val={low} rise=1 targ v(rise) val={high} rise=1",
        f"meas tran sized_down trig v(fall) val={high} fall=1 targ v(fall) val={low} fall=1",
        f"let {result} = {2 * span:.9g} / (sized_up + sized_down + abs(sized_up - sized_down))",
        "destroy all",
    ]


def settling(circuit: Circuit) -> list[str]:
    """From `GAIN` and `BANDWIDTH`, leaves `SETTLING`. Every AC source takes a small step."""
    output = voltage(circuit.description.output)
    commands = [
        f"let {SETTLING} = {FAILED}",
        f"let sized_stop = {SETTLING_WINDOW} / {BANDWIDTH}",
        f"let sized_step = sized_stop / {_TIME_STEPS}",
        "let sized_rise = sized_step / 100",
    ]
    for source in _inputs(circuit):
        _, level, rest = split_source(circuit.outline.sources[source])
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
        *_transient(circuit),
        f"let sized_final = {output}[length(time) - 1]",
        f"let sized_miss = abs(({output} - sized_final) / ({output}[0] - sized_final))",
        f"meas tran {SETTLING} when sized_miss={circuit.description.settle_within} fall=last",
        unless(SETTLING, f"{SETTLING} gt vecmax(time) / 2 or vecmax(time) lt 0.99 * sized_stop"),
        "destroy all",
    ]


def _transient(circuit: Circuit) -> list[str]:
    """Run to `sized_stop`, in steps of at most `sized_step`.

    ngspice builds a capacitor that depends on its voltage, as gf180's do, around one of 1 F. Once
    the circuit rests, the rounding in that current never passes `abstol` and the run crawls, so
    only the voltages are then tested for convergence. The next `reset` restores the option.
    """
    has_farad = circuit.outline.has_dependent_capacitor
    return [*["option abstol=1"] * has_farad, "tran $&sized_step $&sized_stop"]


def _inputs(circuit: Circuit) -> list[str]:
    names = circuit.outline.inputs
    for name in names:
        if not re.fullmatch(r"[a-z0-9_]+", name):
            raise UserError(f"Name the input source '{name}' with letters, digits and underscores.")
    return names
