"""The Markdown on which a run's page opens: how it went, and how to repeat it and use it."""

import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.runs.folder import Run
from orchestrator.support.terminal import DEFAULT_OUTPUT_DIR, number, table_text

LONGEST = 7900
"""MLflow takes 8,000 characters in a tag."""
_COMMAND = "python -m orchestrator"
_WHY = {
    "stopped": "It was interrupted, and saved a checkpoint.",
    "killed": "Its process ended without saving, as after kill -9 or a power cut.",
    "pruned": "The search ended it early, since it scored below the median trial.",
}


def describe(run: Run, result: Mapping[str, Any], note: str | None) -> str:
    is_sweep, status = run.folder.parent.name == "sweeps", result["status"]
    has_steps = not is_sweep and status not in ("created", "running")
    heading = status.capitalize() + f" at step {result['steps']:,}" * has_steps
    # MLflow folds all but the first few lines away, so the scores come first.
    first = [*_headline(result), f"**{_text(heading)}.**", _text(_summary(result))]
    blocks = [" ".join(first), _code((result.get("error") or "")[:1500]), _text(note or "")]
    blocks += (_code(table_text(x[0], x[1:40])) for x in result["tables"] or _plain_scores(result))
    if status in ("stopped", "killed", "failed"):
        resume = f"resume {'sweep' if is_sweep else 'run'}={run.folder}"
        blocks += ["Go on with:", _code(f"{_COMMAND} {shlex.join(resume.split(' ', 1))}")]
    blocks += _usage(run, result, is_sweep)
    text = ""
    for block in filter(None, blocks):  # A cut block could leave a user's text unescaped.
        text += f"{block.rstrip()}\n\n" if len(text) + len(block) < LONGEST else ""
    return text.strip()


def _headline(result: Mapping[str, Any]) -> Iterator[str]:
    for header, *rows in result["tables"][:1] if result["test"] else ():
        for name, _, player, score, interval, *_ in rows:
            where = "" if name == "default" else f" on {name}"
            if player == "policy":
                figure = _text(f"Test {header[3]}{where}: {score}")
                yield f"**{figure}**." if interval == "-" else f"**{figure}** ({_text(interval)})."


def _summary(result: Mapping[str, Any]) -> str:
    trial, best = result.get("trial") or {}, result.get("best")
    said = [result.get("summary") or _WHY.get(result["status"], "")]
    if result["test"] and (step := result.get("tested_step")) is not None:
        said.append(f"The test is of checkpoint {step:,}.")
    if best and not result["test"] and result["status"] != "running":
        said.append(
            f"Its best validation score is {number(best['score'])}, at step {best['step']:,}."
        )
    if trial.get("score") is not None:
        said.append(
            f"Trial {trial['number']} scores {number(trial['score'])} as a mean over seeds."
        )
    return " ".join(said).strip()


def _plain_scores(result: Mapping[str, Any]) -> list[list[list[str]]]:
    """The first release kept no table."""
    objective = result["objective"]
    rows = [
        [name, player, number(means.get(objective))]
        for name, own in result["test"].items()
        for player, means in {"policy": own, **result.get("baselines", {}).get(name, {})}.items()
    ]
    return [[["set", "", objective], *rows]] if rows else []


def _usage(run: Run, result: Mapping[str, Any], is_sweep: bool) -> list[str]:
    def from_file(name: str) -> str:
        words = [f"config={run.folder / name}"]
        words += [f"output_dir={run.output_dir}"] * (run.output_dir.name != DEFAULT_OUTPUT_DIR.name)
        return f"{_COMMAND} {shlex.join(words)}"

    typed = [f"{_COMMAND} {result['command']}".strip()] if "command" in result else []
    if is_sweep:
        winner = ["Train and test the winner:", _code(from_file("best.yaml"))]
        return winner * ("winner" in result) + ["Repeat it:", *map(_code, typed)] * bool(typed)
    is_as_typed = typed and result["starts"] <= 1  # A resume may have changed settings.
    blocks = ["Repeat it:", _code(typed[0] if is_as_typed else from_file("config.yaml"))]
    if result.get("best"):
        group = "".join(f", group={name!r}" for name in result.get("groups", [])[:1])
        lines = (
            "import orchestrator",
            f"policy = orchestrator.load_policy({str(run.folder)!r}{group})",
        )
        blocks += [
            "Use its policy:",
            _code("\n".join([*lines, "policy.act(observations).actions"])),
        ]
    return blocks


def _text(text: str) -> str:
    """Whatever Markdown or HTML would read as markup becomes a character reference."""
    markup = r"[<>&|*`\[\]\\#~]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)"
    plain = re.sub(markup, lambda found: f"&#{ord(found[0])};", " ".join(text.split()))
    return re.sub(r"^(\d+)\. ", r"\1&#46; ", plain)  # It would begin a list.


def _code(text: str) -> str:
    """Markdown reads no markup in an indented block."""
    return textwrap.indent(text, "    ", lambda line: True)
