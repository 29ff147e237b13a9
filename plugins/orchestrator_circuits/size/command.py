"""Reads the words of `size`, and prints what came of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from orchestrator import Case, UserError
from orchestrator.toolkit.envs import check_fit
from orchestrator.toolkit.support import closest, print_table, setting_types, unknown
from orchestrator.toolkit.verbs import Checkpoints, read_options, read_policy
from orchestrator_circuits.circuit.circuit import Circuit
from orchestrator_circuits.circuit.measures import named
from orchestrator_circuits.size import files
from orchestrator_circuits.size.datasheet import write_datasheet
from orchestrator_circuits.size.procedure import Request, size
from orchestrator_circuits.size.report import print_sizing, verdict
from orchestrator_circuits.size.sizing import Sizing
from orchestrator_circuits.size.trade_off import TradeOff
from orchestrator_circuits.size.words import (
    DesignOptions,
    as_command,
    read_outs,
    read_sampler,
    read_subject,
)
from orchestrator_circuits.specs.targets import case_targets, is_spec, listed_targets
from orchestrator_circuits.variation.draws import YieldGoal, check_count


@dataclass
class SizeOptions(DesignOptions):
    least: Literal["current", "area"] | None = None
    budget: Annotated[int, Field(ge=0, le=100_000_000)] | None = None


def main(words: Sequence[str]) -> int:
    options, rest = read_options(SizeOptions, words, passes=lambda key: True)
    subject = read_subject(options, words, rest)
    task, run, policy = subject.task, subject.run, None
    goal = _read_goal(task.circuit, subject.values, options)
    cases = _read_targets(task.circuit, subject.values)
    if cases[1:] and not options.least:
        raise UserError(
            "Several values for a spec give a trade-off against a cost. "
            "Add least=current or least=area."
        )
    checkpoint = run and Checkpoints(run.folder).choose(options.checkpoint)
    netlist, page = read_outs(options.out, files.SUFFIXES, task, run)
    if netlist:
        files.check_files(task.circuit, netlist, len(cases))
    sampler = read_sampler(task, options, is_wanted=goal is not None)
    if checkpoint:
        check_fit(policy := read_policy(checkpoint.folder), task)
    request = Request(options.least, options.budget, options.seed, goal, sampler)
    hardest_first = np.argsort(
        -case_targets(task.circuit, cases) @ task.circuit.signs, kind="stable"
    )
    found = size(task, policy, [cases[each] for each in hardest_first], request)
    points = [found[each] for each in hardest_first.argsort()]
    for point in points:
        point.inspect(with_waves=page is not None)
    trade_off = TradeOff(points, options.least) if points[1:] and options.least else None
    if run and checkpoint:
        print(f"{run.name}, checkpoint {checkpoint.step}\n")
    _print(points, trade_off)
    written: list[Path] = []
    if netlist:
        mark = f"{files.MARK}, run {run.name}." if run else f"{files.MARK}."
        written += files.write_files(points, trade_off, netlist, mark)
    if page:
        write_datasheet(
            page, as_command("size", words), [(x, verdict(x)) for x in points], trade_off
        )
        written.append(page)
    if written:
        print(f"\nWrote {files.listed(written)}")
    else:
        print("\nAdd out=FILE.cir for the netlist and the plots, or out=FILE.html for a datasheet.")
    return 1 if any(each.miss or each.misses_yield for each in points) else 0


def _print(points: Sequence[Sizing], trade_off: TradeOff | None) -> None:
    for number, point in enumerate(points, 1):
        if trade_off:
            print(f"Point {number}: {trade_off.spec.quantity} {trade_off.label(point)}\n")
        print_sizing(point)
        print("", *verdict(point), *[""] * bool(trade_off), sep="\n")
    if trade_off:
        print_table(*trade_off.sizes())
        print()
        print_table(*trade_off.table())


def _read_goal(circuit: Circuit, given: dict[str, str], options: SizeOptions) -> YieldGoal | None:
    """Takes `yield=` out of the `given` words. As a keyword, it cannot name a field."""
    if "yield" not in given or is_spec(circuit, "yield"):
        if options.monte_carlo or options.process_variation:
            key = "monte_carlo" if options.monte_carlo else "process_variation"
            raise UserError(f"{key}= is for the draws that verify a yield. Add yield=99%.")
        return None
    match = re.fullmatch(r"(\d*[.,]?\d+) ?(%?)", text := given.pop("yield"))
    number = float(match[1].replace(",", ".")) if match else 0
    wanted = number / 100 if (match and match[2]) or number > 1 else number
    if not 0.5 <= wanted <= 0.9999 + 1e-12:
        raise UserError(
            f"yield={text}: it must be from 50% to 99.99%, as no number of draws shows 100%. "
            "Write it as yield=99%."
        )
    check_count(circuit, (goal := YieldGoal.of(wanted, options.monte_carlo)).count)
    return goal


def _read_targets(circuit: Circuit, given: Mapping[str, str]) -> list[Case]:
    quantities = {spec.quantity for spec in circuit.description.specs.values()}
    options, texts = {*setting_types(SizeOptions), "yield"}, {}
    for key, text in given.items():
        is_known = key in quantities or named(key.lower())
        if not is_known and closest(key, [*quantities, *options]) in options - quantities:
            raise unknown("key", key, options)
        # The prefix reaches a spec that has the name of an option.
        texts[key if key in quantities else key.removeprefix("target_")] = text
    return listed_targets(circuit, texts)
