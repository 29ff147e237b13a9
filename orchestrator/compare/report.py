"""A comparison as a terminal table, as CSV and as one HTML page that needs nothing else."""

import base64
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.compare.aggregate import Aggregate, with_aggregate
from orchestrator.compare.conclusion import conclusion
from orchestrator.compare.rankings import Comparison, Question, Ranking, compare
from orchestrator.compare.statistics import Estimate
from orchestrator.runs.folder import Run, jobs_of, survey
from orchestrator.support.files import write_atomically
from orchestrator.support.spreadsheets import write_rows
from orchestrator.support.terminal import number, print_table

log = logging.getLogger(__name__)
FORMAT = 1
FILES = ("report.html", "compare.csv")
PRINTED_GROUPS = 20
DRAWN_RANKINGS = 4
DRAWN_JOURNALS = 160
"""The most journals read for one page, over all its groups, since reading them is slow."""
# Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
HEADER = ("", "group", "seeds", "IQM", "95 % interval", "P(1 beats it)", "steps", "seconds")
Chances = Sequence[Estimate | None]
"""For each group of a ranking, the probability that the first beats it."""


def report_sweep(sweep: Run) -> None:
    """Print the table of a sweep's finished runs, and write both files into its folder."""
    comparison = compare(jobs_of(sweep, survey(sweep.output_dir)), Question())
    if comparison.rankings:
        report(comparison, sweep.name, [sweep.folder / name for name in FILES], sweep)


def report(
    comparison: Comparison, title: str, paths: Sequence[Path], sweep: Run | None = None
) -> None:
    """Each path ends in .html or .csv. A `sweep` keeps the first table, for its page in MLflow."""
    comparison = with_aggregate(comparison)
    tables = [(ranking, _chances(ranking)) for ranking in comparison.rankings]
    if sweep and "winner" not in sweep.result():
        first, rows = tables[0][0], _cells(*tables[0])[:PRINTED_GROUPS]
        sweep.amend(summary=f"{first.title}. {conclusion(first)}", tables=[[HEADER, *rows]])
    for path in paths:
        if path.suffix.lower() == ".csv":
            write_rows(path, [row for table in tables for row in _records(*table)])
        else:
            write_atomically(path, _page(title, tables, comparison.warnings))
    for ranking, chances in tables:
        print(f"{ranking.title}\n")
        print_table(HEADER, _cells(ranking, chances)[:PRINTED_GROUPS])
        if len(ranking.entries) > PRINTED_GROUPS:
            print(f"The best {PRINTED_GROUPS} of {len(ranking.entries):,}. The files have all.")
        print(*_footnotes(ranking), conclusion(ranking), "", sep="\n")
    print(f"Wrote {' and '.join(map(str, paths))}", flush=True)
    for warning in comparison.warnings:
        log.warning("%s", warning)


def _chances(ranking: Ranking) -> Chances:
    best, *others = ranking.entries
    return [None, *(ranking.beats(best, entry) for entry in others)]


def _interval(estimate: Estimate) -> str:
    if math.isnan(estimate.low):
        return "-"
    return f"{number(estimate.low)} to {number(estimate.high)}"


def _chance(estimate: Estimate | None) -> str:
    if estimate is None or math.isnan(estimate.value):
        return "-"
    return f"{estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"


def _cells(ranking: Ranking, chances: Chances) -> list[list[str]]:
    return [
        [
            *(str(rank), entry.name, str(len(entry.scores))),
            *(number(entry.score.value), _interval(entry.score), _chance(chance)),
            *(f"{entry.steps:,.0f}", number(round(entry.seconds, 1))),
        ]
        for rank, entry, chance in zip(ranking.ranks, ranking.entries, chances, strict=True)
    ]


def _footnotes(ranking: Ranking) -> list[str]:
    notes = {
        "Baselines": [f"{k.replace('_', ' ')} {number(x)}" for k, x in ranking.baselines.items()],
        "Unless a name says otherwise": [f"{key}={x}" for key, x in ranking.usual.items()],
        "Each env's worst run scores 0 and its best 1": getattr(ranking, "envs", []),
    }
    return [f"{label}: {', '.join(items)}" for label, items in notes.items() if items]


def _records(ranking: Ranking, chances: Chances) -> list[dict[str, Any]]:
    def columns(name: str, estimate: Estimate | None) -> dict[str, float | None]:
        values = [None if math.isnan(x) else x for x in estimate or [math.nan] * 3]
        return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))

    return [
        {
            "env": ranking.env,
            "split": ranking.split,
            "set": ranking.set_name,
            "metric": ranking.metric,
            "rank": rank,
            "group": entry.name,
            "seeds": len(entry.scores),
            **columns("iqm", entry.score),
            **columns("p_best_beats", chance),
            "steps": entry.steps,
            "seconds": entry.seconds,
            "runs": " ".join(run.name for run in entry.runs),
            "format": FORMAT,
        }
        for rank, entry, chance in zip(ranking.ranks, ranking.entries, chances, strict=True)
    ]


def _page(title: str, tables: Sequence[tuple[Ranking, Chances]], warnings: Sequence[str]) -> str:
    from jinja2 import Environment, StrictUndefined

    from orchestrator.compare.figures import draw

    groups = sum(min(len(COLOURS), len(ranking.entries)) for ranking, _ in tables[:DRAWN_RANKINGS])
    sections, max_seeds = [], DRAWN_JOURNALS // groups
    for place, (ranking, chances) in enumerate(tables):
        drawn = ranking.entries[: len(COLOURS)] if place < DRAWN_RANKINGS else []
        pairs = [[None if a is b else ranking.beats(a, b) for b in drawn] for a in drawn]
        pictures = draw(ranking, COLOURS, max_seeds) if drawn else ()
        sections.append(
            {
                "title": ranking.title,
                "rows": _cells(ranking, chances),
                "footnotes": _footnotes(ranking),
                "drawn": len(drawn),
                "pictures": [base64.b64encode(x).decode() for x in pictures],
                "conclusion": conclusion(ranking),
                "is_aggregate": isinstance(ranking, Aggregate),
                "has_more_seeds": any(len(entry.runs) > max_seeds for entry in drawn),
                "pairs": [list(map(_chance, row)) for row in pairs],
                "has_pairs": any(_chance(x) != "-" for row in pairs for x in row),
            }
        )
    template = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    ).from_string(Path(__file__).with_name("report.html.jinja").read_text("utf-8"))
    limits = {"max_seeds": max_seeds, "drawn_rankings": DRAWN_RANKINGS}
    look = {"format": FORMAT, "header": HEADER, "colours": COLOURS}
    return template.render(title=title, sections=sections, warnings=warnings, **limits, **look)
