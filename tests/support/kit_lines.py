"""The lines with which a netlist loads each kit's models."""

from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
CONTINUOUS = ".lib $PDK_ROOT/sky130A/libs.tech/combined/sky130.lib.spice tt\n"
BINNED = ".lib $PDK_ROOT/sky130A/libs.tech/ngspice/sky130.lib.spice tt\n"


def gf180(*sections):
    calls = (f".lib $PDK_ROOT/gf180mcu/ngspice/sm141064.ngspice {name}\n" for name in sections)
    return ".include $PDK_ROOT/gf180mcu/ngspice/design.ngspice\n" + "".join(calls)
