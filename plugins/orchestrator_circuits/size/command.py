"""Reads the words of `size`, and writes its files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from orchestrator import Case, UserError
from orchestrator.config.typed import hints
from orchestrator.errors import closest, unknown
from orchestrator.files import write_atomically
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import find
from orchestrator.runs.loading import load_config
from orchestrator.verbs.options import PolicyOptions, changes_env, check_out, read_options
from orchestrator_circuits.circuit import Circuit
from orchestrator_circuits.measures import named
from orchestrator_circuits.spec_files import parse_targets
from orchestrator_circuits.task import CircuitTask

if TYPE_CHECKING:
    from orchestrator_circuits.size.procedure import Sizing

_SUFFIXES = (".cir", ".sp", ".spi", ".spice", ".net", ".ckt")
_MARK = "Sized by orchestrator"


@dataclass
class SizeOptions(PolicyOptions):
    out: Path | None = None
    least: Literal["current", "area"] | None = None
    budget: Annotated[int, Field(ge=0, le=100_000_000)] | None = None


def main(words: Sequence[str]) -> int:
    options, rest = read_options(SizeOptions, words, passes=lambda key: True)
    overrides = [word for word in rest if changes_env(word.partition("=")[0].lstrip("+~"))]
    run = find(options.run, options.output_dir)
    config = load_config(run, overrides)
    if not isinstance(task := config.env, CircuitTask):
        raise UserError(
            f"The run {run.name} is of env={config.choices.get('env')}, which is not a circuit. "
            "Name a circuit's run with run=, or train one with env=opamp."
        )
    case = _read_targets(task.circuit, [word for word in rest if word not in overrides])
    checkpoint = Checkpoints(run.folder).choose(options.checkpoint)
    if options.out:
        _check_files(task.circuit, options.out)

    from orchestrator.envs.fit import check_fit
    from orchestrator.policy.storage import read_policy
    from orchestrator_circuits.size.procedure import size
    from orchestrator_circuits.size.report import print_sizing, verdict

    policy = read_policy(checkpoint.folder)
    check_fit(policy, task)
    sizing = size(task, policy, case, options.least, options.budget)
    ending = verdict(sizing).splitlines() + (
        [f"NOT VERIFIED: {sizing.doubt}"] if sizing.doubt else []
    )
    print(f"{run.name}, checkpoint {checkpoint.step}\n")
    print_sizing(sizing)
    print("", *ending, sep="\n")
    if options.out:
        written = _write(task, sizing, options.out, [f"{_MARK}, run {run.name}.", *ending])
        print(f"\nWrote {', '.join(map(str, written))}")
    else:
        print("\nAdd out=FILE.cir for the netlist and the Bode plot.")
    return 1 if sizing.miss else 0


def _read_targets(circuit: Circuit, words: Sequence[str]) -> Case:
    quantities = {spec.quantity for spec in circuit.description.specs.values()}
    options, texts = set(hints(SizeOptions)), {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            raise UserError(
                f"'{word}' is not a setting. Write key=value, with no space before a unit."
            )
        is_spec = key in quantities or named(key.lower())
        if not is_spec and closest(key, [*quantities, *options]) in options - quantities:
            raise unknown("key", key, options)
        # The prefix reaches a spec that has the name of an option.
        texts[key if key in quantities else key.removeprefix("target_")] = text
    return parse_targets(circuit, texts)


def _deck_paths(circuit: Circuit, out: Path) -> list[Path]:
    return [out, *(out.with_stem(f"{out.stem}.{corner.name}") for corner in circuit.corners[1:])]


def _bode_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}_bode.png")


def _check_files(circuit: Circuit, out: Path) -> None:
    for path in _deck_paths(circuit, out):
        check_out(path, _SUFFIXES)
        if path.exists():
            with path.open("rb") as file:
                head = file.read(4096)
            # The obvious name for the result is that of the netlist which the user drew.
            if head and _MARK.encode() not in head:
                raise UserError(
                    f"out={out}: {path.name} exists, and `size` did not write it. "
                    "Choose another name, or delete the file."
                )
    check_out(_bode_path(out), [".png"])


def _write(task: CircuitTask, sizing: Sizing, out: Path, notes: Sequence[str]) -> list[Path]:
    from orchestrator_circuits.ngspice.standalone import design_deck
    from orchestrator_circuits.plots import plot_bode

    circuit, paths = task.circuit, _deck_paths(task.circuit, out)
    for corner, path in enumerate(paths):
        write_atomically(path, design_deck(circuit, sizing.values, corner, notes))
    if not circuit.corners[0].outline.inputs:
        print("There is no Bode plot, as no source of the netlist has an AC value.")
        return paths
    with closing(task.checked_simulator().open_bench(circuit)) as bench:
        hertz, responses = bench.response(sizing.values)
    lines = {corner.name: row for corner, row in zip(circuit.corners, responses, strict=True)}
    plot_bode(hertz, lines, out.name, _bode_path(out))
    return [*paths, _bode_path(out)]
