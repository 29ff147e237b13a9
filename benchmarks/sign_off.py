"""Mismatch, yield and many corners on sky130 and gf180: python -m benchmarks.sign_off"""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks import plain_draws
from benchmarks.kits import EXAMPLES, one_thread
from benchmarks.measure import orchestrator, run_parts, scratch, sized, table
from orchestrator_circuits.circuit.area import gate_area
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.ngspice.variation import draw
from orchestrator_circuits.spice import kits
from orchestrator_circuits.table.mismatch import MismatchBench
from orchestrator_circuits.variation.draws import yield_interval

CIRCUITS = [(kit, name) for kit in ("gf180", "sky130") for name in ("ota", "opamp")]
NAMES = {"ota": "OTA", "opamp": "Miller"}
MILLER_DECIBELS = {"gf180": 75, "sky130": 65}
SHEET = {
    "process": ["tt", "ss", "ff", "sf", "fs"],
    "supply": ["90%", "100%", "110%"],
    "temperature": [-40, 27, 125],
    "parameters": {"amplifier_load": ["0.8p", "1p", "1.2p"]},
}


def written(folder: Path, kit: str, name: str, **changes: Any) -> tuple[Path, dict[str, Any], str]:
    """A copy of an example at its typical corner: its file, what that says, and the netlist."""
    home = EXAMPLES / kit.split()[0]
    netlist = (home / f"{name}.cir").read_text()
    netlist = netlist.replace("/combined/", "/ngspice/") if "binned" in kit else netlist
    content = yaml.safe_load((home / f"{name}.yaml").read_text())
    content.pop("corners", None)
    if name == "opamp":
        content["specs"] = yaml.safe_load((home / "ota.yaml").read_text())["specs"] | {
            "gain": {"at_least": f"{MILLER_DECIBELS[kit]} dB"},
            "ibias": {"at_most": "100uA"},
        }
    (folder / f"{name}.cir").write_text(netlist)
    (path := folder / f"{name}.yaml").write_text(yaml.safe_dump(content | changes, sort_keys=False))
    return path, content, netlist


def deviations() -> None:
    """Mismatch on the tables, against ngspice

    The examples' OTA and Miller op-amp at their netlists' sizes. Plain ngspice has the example's
    text with the kit's whole library, and takes 2,000 draws in a loop of `reset` and `op`, so its
    figures are themselves uncertain by 1.6 %. The tables take 100,000. Offset is the rms. Speeds
    are for one core and leave out loading. Ours is `simulate monte_carlo=`'s way of running
    ngspice, which loads only the bins that the design uses.
    """
    count = sized(2000, 20)

    def row(kit: str, name: str) -> list[str]:
        specs = {"offset": {"at_most": "6mV"}, "ibias": {"at_most": "1mA"}}
        with scratch() as folder:
            path, content, netlist = written(folder, kit, name, specs=specs)
            circuit, random = (load_circuit(path, variation=x) for x in ("none", "mismatch"))
        values = circuit.grid.values(circuit.grid.start)
        theirs, seconds = plain_draws.draws(netlist, content["amplifier"], {}, count + 1, False)
        seconds -= plain_draws.draws(netlist, content["amplifier"], {}, 1, False)[1]
        with one_thread():
            bench = MismatchBench(replace(circuit, only_design=values), random)
            normals = np.random.default_rng(0).standard_normal((50 * count, len(bench.owners)))
            bench.draws(values, normals[:2])
            began = time.monotonic()
            offsets, currents = bench.draws(values, normals).specs.T
            each = (time.monotonic() - began) / len(normals)
            draw(random, values, np.ones(1))
            ends = [time.monotonic()]
            for seeds in (1, 1 + count // 5):
                draw(random, values, 1.0 + np.arange(seeds))
                ends.append(time.monotonic())
        ours = np.diff(ends, 2)[0] / (count // 5)
        pairs = [
            (1e3 * np.sqrt(np.mean(offsets**2)), 1e3 * np.sqrt(np.mean(theirs["offset"] ** 2))),
            (1e6 * currents.std(), 1e6 * theirs["ibias"].std()),
        ]
        return [
            *(kit, NAMES[name]),
            *(f"{a:.3g} / {b:.3g} ({100 * (a / b - 1):+.1f} %)" for a, b in pairs),
            *(f"{1e6 * each:.0f}", f"{seconds / count / each:,.0f}", f"{ours / each:,.0f}"),
        ]

    header = ["kit", "circuit", "offset, mV: tables / ngspice", "current, µA: tables / ngspice"]
    header += ["tables, µs a draw", "times plain ngspice", "times ours"]
    table(header, (row(*x) for x in sized([*CIRCUITS, ("sky130 binned", "ota")], CIRCUITS[:1])))


def yields() -> None:
    """Sizing for a yield of 99 %

    `size yield=99% least=area`, beside the same command with no yield. The OTA has the specs of
    its example: 10 MHz, 60°, an offset of 6 mV, 30 µA, 100 mV of saturation, and 40 dB on gf180 or
    36 dB on sky130. The Miller op-amp has the same, with 100 µA and 75 or 65 dB. The time is the
    whole command's on two cores, with the tables cached. Each design then gets 1,000 fresh draws on
    plain ngspice, with the kit's whole library and a bench of this benchmark's own. Intervals are
    95 %.
    """

    def share(count: int, failures: int) -> str:
        low, high = yield_interval(count, failures)
        return f"{100 - 100 * failures / count:.1f} ({100 * low:.1f} to {100 * high:.1f})"

    def row(kit: str, name: str) -> Iterator[str]:
        with scratch() as folder:
            path, content, netlist = written(folder, kit, name)
            circuit, out = load_circuit(path), folder / "sized.cir"
            words = "size", "env=circuit", f"env.file={path}", "least=area", f"out={out}"
            orchestrator(*words)
            nominal = json.loads(out.with_suffix(".json").read_text())
            orchestrator(*words, "yield=50%", "monte_carlo=2", "budget=2000")  # for the tables
            seconds = orchestrator(*words, "yield=99%").seconds
            found = json.loads(out.with_suffix(".json").read_text())
        own = found["monte_carlo"]
        yield from (kit, NAMES[name], f"{seconds:.0f}", "yes" if found["verified"] else "no")
        yield share(own["draws"], round(own["draws"] * (1 - own["yield"])))
        targets = [circuit.description.fixed_target(each) for each in circuit.specs]
        for sizes in (found["parameters"], nominal["parameters"]):
            drawn = plain_draws.draws(netlist, content["amplifier"], sizes, 1000, True)[0]
            spare = (np.column_stack([drawn[x] for x in circuit.specs]) - targets) * circuit.signs
            yield share(1000, int((spare < 0).any(axis=1).sum()))
            yield f"{1e12 * gate_area(circuit, np.array([[*sizes.values()]]))[0]:.1f}"

    header = ["kit", "circuit", "seconds", "verified", "its own draws, %", "plain ngspice, %"]
    header += ["area, µm²", "nominal design on plain ngspice, %", "its area, µm²"]
    table(header, (list(row(*each)) for each in sized(CIRCUITS, [])))


def corners() -> None:
    """Sizing over 135 corners

    `size least=area` on the example OTAs, over five processes, three supplies, three temperatures
    and three loads. The first time includes the tables of the corners that bind; the second is the
    same command again. Both include ngspice's check of every corner and the 135 netlists.
    """

    def row(kit: str) -> list[str]:
        with scratch() as folder:
            path, out = written(folder, kit, "ota", corners=[SHEET])[0], folder / "sized.cir"
            words = "size", "env=circuit", f"env.file={path}", "least=area", f"out={out}"
            cache = {"ORCHESTRATOR_CACHE": str(folder / "cache")}
            seconds = [f"{orchestrator(*words, **cache).seconds:.0f}" for _ in range(2)]
            is_verified = json.loads(out.with_suffix(".json").read_text())["verified"]
            return [
                kit,
                *seconds,
                "yes" if is_verified else "no",
                f"{out.stat().st_size / 1e3:.0f}",
            ]

    header = ["kit", "seconds, empty cache", "seconds, again", "verified", "a netlist, kB"]
    table(header, map(row, sized(["gf180", "sky130"], [])))


if __name__ == "__main__":
    for kit in kits.KITS:
        kits.fetch(kit)
    run_parts(deviations, yields, corners)
