"""docs/benchmarks.md: a section per part, made of its docstring and what it printed."""

import inspect
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
MODULES = (
    *("opamp", "sizing", "circuits", "kits", "sign_off", "simulator", "roads", "lights", "cities"),
    *(
        "learning",
        "libraries",
        "own_networks",
        "speed",
        "overhead",
        "compiled",
        "scale",
        "robustness",
    ),
)
"""In the page's order."""
_FIGURES = "<!-- figures -->"


def rewrite(module: str, part: Callable[[], None], figures: str | None) -> None:
    """With no `figures`, the section keeps those that it has."""
    title, _, method = (inspect.getdoc(part) or part.__name__).partition("\n")
    name = f"{module} {part.__name__}"
    with FileLock(Path(tempfile.gettempdir(), "orchestrator-benchmarks.lock")):
        head, *rest = re.split(r"^<!-- part: (.+) -->\n", PAGE.read_text("utf-8"), flags=re.M)
        sections = dict(zip(rest[::2], rest[1::2], strict=True))
        if figures is None:
            figures = sections.get(name, "").partition(_FIGURES)[2] or "Not measured."
        blocks = (
            f"## {title.rstrip('.')}",
            f"`python -m benchmarks.{name}`",
            method,
            _FIGURES,
            figures,
        )
        sections[name] = "".join(f"{block.strip()}\n\n" for block in blocks)
        order = sorted(sections, key=lambda key: MODULES.index(key.split()[0]))
        text = head + "".join(f"<!-- part: {key} -->\n{sections[key]}" for key in order)
        PAGE.write_text(re.sub(r"\n+(?=<!-- part: )", "\n\n", text).rstrip() + "\n", "utf-8")
