"""Random draws of an example amplifier on `ngspice -b`, with none of the product's code.

The deck is the example's own text with the kit's whole library, and a bench written here.
"""

import re
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.measure import scratch
from orchestrator_circuits.spice.kits import expand_path

_BENCH = """
.param sw_stat_global=0 sw_stat_mismatch=1 mc_pr_switch=0 mc_mm_switch=1
vdd vdd 0 {supply}
vcm plus 0 {common_mode}
vac drive 0 0 ac -1
cac drive minus 1
lfb out minus 1e15
ib vdd bias 5u
cl out 0 {load}
x1 0 vdd minus plus out bias {subcircuit}
.option reltol=1e-6 vntol=1e-8
.control
set num_threads=1
setseed {seed}
repeat {count}
reset
op
let error = abs(v(out) - v(plus))
let current = abs(i(vdd))
echo offset = $&error
echo ibias = $&current
{more}
destroy all
end
quit
.endc
.end
"""
_SMALL_SIGNAL = """ac dec 50 0.1 1e10
let size = mag(v(out))
let turn = 180 + cph(v(out)) * 180 / pi
let first = size[0]
echo gain = $&first
meas ac ugbw when size=1 fall=1
meas ac phm find turn when size=1 fall=1"""


def draws(
    netlist: str,
    amplifier: Mapping[str, object],
    sizes: Mapping[str, float],
    count: int,
    every_spec: bool,
    seed: int = 1,
) -> tuple[dict[str, np.ndarray], float]:
    """Each spec's values, and the seconds that ngspice took."""
    lines = re.sub(r"\$PDK_ROOT\S+", lambda path: expand_path(path[0]), netlist).rpartition(".end")[
        0
    ]
    lines += "".join(f".param {name}={value}\n" for name, value in sizes.items())
    more = []
    for name, kind in re.findall(r"^(XM\d+) \S+ \S+ \S+ \S+ (\S+)", netlist, re.M) * every_spec:
        device = f"@m.x1.{name}.m{kind if 'sky130' in kind else 0}".lower()
        more += [f"let spare = abs({device}[vds]) - {device}[vdsat]", "echo saturation = $&spare"]
    own = {"common_mode": 0.55 * float(str(amplifier["supply"])), "count": count, "seed": seed}
    bench = _BENCH.format(
        **{**amplifier, **own}, more="\n".join([*more, _SMALL_SIGNAL * every_spec])
    )
    with scratch() as folder:
        Path(folder, "draws.cir").write_text(lines + bench)
        is_sky130 = "sky130" in netlist
        Path(folder, ".spiceinit").write_text(
            "*\nset ngbehavior=hsa\nset ng_nomodcheck\n" * is_sky130
        )
        began = time.monotonic()
        said = subprocess.run(
            ["ngspice", "-b", "draws.cir"], cwd=folder, capture_output=True, text=True
        )
        seconds = time.monotonic() - began
    found: dict[str, list[float]] = {}
    for name, number in re.findall(r"^(\w+) *= *([-+.\deE]+)\s*$", said.stdout, re.M):
        found.setdefault(name, []).append(float(number))
    # This fails if a draw lacks a value. A draw has one saturation for each transistor.
    return {name: np.reshape(x, (count, -1)).min(axis=1) for name, x in found.items()}, seconds
