"""Reads the words of `size`, and prints what came of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from orchestrator import Case
from orchestrator.toolkit.envs import check_fit
from orchestrator.toolkit.support import closest, setting_types, unknown
from orchestrator.toolkit.verbs import Checkpoints, PolicyOptions, read_options, read_policy
from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.circuit.measures import named
from orchestrator_circuits.size.files import MARK, check_files, write_files
from orchestrator_circuits.size.procedure import size
from orchestrator_circuits.size.report import print_sizing, verdict
from orchestrator_circuits.size.words import read_subject
from orchestrator_circuits.specs.targets import parse_targets


@dataclass
class SizeOptions(PolicyOptions):
    out: Path | None = None
    least: Literal["current", "area"] | None = None
    budget: Annotated[int, Field(ge=0, le=100_000_000)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0


def main(words: Sequence[str]) -> int:
    options, rest = read_options(SizeOptions, words, passes=lambda key: True)
    subject = read_subject(options, words, rest)
    task, run, policy = subject.task, subject.run, None
    case = _read_targets(task.circuit, subject.values)
    checkpoint = run and Checkpoints(run.folder).choose(options.checkpoint)
    if options.out:
        check_files(task.circuit, options.out)
    if checkpoint:
        check_fit(policy := read_policy(checkpoint.folder), task)
    sizing = size(task, policy, case, options.least, options.budget, options.seed)
    ending = verdict(sizing).splitlines() + (
        [f"NOT VERIFIED: {sizing.doubt}"] if sizing.doubt else []
    )
    if run and checkpoint:
        print(f"{run.name}, checkpoint {checkpoint.step}\n")
    print_sizing(sizing)
    print("", *ending, sep="\n")
    if options.out:
        mark = f"{MARK}, run {run.name}." if run else f"{MARK}."
        written = write_files(sizing, options.out, [mark, *ending])
        print(f"\nWrote {', '.join(map(str, written))}")
    else:
        print("\nAdd out=FILE.cir for the netlist and the Bode plot.")
    return 1 if sizing.miss else 0


def _read_targets(circuit: Circuit, given: Mapping[str, str]) -> Case:
    quantities = {spec.quantity for spec in circuit.description.specs.values()}
    options, texts = set(setting_types(SizeOptions)), {}
    for key, text in given.items():
        is_spec = key in quantities or named(key.lower())
        if not is_spec and closest(key, [*quantities, *options]) in options - quantities:
            raise unknown("key", key, options)
        # The prefix reaches a spec that has the name of an option.
        texts[key if key in quantities else key.removeprefix("target_")] = text
    return parse_targets(circuit, texts)
