"""Writes circuit files for AnalogGym's amplifiers (Li et al., ICCAD 2024), from a copy of its data.

The folder has `amplifiers/NAME`, each a subcircuit, and `sizes/NAME`, its `.param` lines.
"""

import re
from pathlib import Path

from orchestrator_circuits.kits import KITS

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
