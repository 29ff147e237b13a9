"""Tables and numbers for the terminal. Nothing in them is read as markup."""

import contextlib
import math
import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

DEFAULT_OUTPUT_DIR = Path("outputs")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(table_text(header, rows))


def table_text(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Plain columns that are never wrapped or cut, so that a log can be searched."""
    lines = [list(header), *map(list, rows)]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def command(words: str, output_dir: Path) -> str:
    """A command to suggest, as it works from the user's shell."""
    program = "python"
    python = Path(sys.executable)
    if python.is_relative_to(Path.cwd()):  # a virtualenv that `make` made and did not activate
        program = shlex.quote(str(python.relative_to(Path.cwd())))
    line = f"{program} -m orchestrator {words}"
    if output_dir.absolute() == DEFAULT_OUTPUT_DIR.absolute():
        return line
    return f"{line} {shlex.quote(f'output_dir={output_dir}')}"


@contextlib.contextmanager
def may_close() -> Iterator[None]:
    """Printing to a closed terminal is an error, which must not keep a run from saving."""
    with (
        contextlib.redirect_stdout(_Output("stdout")),
        contextlib.redirect_stderr(_Output("stderr")),
    ):
        yield


class _Output:
    """A standard stream that discards all output after its first write error."""

    def __init__(self, name: str) -> None:
        self._name, self._stream = name, getattr(sys, name)

    def write(self, text: str) -> int:
        self._try("write", text)
        return len(text)

    def flush(self) -> None:
        self._try("flush")

    def _try(self, method: str, *arguments: str) -> None:
        try:
            getattr(self._stream, method)(*arguments)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __reduce__(self) -> Any:  # an env that goes into a checkpoint may hold it
        return getattr, (sys, self._name)
