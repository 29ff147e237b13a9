"""The pages in docs/benchmarks/: a section per part, made of its docstring and what it printed."""

import inspect
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

FOLDER = Path(__file__).parents[1] / "docs" / "benchmarks"
_PAGES = {
    "circuits": ("opamp", "sizing", "circuits", "kits", "sign_off", "simulator"),
    "traffic": ("cities", "lights", "roads"),
    "learning": ("own_networks", "libraries", "learning"),
    "speed": ("compiled", "speed", "overhead", "robustness", "scale"),
}
MODULES = {module: page for page, modules in _PAGES.items() for module in modules}
"""The page of each, in the pages' order."""
_FIGURES = "<!-- figures -->"


def rewrite(module: str, part: Callable[[], None], figures: str | None) -> None:
    """With no `figures`, the section keeps those that it has."""
    title, _, method = (inspect.getdoc(part) or part.__name__).partition("\n")
    name, path = f"{module} {part.__name__}", FOLDER / f"{MODULES[module]}.md"
    with FileLock(Path(tempfile.gettempdir(), "orchestrator-benchmarks.lock")):
        head, *rest = re.split(r"^<!-- part: (.+) -->\n", path.read_text("utf-8"), flags=re.M)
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
        order = sorted(sections, key=lambda key: list(MODULES).index(key.split()[0]))
        text = head + "".join(f"<!-- part: {key} -->\n{sections[key]}" for key in order)
        path.write_text(re.sub(r"\n+(?=<!-- part: )", "\n\n", text).rstrip() + "\n", "utf-8")
