"""Circuit files and plain ngspice's checks for a copy of AnalogGym (Li et al., ICCAD 2024).

The folder has `amplifiers/NAME`, each a subcircuit; `sizes/NAME`, its `.param` lines; the
amplifiers' `testbenches/`; and `ldo/`, with the regulator's netlist, variables and testbenches.
"""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from orchestrator_circuits.spice.kits import KITS, expand_path

LIBRARY = f"$PDK_ROOT/{KITS['sky130'].library}"
# The first pattern that a parameter's name matches gives its range.
RANGES = {
    r"_l_": "[0.5, 5]",
    r"_w_": "[0.5, 10]",
    r"_m_gm(3|f2?)_": "[1, 500]",
    r"_m_": "[1, 50]",
    r"^capacitor": "[0.1p, 30p]",
    r"^current": "[0.2u, 30u]",
    r"^resistor": "[1k, 1Meg]",
}
REST = """specs:
  gain: {at_least: 120 dB}
  ugbw: {at_least: 1MHz}
  phm: {at_least: 60}
  power: {at_most: 2mW}
"""


def write_circuit(data: Path, name: str, folder: Path) -> Path:
    subcircuit, sizes = (data / part / name for part in ("amplifiers", "sizes"))
    netlist = folder / f"{name}.cir"
    netlist.write_text(f'{name}\n.lib {LIBRARY} tt\n.include "{subcircuit}"\n.include "{sizes}"\n')
    used = subcircuit.read_text().lower()
    lines = [
        f"netlist: {netlist.name}",
        f"amplifier: {{subcircuit: {name}, pins: [ground, supply, minus, plus, output],",
        "  supply: 1.8, common_mode: 0.45, load: 500p}",
        "parameters:",
    ]
    for parameter in re.findall(r"(\w+)=", sizes.read_text().lower()):
        ranges = [text for pattern, text in RANGES.items() if re.search(pattern, parameter)]
        lines += [f"  {parameter}: {ranges[0]}"] if ranges and parameter in used else []
    (path := netlist.with_suffix(".yaml")).write_text("\n".join([*lines, REST]))
    return path


def plain_ngspice(deck: Path) -> dict[str, float]:
    """The first value that `ngspice -b` prints under each name, with the kit's own settings."""
    (deck.parent / ".spiceinit").write_text("* sky130\nset ngbehavior=hsa\nset ng_nomodcheck\n")
    ran = subprocess.run(["ngspice", "-b", deck.name], cwd=deck.parent, capture_output=True)
    found = re.findall(r"^(\w+) *= *([-+.\deE]+)(?:\s|$)", ran.stdout.decode(), re.M)
    return {name: float(number) for name, number in reversed(found)}


def check_alone(data: Path, name: str, sizes: Mapping[str, float], deck: Path) -> dict[str, float]:
    """A design on a bench that shares no code with ours, with a follower that steps by 10 mV."""
    models = Path(expand_path(LIBRARY)).parent / "continuous"
    files = "parameters_fet_tt", "parameters_res_nom", "parameters_cap_nom", "models_global"
    lines = [
        *(name, ".param mc_mm_switch=0 mc_pr_switch=0"),
        ".param corner_factor=1 process_mc_factor=1 mismatch_factor=1",
        *(f'.include "{models}/{file}.spice"' for file in (*files, "models_fet")),
        *(f'.include "{data}/amplifiers/{name}"', *(f".param {k}={v}" for k, v in sizes.items())),
        *("v1 vdd 0 1.8", "vcm cm 0 0.45", "vac drive 0 ac -1", "l1 out minus 1t"),
        *("c1 minus drive 1t", f"x1 0 vdd minus cm out {name}", "cl1 out 0 500p"),
        *("v2 vdd2 0 1.8", "vstep step 0 pulse(0.45 0.46 1u 1n 1n 1 2)"),
        *(f"x2 0 vdd2 follower step follower {name}", "cl2 follower 0 500p"),
        *(".control", "op", "let power = -1.8 * i(v1)", "print power", "ac dec 100 0.1 1g"),
        *("meas ac gain find vdb(out) at=0.1", "meas ac ugbw when vdb(out)=0"),
        *("let turn = 180 + cph(out) * 180 / pi", "meas ac phm find turn when vdb(out)=0"),
        *("tran 20n 100u", "meas tran ringing pp v(follower) from=80u to=100u", ".endc", ".end"),
    ]
    deck.write_text("\n".join(lines) + "\n")
    return plain_ngspice(deck)


def write_testbench(data: Path, source: Path, folder: Path) -> Path:
    """A copy with only its paths changed, for the binned models that it was written for."""
    paths = {
        r"\.\./mosfet_model/sky130_pdk": expand_path(LIBRARY).partition("/libs.tech")[0],
        r"\.\./spice_netlist/LDO\S+": f"{data}/ldo/LDO_netlist.txt",
        r"\.\./design_variables/LDO\S+": f"{data}/ldo/LDO_variables.txt",
        r"\.\./spice_netlist": f"{data}/amplifiers",
        r"\.\./design_variables": f"{data}/sizes",
    }
    text = source.read_text()
    for old, new in paths.items():
        text = re.sub(old, new, text)
    (folder / source.name).write_text(text)
    return folder / source.name
