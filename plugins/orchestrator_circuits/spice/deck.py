"""Reads a SPICE file into statements.

ngspice only ever sees these statements. Included files are already in place, and everything that
it would run as a command (`.control` blocks, `*#` comments) is gone.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator import UserError

MAX_BYTES = 20_000_000
MAX_INCLUDE_DEPTH = 16
MAX_FILES = 1000

# The analyses and their output are ours to choose.
_DROPPED = {".ac", ".dc", ".end", ".op", ".plot", ".print", ".probe", ".save", ".title", ".tran"}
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


def read_deck(path: Path, *, titled: bool) -> tuple[Statement, ...]:
    """The statements of a netlist (whose first line is its title) or of a model card."""
    return tuple(_Reader().expand(path, None, (), titled))


class _Reader:
    """Follows `.include` and `.lib`, within limits that hold for the whole tree of files."""

    def __init__(self) -> None:
        self.files = 0
        self.characters = 0

    def expand(
        self,
        path: Path,
        section: str | None,
        parents: tuple[tuple[Path, str | None], ...],
        titled: bool = False,
    ) -> Iterator[Statement]:
        text = read_text(path, MAX_BYTES)
        self.files += 1
        self.characters += len(text)
        if self.files > MAX_FILES or self.characters > MAX_BYTES:
            raise UserError(
                f"{path} takes the deck over its limit of {MAX_FILES} files and "
                f"{MAX_BYTES / 1e6:g} MB. Include only the models that the circuit uses."
            )
        parents = (*parents, (path.resolve(), section))
        inside: str | None = None
        sections = []
        for line, original in _logical_lines(text, titled):
            statement = Statement(original.lower(), str(path), line)
            keyword = statement.keyword
            reference = _REFERENCE.fullmatch(original)
            # ngspice knows these words by their first letters alone.
            if keyword.startswith(".lib") and reference and not reference[4]:
                inside = statement.text.split()[1]
                sections.append(inside)
            elif keyword.startswith(".endl"):
                inside = None
            elif inside != section or keyword in _DROPPED:
                continue
            elif keyword.startswith((".inc", ".lib")):
                if reference is None or (keyword.startswith(".inc") and reference[4]):
                    raise statement.error("give one path, in quotes if it has spaces.")
                child = path.parent / (reference[1] or reference[2] or reference[3])
                wanted = reference[4] and reference[4].lower()
                if (child.resolve(), wanted) in parents:
                    raise statement.error("the file includes itself. Remove the cycle.")
                if len(parents) > MAX_INCLUDE_DEPTH:
                    raise statement.error(f"includes may nest at most {MAX_INCLUDE_DEPTH} deep.")
                yield from self.expand(child, wanted, parents)
            else:
                yield statement
        if section is not None and section not in sections:
            raise UserError(
                f"{path} has no section '{section}'. It has: {', '.join(sections) or 'none'}."
            )


def _logical_lines(text: str, titled: bool) -> Iterator[tuple[int, str]]:
    lines: list[tuple[int, list[str]]] = []
    in_control = False
    for number, raw in enumerate(text.splitlines(), start=1):
        line = " ".join(re.split(r";|(?:^|\s)(?:\$|//)", raw, maxsplit=1)[0].split())
        if titled and number == 1:
            continue
        if in_control or line.lower().startswith(".control"):
            in_control = not line.lower().startswith(".endc")
        elif line.startswith("+") and lines:
            lines[-1][1].append(line[1:].strip())
        elif line and not line.startswith(("*", "#")):
            lines.append((number, [line]))
    return ((number, " ".join(parts).strip()) for number, parts in lines)
