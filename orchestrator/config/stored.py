"""`config.yaml`: a config with every value written out, which needs no Hydra to be read."""

from pathlib import Path

import yaml

from orchestrator.config.schema import Config
from orchestrator.config.typed import TARGET, Tree, to_tree
from orchestrator.errors import UserError
from orchestrator.files import check_format

FORMAT = 1
COMPONENTS = ("env", "simulator", "algo", "backend")
MAX_BYTES = 1_000_000


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """libyaml where there is one: `compare` reads a config for each of a thousand runs."""


def as_tree(config: Config) -> Tree:
    tree: Tree = to_tree(config)
    for key in COMPONENTS:
        if (component := getattr(config, key)) is not None:
            schema = type(component)
            tree[key] = {TARGET: f"{schema.__module__}.{schema.__qualname__}", **tree[key]}
    return tree


def as_yaml(tree: Tree) -> str:
    return yaml.safe_dump({"format": FORMAT, **tree}, sort_keys=False, allow_unicode=True)


def read_tree(path: Path) -> Tree:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config.")
        tree = yaml.load(path.read_bytes(), _Loader)
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the config {path}: {error}") from error
    check_format(tree, FORMAT, path)
    return {key: value for key, value in tree.items() if key != "format"}
