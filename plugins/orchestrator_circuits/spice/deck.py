"""Reads a SPICE file into statements.

ngspice only ever sees these statements. Included files are already in place, and nothing among them
runs as a command: `*#` comments are gone, and the lines of `.control` blocks are kept apart.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from orchestrator import UserError
from orchestrator_circuits.spice import kits
from orchestrator_circuits.spice.statements import (
    MAX_BYTES,
    REFERENCE,
    Line,
    Statement,
    confined,
    logical_lines,
    needs_osdi,
    referred,
    resolved,
    run_inputs,
)
from orchestrator_circuits.spice.text_files import read_text

MAX_INCLUDE_DEPTH = 16
MAX_FILES = 1000

# What is printed or saved is ours to choose.
_DROPPED = {
    ".backanno", ".disto", ".end", ".four", ".plot", ".print", ".probe", ".pz", ".sens", ".tf",
    ".title", ".width",
}  # fmt: skip
# Command substitution, compiled models, and the models that start a program or write a file.
_OUTREACHING = re.compile(r"\.(osdi|pre_)|\.mod.*\b(d_process|d_cosim|numd2?|nbjt2?|numos)\b")


class Reader:
    """Follows `.include` and `.lib`, within limits that hold for the whole tree of files.

    It reads each of the `processes` from every library that has such a section, in place of the
    called section of its own family. `of_corners` are the sections that any corner names. If it is
    `statistical`, it reads a library's sections for process variation in place of its typical ones.
    """

    def __init__(
        self,
        processes: Sequence[str] = (),
        of_corners: Collection[str] = (),
        statistical: bool = False,
    ) -> None:
        self._statistical = statistical
        self._processes, self._of_corners = processes, {*of_corners, *processes, "tt"}
        self._sections: dict[Path, list[str]] = {}
        self.paths: dict[Path, Path] = {}
        """Each file that was read: its real path, and the one that its includes start from."""
        self.commands: list[Statement] = []
        """The lines of `.control` blocks, and the `.save` lines."""
        self._files = 0
        self._characters = 0

    @property
    def sections(self) -> list[str]:
        """The names of the `.lib` sections in every file that was read."""
        return list({name: None for names in self._sections.values() for name in names})

    def read(self, path: Path, *, titled: bool) -> tuple[Statement, ...]:
        """The statements of a netlist, whose first line is its title, or of a model card."""
        statements = tuple(self.expand(path, None, (), titled))
        for section in offered(self._processes, self._sections[resolved(path)]):
            # The section's models take the place of the file's default ones.
            chosen = tuple(self.expand(path, section, (), titled))
            models = {each.model for each in chosen} - {None}
            statements = tuple(each for each in statements if each.model not in models) + chosen
        return statements

    def expand(
        self,
        path: Path,
        section: str | None,
        parents: tuple[tuple[Path, str | None], ...],
        titled: bool = False,
    ) -> Iterator[Statement]:
        sections = self._open(path, titled)
        if self._statistical and section and all(chosen is None for _, chosen in parents):
            varied = "mc" if section == "tt" else section.replace("typical", "statistical")
            section = varied if varied in sections else section
        if section not in sections:
            names = ", ".join(self._sections[resolved(path)][:30])
            raise UserError(f"{path} has no section '{section}'. It has: {names or 'none'}.")
        self._files += 1
        self._characters += sum(len(line.text) for line in sections[section])
        if self._files > MAX_FILES or self._characters > MAX_BYTES:
            raise UserError(
                f"{path} takes the deck over its limit of {MAX_FILES} files and "
                f"{MAX_BYTES / 1e6:g} MB. Include only the models that the circuit uses."
            )
        parents = (*parents, (resolved(path), section))
        for line in sections[section]:
            statement = Statement(line.text.lower(), str(path), line.first, line.written, line.text)
            # ngspice knows these words by their first letters alone.
            keyword = statement.keyword
            if keyword in (".osdi", "osdi", "pre_osdi"):
                raise needs_osdi(statement)
            if line.is_command or keyword == ".save":
                self.commands.append(statement)
            elif keyword == ".lib" and line.text.count(" ") == 1 and run_inputs(path):
                continue  # In a run's copy, `.lib FILE` became `.include` if FILE was kept.
            elif keyword.startswith((".inc", ".lib")):
                child, wanted = self._reference(path, line, statement, parents)
                # A section may call others, which are not the choice of a process.
                is_choice = wanted and all(chosen is None for _, chosen in parents)
                choices = self._choices(path, sections[None], child) if is_choice else {}
                for each in choices.get(wanted, [wanted]):
                    yield from self.expand(child, each, parents)
            elif "`" in statement.text or _OUTREACHING.match(statement.text):
                raise statement.error("a netlist may not load code or run programs. Remove it.")
            elif keyword not in _DROPPED:
                yield statement

    def _open(self, path: Path, titled: bool = False) -> dict[str | None, list[Line]]:
        try:
            sections = _by_section(read_text(path, MAX_BYTES), titled)
        except ValueError as error:
            raise UserError(f"{path}, {error}") from None
        self.paths.setdefault(resolved(path), path)
        self._sections[resolved(path)] = [name for name in sections if name]
        return sections

    def _reference(
        self,
        path: Path,
        line: Line,
        statement: Statement,
        parents: tuple[tuple[Path, str | None], ...],
    ) -> tuple[Path, str | None]:
        """The file that a line includes, and the section of it."""
        reference = REFERENCE.fullmatch(line.text)
        if reference is None or (statement.keyword.startswith(".inc") and reference[4]):
            raise statement.error("give one path, in quotes if it has spaces.")
        child = confined(path, referred(path, reference))
        wanted = reference[4] and reference[4].lower()
        if (resolved(child), wanted) in parents:
            raise statement.error("the file includes itself. Remove the cycle.")
        if len(parents) > MAX_INCLUDE_DEPTH:
            raise statement.error(f"includes may nest at most {MAX_INCLUDE_DEPTH} deep.")
        if not os.path.isfile(child):  # noqa: PTH113 (Path's raises for a long name)
            advice = kits.advice(str(child))
            raise statement.error(f"{child} is not a file. Check the path.{advice}")
        return child, wanted

    def _choices(
        self, path: Path, lines: Sequence[Line], library: Path
    ) -> dict[str | None, list[str | None]]:
        """For the sections of `library` that these lines call, those to read in their place."""
        calls = (
            REFERENCE.fullmatch(line.text) for line in lines if line.text[:4].lower() == ".lib"
        )
        called = [c[4].lower() for c in calls if c and c[4] and referred(path, c) == library]
        sections = self._open(library)
        choices: dict[str | None, list[str | None]] = {name: [name] for name in called}
        wanted = offered(self._processes, sections)
        for process in (each for each in wanted if each not in called):
            relative = self._relative(library, process, [x for x in called if x in sections])
            if relative is None:
                choices[called[-1]].append(process)
            elif choices[relative][0] in wanted:
                raise UserError(
                    f"The sections '{choices[relative][0]}' and '{process}' of {library} are of "
                    "one family, so one corner cannot have both. Make them two corners."
                )
            else:
                choices[relative][0] = process
        return choices

    def _relative(self, library: Path, process: str, called: Sequence[str]) -> str | None:
        """The called section of the process's family: the one that defines the same names.

        Sections that share no names are of one family if they are called alike, as `res_ss` and
        `res_typical` are.
        """

        def names(section: str) -> set[str]:
            statements = Reader().expand(library, section, ())
            return {name for each in statements for name in _defined(each)}

        def stem(section: str) -> str:
            return section.rpartition("_")[0]

        if len(called) == 1 and stem(called[0]) == stem(process):
            return called[0]

        def likeness(section: str) -> tuple[float, bool, bool]:
            shared = len(own & (theirs := names(section))) / (len(own | theirs) or 1)
            return shared, stem(section) == stem(process), section in self._of_corners

        own = names(process)
        best = max(called, key=likeness, default=None)
        return best if best and any(likeness(best)[:2]) else None


def offered(processes: Sequence[str], sections: Collection[str | None]) -> list[str]:
    """The sections that these processes mean. gf180 calls its `tt` section `typical`."""
    names = ("typical" if name == "tt" and name not in sections else name for name in processes)
    return [name for name in names if name in sections]


def _defined(statement: Statement) -> list[str]:
    if statement.keyword == ".param":
        return re.findall(r"(\w+) ?=(?!=)", statement.text)
    words = statement.text.split(maxsplit=2)
    return words[1:2] if statement.keyword in (".model", ".subckt") else []


@lru_cache(maxsize=1024)  # A kit's files are read for each section, corner and testbench.
def _by_section(text: str, titled: bool) -> dict[str | None, list[Line]]:
    sections: dict[str | None, list[Line]] = {None: []}
    inside = None
    for line in logical_lines(text, titled):
        if line.section:
            sections.setdefault(inside := line.section, [])
        elif line.text[:5].lower() == ".endl":
            inside = None
        else:
            sections[inside].append(line)
    return sections
