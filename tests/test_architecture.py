"""Rules on the source that import-linter cannot state."""

import ast
import functools
import importlib
import re
from pathlib import Path

import pytest

import orchestrator
from orchestrator.config.compose import compose_config
from orchestrator.support.names import OLD_NAMES, locate, stable_name

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(base).with_suffix("").parts).removesuffix(".__init__"): path
    for base, pattern in ((ROOT, "orchestrator/**/*.py"), (ROOT / "plugins", "**/*.py"))
    for path in base.glob(pattern)
}
HEAVY = {
    "gymnasium",
    "matplotlib",
    "mlflow",
    "sqlalchemy",
    "numba",
    "numpy",
    "onnx",
    "optuna",
    "ray",
    "scipy",
}
HEAVY |= {"cma", "libsumo", "openpyxl", "pettingzoo", "pydantic", "pymoo", "sklearn", "torch"}


def imported(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        members = (f"{node.module}.{alias.name}" for alias in node.names)
        return [name if name in SOURCES else node.module for name in members]
    return []


@functools.cache
def tree(module):
    return ast.parse(SOURCES[module].read_text())


@functools.cache
def heavy_libraries(module):
    """Those that importing the module loads."""
    if module not in SOURCES:
        return HEAVY & {module.partition(".")[0]}
    return {
        x for node in tree(module).body for name in imported(node) for x in heavy_libraries(name)
    }


def test_our_own_modules_are_imported_late_only_to_put_off_a_heavy_library():
    needless = {
        f"{module} -> {name}"
        for module in SOURCES
        for function in ast.walk(tree(module))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        for name in imported(node)
        if name in SOURCES and heavy_libraries(name) <= heavy_libraries(module)
    }
    assert not needless


def test_the_product_does_not_use_unittest():
    names = {
        name for module in SOURCES for node in ast.walk(tree(module)) for name in imported(node)
    }
    assert "numpy" in names and not [name for name in names if name.startswith("unittest")]


@pytest.mark.parametrize(
    "module", ["orchestrator", *sorted(x for x in SOURCES if ".toolkit." in x)]
)
def test_the_api_page_lists_every_public_name(module):
    names = orchestrator.__all__
    if module != "orchestrator":
        names = [name for name in vars(importlib.import_module(module)) if name[0] != "_"]
    section = (ROOT / "docs/api.md").read_text().split(f"## `{module}`\n")[1].split("\n## ")[0]
    assert set(names) <= set(re.findall(r"`(\w+)", section))


@pytest.mark.parametrize(("old", "new"), OLD_NAMES.items())
def test_each_old_name_leads_to_the_class_that_is_stored_under_the_new_one(old, new):
    assert stable_name(locate(old)) == new


def test_a_config_may_name_a_class_as_the_first_release_did():
    words = (
        "algo._target_=orchestrator.algorithms.A2C",
        "env._target_=orchestrator_gym.task:GymTask",
    )
    assert type(compose_config(["preset=none", *words]).algo) is orchestrator.A2C
