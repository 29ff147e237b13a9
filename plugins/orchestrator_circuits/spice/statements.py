"""SPICE files as text: their statements, and the paths by which they name each other."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator import UserError
from orchestrator_circuits.spice import kits

MAX_BYTES = 20_000_000

# A dollar sign after a space starts a comment, unless it starts a path or is in a command.
_COMMENT = re.compile(r";|(?:^|\s)(?:\$|//)")
_COMMENT_BESIDE_VARIABLES = re.compile(r";|(?:^|\s)(?:\$(?!\S)|//)")
# LTspice names its own catalogue of parts in every netlist.
_LTSPICE_LIBRARY = re.compile(r"\.lib .*\bcmp[\\/]standard\.\w+\"?", re.I)
REFERENCE = re.compile(r"""\S+\s+(?:"([^"]+)"|'([^']+)'|(\S+))(?:\s+(\S+))?""")


@dataclass(frozen=True)
class Statement:
    """One logical line, in lower case and without comments."""

    text: str
    file: str
    line: int
    written: str = field(default="", compare=False, repr=False)
    """Its lines as they stand in the file, until we change it."""
    original: str = field(default="", compare=False, repr=False)
    """The text as it was read, in its own letter case."""

    @property
    def keyword(self) -> str:
        return self.text[: self.text.find(" ")] if " " in self.text else self.text

    @property
    def model(self) -> str | None:
        """The name that a `.model` line defines, without the number of its bin."""
        match = re.match(r"\.model (\S+?)(\.\d+)?( |$)", self.text)
        return match[1] if match else None

    def reading(self, text: str) -> "Statement":
        """Another text, which errors trace to the same line."""
        return replace(self, text=text, written="")

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.file}, line {self.line} ('{self.text[:80]}'): {problem}")


def needs_osdi(statement: Statement) -> UserError:
    return statement.error(
        "this model is compiled code that ngspice loads through OSDI, as in IHP's kit, and a "
        "netlist may not load code or run programs. Use a kit of built-in models, such as "
        "sky130 or gf180."
    )


def included(parent: Path, name: str) -> Path:
    """The file that `parent` means by `name`, on any system."""
    name = kits.expand_path(name.replace("\\", "/"))
    return parent.parent / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for ~nobody)


def referred(parent: Path, reference: re.Match[str]) -> Path:
    return included(parent, reference[1] or reference[2] or reference[3])


def run_inputs(path: Path) -> list[Path]:
    """The `inputs` folders of the runs that hold this file."""
    folder = resolved(path.parent)
    kept = [each for each in (folder, *folder.parents) if each.name == "inputs"]
    return [each for each in kept if (each.parent / "config.yaml").exists()]


def confined(parent: Path, child: Path) -> Path:
    """`child`, which `parent` names. A run may be anyone's, so its files name only each other."""
    for inputs in run_inputs(parent):
        if not resolved(child).is_relative_to(inputs):
            raise UserError(
                f"{parent} names {child}, and a run's files may name only others in {inputs}. "
                "Give your own file with env.file=, env.models= or env.parasitics=."
            )
    return child


def resolved(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links for the reading to report."""
    return Path(os.path.realpath(path))


@dataclass(frozen=True)
class Line:
    """A logical line as it was written."""

    first: int
    last: int
    text: str
    is_command: bool
    """Whether it stands in a `.control` block."""
    written: str
    section: str | None
    """The name of the `.lib` section that it opens."""


def logical_lines(text: str, titled: bool) -> list[Line]:
    """Without comments, and with continuations joined. Raises ValueError."""
    lines: list[tuple[list[int], list[str], bool]] = []
    rows = text.rstrip("\x1a").splitlines()
    in_control = 0  # the line that opened it
    for number, raw in enumerate(rows, start=1):
        if ";" in raw or "$" in raw or "//" in raw:
            has_variables = in_control or raw.lstrip().lower().startswith((".inc", ".lib"))
            raw = (_COMMENT_BESIDE_VARIABLES if has_variables else _COMMENT).split(raw, 1)[0]
        line = " ".join(raw.split())
        if not line or line[0] in "*#" or (titled and number == 1 and line[0] != "."):
            continue
        if line[0] == "+" and lines:
            lines[-1][0].append(number)
            lines[-1][1].append(line[1:].strip())
        elif line.lower().startswith((".control", ".exec")):
            in_control = in_control or number
        elif in_control and line.lower().startswith(".endc"):
            in_control = 0
        elif not _LTSPICE_LIBRARY.fullmatch(line):
            lines.append(([number], [line], bool(in_control)))
    if in_control:
        raise ValueError(f"line {in_control}: this .control has no .endc. Add one.")
    last_end = max((at[0] for at, parts, _ in lines if parts[0][:5].lower() == ".endl"), default=0)

    def finished(numbers: list[int], parts: list[str], is_command: bool) -> Line:
        joined, first = " ".join(parts).strip(), numbers[0]
        start = re.fullmatch(r"\.lib\S* (\S+)", joined, re.I)
        # To LTspice and PSpice, `.lib FILE` includes the file.
        opens = start and (first < last_end or not re.search(r"[./\\]", start[1]))
        written = "\n".join(rows[number - 1] for number in numbers)
        section = start[1].lower() if start and opens else None
        return Line(first, numbers[-1], joined, is_command, written, section)

    return [finished(*each) for each in lines]
