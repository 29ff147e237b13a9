"""Writes a design as a netlist that `ngspice -b` runs alone, and that prints each spec."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

from orchestrator_circuits.circuit import amplifier
from orchestrator_circuits.circuit.area import gate_area
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.measures import (
    AS_HIGH,
    CROSSING,
    LARGEST_GAIN_MARGIN,
    NOISES,
    REJECTIONS,
    RISING,
    SMALL_SIGNAL,
    STEPPED,
    sweep_hertz,
)
from orchestrator_circuits.circuit.mosfets import judged, mosfets
from orchestrator_circuits.circuit.one_design import for_design
from orchestrator_circuits.ngspice import scripts
from orchestrator_circuits.ngspice.listing import listing
from orchestrator_circuits.ngspice.own_measures import OwnMeasures
from orchestrator_circuits.ngspice.scripts import (
    BANDWIDTH,
    FAILED,
    GAIN,
    NOISE,
    SETTLING,
    unless,
    voltage,
)
from orchestrator_circuits.ngspice.session import OPTIONS

POINTS_PER_DECADE, _COARSE = 200, 10
SIGN = "sized_m_"
"""After the sweep, it is -1 if the circuit inverts and else 1."""
_CROSSING = scripts.CROSSING
CURRENT, _MARGIN, _RETURNED, _OFFSET = (f"sized_{letter}_" for letter in "egjk")


def design_deck(
    circuit: Circuit,
    values: Floats,
    corner: int = 0,
    notes: Sequence[str] = (),
    after_sweep: Sequence[str] = (),
    constants: Sequence[str] = (),
) -> str:
    """It holds the models that it uses, and prints `name = value`, or `name = failed`, in SI units.

    The specs of the testbenches are left to their own decks. The `constants` are printed too.
    """
    circuit = for_design(circuit.at(corner), values)
    deck = circuit.corners[0]
    own = OwnMeasures(circuit, deck)
    rest = circuit.without(circuit.ngspice_only)
    script = [*own.commands(values), *_printed(_own_results(circuit, own))]
    if rest.specs:
        script += ["reset"] * bool(own.vectors) + built_in_script(rest, values, after_sweep)
        script += [f"echo {name} = $&{name}" for name in constants]
    return _text(circuit, deck, values, notes, own.saves, script)


def testbench_decks(
    circuit: Circuit, values: Floats, corner: int = 0, notes: Sequence[str] = ()
) -> dict[str, str]:
    """The same for each testbench, by its name."""
    if not circuit.corners[corner].testbenches:
        return {}
    circuit, texts = for_design(circuit.at(corner), values), {}
    for deck in circuit.corners[0].testbenches:
        own = OwnMeasures(circuit, deck)
        script = [*own.commands(values), *_printed(_own_results(circuit, own))]
        texts[deck.name] = _text(circuit, deck, values, notes, own.saves, script)
    return texts


def _text(
    circuit: Circuit,
    deck: Deck,
    values: Floats,
    notes: Sequence[str],
    saves: Sequence[str],
    script: Sequence[str],
) -> str:
    if circuit.settings:
        notes = [*notes, f"It was checked with these in .spiceinit: {'; '.join(circuit.settings)}"]
    # The space after the star keeps a note from being read as a command, which `*#` would be.
    comments = [f"* {line}" for note in notes for line in note.splitlines()]
    lines = [f"Sized circuit, corner {circuit.corners[0].name}", *comments]
    control = [".control", "set num_threads=1", *script, "if $?batchmode", "  quit", "end", ".endc"]
    sizes = dict(zip(circuit.grid.names, values.tolist(), strict=True))
    return "\n".join([*lines, *listing(deck, sizes, [*saves, "", *control]), ".end", ""])


def _own_results(circuit: Circuit, own: OwnMeasures) -> dict[str, str]:
    specs = (each for each in circuit.description.specs.values() if each.is_scripted)
    return {spec.quantity: own.vectors[spec.of] for spec in specs if spec.of in own.vectors}


def _printed(results: Mapping[str, str]) -> list[str]:
    script = []
    for name, result in results.items():
        script += [f"if abs({result}) lt 1e60", f"  echo {name} = $&{result}"]
        script += ["else", f"  echo {name} = failed", "end"]
    return script


def built_in_script(circuit: Circuit, values: Floats, after_sweep: Sequence[str] = ()) -> list[str]:
    """The commands that measure and print every spec, of which none may be a testbench's."""
    description = circuit.description
    specs = {spec.quantity: spec for spec in description.specs.values()}
    results = {name: f"sized_r{index}_" for index, name in enumerate(specs)}
    constants = [*results.values(), CURRENT, GAIN, BANDWIDTH, _CROSSING, _MARGIN, _OFFSET]
    theirs = " ".join(each.text for each in circuit.statements if each.keyword.startswith(".opt"))
    ours = (each for each in OPTIONS.split() if "=" in each)
    script = [f"option {x}" for x in ours if not re.search(rf"\b{x.partition('=')[0]}\b", theirs)]
    script += [*(f"let {name} = {FAILED}" for name in constants), "op"]
    if description.supply:
        script.append(f"let {CURRENT} = abs(i({description.supply}))")
    if circuit.is_amplifier:
        script.append(f"let {_OFFSET} = abs(v({amplifier.OUTPUT}) - v(plus))")
    for name, spec in specs.items():
        script += [f"let {results[name]} = {voltage(spec.of)}"] if spec.measure == "voltage" else []
        script += _saturation(circuit, spec, results[name]) if spec.measure == "saturation" else []
    script += ["destroy all", *_sweep(circuit, after_sweep)]
    script += scripts.noise(circuit) if description.measures & NOISES else []
    for name, spec in specs.items():
        if spec.measure in REJECTIONS:
            script += scripts.leak(circuit, spec.measure)
            script.append(f"let {results[name]} = {GAIN} / {scripts.LEAK}")
            script.append(unless(results[name], f"{scripts.LEAK} gt 1e60"))
    if "settling_time" in description.measures:
        script += [f"let {SETTLING} = {FAILED}", f"if {BANDWIDTH} lt {FAILED / 10}"]
        script += [*scripts.settling(circuit), "end"]
    if circuit.steps_follower and circuit.reports_stability:
        rings = f"{scripts.RINGING} gt {scripts.SETTLED}"
        script += [f"if {_MARGIN} gt 0 and {_MARGIN} lt 180", *scripts.ringing(circuit)]
        script += [unless(_MARGIN, rings), f"if {rings}", f"  let {_RETURNED} = {1 / FAILED}"]
        script += ["end", "end"]
    for name, spec in specs.items():
        if spec.measure not in ("voltage", "saturation", *REJECTIONS):
            script.append(f"let {results[name]} = {_formula(spec, circuit, values)}")
    return script + _printed(results)


def _saturation(circuit: Circuit, spec: Spec, result: str) -> list[str]:
    script = []
    for device in compress(mosfets(circuit), judged(circuit, spec)):
        script.append(f"let sized_spare = abs(@{device.flat}[vds]) - abs(@{device.flat}[vdsat])")
        script += [f"if sized_spare lt {result}", f"  let {result} = sized_spare", "end"]
    # Without an operating point, a device still has the values of the last attempt.
    return ["if $sim_status = 0", *script, "end"]


def _sweep(circuit: Circuit, after: Sequence[str]) -> list[str]:
    description, wanted = circuit.description, circuit.description.measures
    if not wanted & SMALL_SIGNAL:
        return []
    output = voltage(description.output)
    script = [f"let {SIGN} = 0"]
    if len(below := scripts.below_gain_at(circuit, _COARSE)):
        script += [scripts.sweep(below), f"let sized_size = mag({output})"]
        for at in reversed(range(0, len(below) - 1, _COARSE)):
            is_high = f"sized_size[{at}] ge {AS_HIGH} * sized_size[{len(below) - 1}]"
            is_flat = f"sized_size[{at + _COARSE}] lt {RISING} * sized_size[{at}]"
            script += [f"if {is_high} and {is_flat}", f"  let {SIGN} = real({output}[{at}])", "end"]
        script.append("destroy all")
    script += [
        f"let {_RETURNED} = {1 / FAILED}",
        scripts.sweep(sweep_hertz(description.gain_at, POINTS_PER_DECADE)),
        f"let sized_size = mag({output})",
        f"let {GAIN} = sized_size[0]",
        f"let {SIGN} = 2 * ({SIGN} + ({SIGN} eq 0) * real({output}[0]) ge 0) - 1",
    ]
    if wanted & CROSSING:
        script += [
            f"let sized_turn = 180 + cph({output} * {SIGN}) * 180 / pi",
            "let sized_turn = sized_turn - 360 * (sized_turn[0] gt 300)",
            f"meas ac {_CROSSING} when sized_size=1 fall=1",
            f"meas ac {_MARGIN} find sized_turn when sized_size=1 fall=1",
            *(unless(name, f"{GAIN} lt 1") for name in (_CROSSING, _MARGIN)),
        ]
    if "gain_margin" in wanted:
        script += [
            f"let sized_return = {1 / LARGEST_GAIN_MARGIN}",
            f"let sized_from = ({_MARGIN} gt 0) * {_CROSSING}",
            "meas ac sized_return find sized_size when sized_turn=0 fall=1 from=sized_from",
            f"let {_RETURNED} = sized_return",
        ]
    if wanted & STEPPED:
        script.append(f"let sized_part = sized_size / {GAIN}")
        script.append(f"meas ac {BANDWIDTH} when sized_part={0.5**0.5:.9f} fall=1")
    return [*script, *after, "destroy all"]


def _formula(spec: Spec, circuit: Circuit, values: Floats) -> str:
    if spec.measure == "area":
        return f"{gate_area(circuit, values[None])[0]:.12g}"
    if spec.measure == "input_noise" and circuit.is_amplifier:
        return scripts.INPUT_NOISE
    return {
        "gain": GAIN,
        "transimpedance": GAIN,
        "unity_gain_frequency": _CROSSING,
        "phase_margin": _MARGIN,
        "bandwidth": BANDWIDTH,
        "settling_time": SETTLING,
        "output_noise": NOISE,
        "input_noise": f"{NOISE} / {GAIN} + ({GAIN} gt 1e60) * {FAILED}",
        "supply_current": CURRENT,
        "power": f"{CURRENT} * abs(@{circuit.description.supply}[dc])",
        "gain_margin": f"1 / {_RETURNED}",
        "offset": _OFFSET,
    }[spec.measure]
