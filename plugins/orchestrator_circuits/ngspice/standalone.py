"""Writes a design as a netlist that `ngspice -b` runs alone, and that prints each spec."""

from collections.abc import Sequence

from orchestrator_circuits.area import gate_area
from orchestrator_circuits.circuit import Circuit, Floats, Spec
from orchestrator_circuits.measures import CROSSING, NOISES, SMALL_SIGNAL, STEPPED, sweep_hertz
from orchestrator_circuits.ngspice import scripts
from orchestrator_circuits.ngspice.own_measures import OwnMeasures
from orchestrator_circuits.ngspice.scripts import BANDWIDTH, FAILED, GAIN, NOISE, SETTLING, unless

_POINTS_PER_DECADE = 200
_CURRENT, _CROSSING, _MARGIN = (f"sized_{letter}_" for letter in "efg")


def design_deck(
    circuit: Circuit, values: Floats, corner: int = 0, notes: Sequence[str] = ()
) -> str:
    """It holds the models too, and prints `name = value`, or `name = failed`, in SI units."""
    circuit = circuit.at(corner)
    description, own = circuit.description, OwnMeasures(circuit)
    specs = {spec.quantity: spec for spec in description.specs.values()}
    results = {name: f"sized_r{index}_" for index, name in enumerate(specs)}
    constants = [*results.values(), _CURRENT, GAIN, BANDWIDTH, _CROSSING, _MARGIN]
    script = ["set num_threads=1", *(f"let {name} = {FAILED}" for name in constants), "op"]
    if description.supply:
        script.append(f"let {_CURRENT} = abs(i({description.supply}))")
    for name, spec in specs.items():
        script += [f"let {results[name]} = v({spec.of})"] if spec.measure == "voltage" else []
    script += ["destroy all", *_sweep(circuit), *own.commands(values)]
    script += scripts.noise(circuit) if description.measures & NOISES else []
    if "settling_time" in description.measures:
        script += [f"let {SETTLING} = {FAILED}", f"if {BANDWIDTH} lt {FAILED / 10}"]
        script += [*scripts.settling(circuit), "end"]
    for name, spec in specs.items():
        result = results[name]
        if spec.measure != "voltage":
            script.append(f"let {result} = {_formula(spec, circuit, values, own)}")
        script += [f"if abs({result}) lt 1e60", f"  echo {name} = $&{result}"]
        script += ["else", f"  echo {name} = failed", "end"]

    # The space after the star keeps a note from being read as a command, which `*#` would be.
    comments = [f"* {line}" for note in notes for line in note.splitlines()]
    lines = [f"Sized circuit, corner {circuit.corners[0].name}", *comments]
    lines += [*scripts.circuit_lines(circuit, values), "", ".control", *script]
    return "\n".join([*lines, "if $?batchmode", "  quit", "end", ".endc", ".end", ""])


def _sweep(circuit: Circuit) -> list[str]:
    description, wanted = circuit.description, circuit.description.measures
    if not wanted & SMALL_SIGNAL:
        return []
    output = f"v({description.output})"
    script = [
        scripts.sweep(sweep_hertz(description.gain_at, _POINTS_PER_DECADE)),
        f"let sized_size = mag({output})",
        f"let {GAIN} = sized_size[0]",
    ]
    if wanted & CROSSING:
        script += [
            f"let sized_turn = 180 + cph({output} * (2 * (real({output}[0]) ge 0) - 1)) * 180 / pi",
            f"meas ac {_CROSSING} when sized_size=1 fall=1",
            f"meas ac {_MARGIN} find sized_turn when sized_size=1 fall=1",
            *(unless(name, f"{GAIN} lt 1") for name in (_CROSSING, _MARGIN)),
        ]
    if wanted & STEPPED:
        script.append(f"let sized_part = sized_size / {GAIN}")
        script.append(f"meas ac {BANDWIDTH} when sized_part={0.5**0.5:.9f} fall=1")
    return [*script, "destroy all"]


def _formula(spec: Spec, circuit: Circuit, values: Floats, own: OwnMeasures) -> str:
    if spec.measure == "area":
        return f"{gate_area(circuit, values[None])[0]:.12g}"
    return {
        "gain": GAIN,
        "transimpedance": GAIN,
        "unity_gain_frequency": _CROSSING,
        "phase_margin": _MARGIN,
        "bandwidth": BANDWIDTH,
        "settling_time": SETTLING,
        "output_noise": NOISE,
        "input_noise": f"{NOISE} / {GAIN} + ({GAIN} gt 1e60) * {FAILED}",
        "supply_current": _CURRENT,
        "power": f"{_CURRENT} * abs(@{circuit.description.supply}[dc])",
        "meas": own.vectors.get(spec.of or "", ""),
    }[spec.measure]
