"""Reads a SPICE file into statements.

ngspice only ever sees these statements. Included files are already in place, and everything that
it would run as a command (`.control` blocks, `*#` comments) is gone.
"""

import codecs
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator import UserError

MAX_BYTES = 20_000_000
MAX_INCLUDE_DEPTH = 16
MAX_FILES = 1000

# What is printed or saved is ours to choose.
_DROPPED = {
    ".backanno", ".disto", ".end", ".four", ".plot", ".print", ".probe", ".pz", ".save", ".sens",
    ".tf", ".title", ".width",
}  # fmt: skip
# Command substitution, compiled models, and the models that start a program or write a file.
_OUTREACHING = re.compile(r"`|^\.(osdi|pre_)|^\.mod.*\b(d_process|d_cosim|numd2?|nbjt2?|numos)\b")
_REFERENCE = re.compile(r"""\S+\s+(?:"([^"]+)"|'([^']+)'|(\S+))(?:\s+(\S+))?""")


@dataclass(frozen=True)
class Statement:
    """One logical line, in lower case and without comments."""

    text: str
    file: str
    line: int

    @property
    def keyword(self) -> str:
        return self.text.split(maxsplit=1)[0]

    @property
    def model(self) -> str | None:
        """The name that a `.model` line defines, without the number of its bin."""
        match = re.match(r"\.model (\S+?)(\.\d+)?( |$)", self.text)
        return match[1] if match else None

    def reading(self, text: str) -> "Statement":
        """Another text, which errors trace to the same line."""
        return replace(self, text=text)

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.file}, line {self.line} ('{self.text[:80]}'): {problem}")


def read_text(path: Path, max_bytes: int) -> str:
    """A text file in any encoding that an editor or a spreadsheet commonly saves."""
    try:
        if not path.is_file():
            raise UserError(f"{path} is not a file. Check the path.")
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}.") from None
    if len(data) > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes / 1e6:g} MB. Split or trim it.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:2]:
        encodings = ["utf-16-le" if data[0] else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252", "latin-1"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise UserError(f"{path} is not a text file. Save it as plain text in UTF-8.")


def relinked(path: Path, names: Mapping[Path, str]) -> str:
    """A file's text, with the files that it includes called as in `names`, line for line."""
    text = read_text(path, MAX_BYTES)
    lines = text.splitlines()
    for number, keyword, reference in _references(text):
        if name := names.get(_resolved(_included(path, reference))):
            lines[number - 1] = f"{keyword} {name} {reference[4] or ''}".strip()
            while number < len(lines) and lines[number].lstrip()[:1] in ("+", "*", ""):
                lines[number] = re.sub(r"^\s*\+", "*", lines[number])
                number += 1
    return "\n".join(lines) + "\n"


def reachable(files: Mapping[Path, Path]) -> dict[Path, Path]:
    """`files`, and within the limits those that their other sections include."""
    found, waiting, size = dict(files), list(files.values()), 0
    for path in waiting:
        for _, _, reference in _references(read_text(path, MAX_BYTES)):
            if (real := _resolved(child := _included(path, reference))) not in found:
                with suppress(UserError, ValueError):
                    text = read_text(confined(path, child), MAX_BYTES)
                    list(_references(text))
                    if (size := size + len(text)) > MAX_BYTES or len(found) >= MAX_FILES:
                        return found
                    found[real] = child
                    waiting.append(child)
    return found


def _references(text: str) -> Iterator[tuple[int, str, re.Match[str]]]:
    for number, original in _logical_lines(text, False):
        keyword, reference = original.split()[0].lower(), _REFERENCE.fullmatch(original)
        if reference and keyword.startswith((".inc", ".lib") if reference[4] else ".inc"):
            yield number, keyword, reference


def _included(parent: Path, reference: re.Match[str]) -> Path:
    name = (reference[1] or reference[2] or reference[3]).replace("\\", "/")
    return parent.parent / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for ~nobody)


def confined(parent: Path, child: Path) -> Path:
    """`child`, which `parent` names. A run may be anyone's, so its files name only each other."""
    folder = _resolved(parent.parent)
    kept = [each for each in (folder, *folder.parents) if each.name == "inputs"]
    for inputs in (each for each in kept if (each.parent / "config.yaml").exists()):
        if not _resolved(child).is_relative_to(inputs):
            raise UserError(
                f"{parent} names {child}, and a run's files may name only others in {inputs}. "
                "Give your own file with env.file=, env.models= or env.parasitics=."
            )
    return child


def _resolved(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links for the reading to report."""
    return Path(os.path.realpath(path))


class Reader:
    """Follows `.include` and `.lib`, within limits that hold for the whole tree of files.

    Given a `process`, it reads that section of every library that has one. Where several sections
    of one library are called, it replaces the one among the `rivals`, or else the first.
    """

    def __init__(self, process: str | None = None, rivals: Collection[str | None] = ()) -> None:
        self.process, self._rivals = process, {*rivals, process, "tt"}
        self._sections: dict[Path, list[str]] = {}
        self.paths: dict[Path, Path] = {}
        """Each file that was read: its real path, and the one that its includes start from."""
        self.files = 0
        self.characters = 0

    @property
    def sections(self) -> list[str]:
        """The names of all that were seen."""
        return list({name: None for names in self._sections.values() for name in names})

    def read(self, path: Path, *, titled: bool) -> tuple[Statement, ...]:
        """The statements of a netlist, whose first line is its title, or of a model card."""
        statements = tuple(self.expand(path, None, (), titled))
        if self.process not in self._sections[_resolved(path)]:
            return statements
        # The section's models take the place of the file's default ones.
        chosen = tuple(self.expand(path, self.process, (), titled))
        models = {each.model for each in chosen} - {None}
        return tuple(each for each in statements if each.model not in models) + chosen

    def _choice(self, path: Path, lines: list[tuple[int, str]], library: Path) -> str:
        """Of the sections of `library` that these lines call, the one that is the process."""
        calls = (_REFERENCE.fullmatch(text) for _, text in lines if text[:4].lower() == ".lib")
        names = [c[4].lower() for c in calls if c and c[4] and _included(path, c) == library]
        return next((name for name in names if name in self._rivals), names[0])

    def expand(
        self,
        path: Path,
        section: str | None,
        parents: tuple[tuple[Path, str | None], ...],
        titled: bool = False,
        choosing: bool = False,
    ) -> Iterator[Statement]:
        text = read_text(path, MAX_BYTES)
        self.files += 1
        self.characters += len(text)
        if self.files > MAX_FILES or self.characters > MAX_BYTES:
            raise UserError(
                f"{path} takes the deck over its limit of {MAX_FILES} files and "
                f"{MAX_BYTES / 1e6:g} MB. Include only the models that the circuit uses."
            )
        self.paths.setdefault(_resolved(path), path)
        try:
            lines = list(_logical_lines(text, titled))
        except ValueError as error:
            raise UserError(f"{path}, {error}") from None
        starts = (re.fullmatch(r"\.lib\S* (\S+)", original, re.I) for _, original in lines)
        sections = [start[1].lower() for start in starts if start]
        self._sections[_resolved(path)] = sections
        if section is not None and choosing and self.process in sections:
            section = self.process
        if section is not None and section not in sections:
            raise UserError(
                f"{path} has no section '{section}'. It has: {', '.join(sections[:30]) or 'none'}."
            )
        parents = (*parents, (_resolved(path), section))
        inside: str | None = None
        for line, original in lines:
            statement = Statement(original.lower(), str(path), line)
            keyword = statement.keyword
            reference = _REFERENCE.fullmatch(original)
            # ngspice knows these words by their first letters alone.
            if keyword.startswith(".lib") and reference and not reference[4]:
                inside = statement.text.split()[1]
            elif keyword.startswith(".endl"):
                inside = None
            elif inside != section or keyword in _DROPPED:
                continue
            elif keyword.startswith((".inc", ".lib")):
                if reference is None or (keyword.startswith(".inc") and reference[4]):
                    raise statement.error("give one path, in quotes if it has spaces.")
                child = confined(path, _included(path, reference))
                wanted = reference[4] and reference[4].lower()
                if (_resolved(child), wanted) in parents:
                    raise statement.error("the file includes itself. Remove the cycle.")
                if len(parents) > MAX_INCLUDE_DEPTH:
                    raise statement.error(f"includes may nest at most {MAX_INCLUDE_DEPTH} deep.")
                if not os.path.isfile(child):  # noqa: PTH113 (Path's raises for a long name)
                    raise statement.error(f"{child} is not a file. Check the path.")
                # A section may call others, which are not the choice of a process.
                is_choice = bool(wanted) and all(chosen is None for _, chosen in parents)
                is_choice = is_choice and wanted == self._choice(path, lines, child)
                yield from self.expand(child, wanted, parents, choosing=is_choice)
            elif _OUTREACHING.search(statement.text):
                raise statement.error("a netlist may not load code or run programs. Remove it.")
            else:
                yield statement


def _logical_lines(text: str, titled: bool) -> Iterator[tuple[int, str]]:
    lines: list[tuple[int, list[str]]] = []
    in_control = 0  # the line that opened it
    for number, raw in enumerate(text.rstrip("\x1a").splitlines(), start=1):
        line = " ".join(re.split(r";|(?:^|\s)(?:\$|//)", raw, maxsplit=1)[0].split())
        if titled and number == 1 and not line.startswith("."):
            continue
        if in_control or line.lower().startswith((".control", ".exec")):
            in_control = 0 if line.lower().startswith(".endc") else in_control or number
        elif line.startswith("+") and lines:
            lines[-1][1].append(line[1:].strip())
        elif line and not line.startswith(("*", "#")):
            lines.append((number, [line]))
    if in_control:
        raise ValueError(f"line {in_control}: this .control has no .endc. Add one.")
    return ((number, " ".join(parts).strip()) for number, parts in lines)
