"""Plain trees to dataclasses and back. The class that `_target_` names is its node's schema."""

import dataclasses
import functools
import json
import re
import sys
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from orchestrator.support.errors import UserError, closest, unknown
from orchestrator.support.names import locate

T = TypeVar("T")
Tree = dict[str, Any]
TARGET = "_target_"
_RULES = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True)


def setting_types(schema: type) -> dict[str, Any]:
    """A dataclass's keys and their types."""
    return _hints(schema)


@functools.cache
def _hints(schema: type) -> dict[str, Any]:
    types = typing.get_type_hints(schema, include_extras=True)
    return {field.name: types[field.name] for field in dataclasses.fields(schema) if field.init}


@functools.cache
def _adapter(schema: type, key: str) -> TypeAdapter[Any]:
    return TypeAdapter(setting_types(schema)[key], config=_RULES)


def _child_schema(hint: Any, value: Any, key: str) -> type | None:
    """The dataclass that a key's node is built as, or None if it is a plain value."""
    is_section = isinstance(hint, type) and dataclasses.is_dataclass(hint)
    if not (isinstance(value, Mapping) and TARGET in value and (is_section or hint is Any)):
        return typing.cast(type, hint) if is_section else None
    target = locate(str(value[TARGET]))
    if not (isinstance(target, type) and dataclasses.is_dataclass(target)):
        raise UserError(f"{key}.{TARGET}={value[TARGET]}: it must name a dataclass.")
    if is_section and not issubclass(target, hint):
        raise UserError(f"{key}.{TARGET}={value[TARGET]}: it must name a {hint.__name__}.")
    return target


def with_defaults(schema: type, tree: Mapping[str, Any], prefix: str = "") -> Tree:
    """The tree with every key of the schema that has a default."""
    full = dict(tree)
    for field in dataclasses.fields(schema):
        key = field.name
        if not field.init:
            continue
        if key not in full and field.default_factory is not dataclasses.MISSING:
            full[key] = to_tree(field.default_factory())
        elif key not in full and field.default is not dataclasses.MISSING:
            full[key] = to_tree(field.default)
        child = _child_schema(setting_types(schema)[key], full.get(key), prefix + key)
        if child and isinstance(full.get(key), Mapping):
            full[key] = with_defaults(child, full[key], f"{prefix}{key}.")
    return full


def build_settings(schema: type[T], tree: Mapping[str, Any], prefix: str = "") -> T:
    """Check every key and value of the tree, and make the dataclass."""
    known = setting_types(schema)
    values = {}
    for key, value in tree.items():
        if key == TARGET:
            continue
        if key not in known:
            raise _unknown_key(schema, tree, prefix, key)
        child = _child_schema(known[key], value, prefix + key)
        if child is None:
            values[key] = _validated(schema, key, value, prefix)
        elif isinstance(value, Mapping):
            values[key] = build_settings(child, value, f"{prefix}{key}.")
        else:
            raise UserError(
                f"{prefix}{key}={value}: this is a section. Set one of its keys, as in "
                f"{prefix}{key}.{next(iter(setting_types(child)), 'KEY')}=..."
            )
    for field in dataclasses.fields(typing.cast(Any, schema)):
        has_default = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
        if field.init and not has_default and field.name not in values:
            raise UserError(f"{prefix}{field.name} has no default. Add {prefix}{field.name}=...")
    return schema(**values)


def _unknown_key(schema: type, tree: Mapping[str, Any], prefix: str, key: str) -> UserError:
    typed = next((name for name, _ in leaves({key: tree[key]})), key)
    given = {name: value for name, value in tree.items() if name in setting_types(schema)}
    names = [*setting_types(schema), *(name for name, _ in leaves(with_defaults(schema, given)))]
    siblings = vars(sys.modules[schema.__module__]).values()
    owners = [
        x.name
        for x in siblings
        if key in getattr(x, "__dataclass_fields__", ()) and hasattr(x, "name")
    ]
    if owners and prefix.endswith("algo."):
        return UserError(f"Unknown key '{prefix}{key}'. It is only for algo={', '.join(owners)}.")
    # `steps=5` is a right name in the wrong section, which spelling alone would not find.
    misplaced = [name for name in names if name.endswith(f".{typed.rpartition('.')[2]}")]
    match = misplaced[0] if misplaced else closest(typed, names)
    if match:
        return UserError(f"Unknown key '{prefix}{typed}'. Did you mean '{prefix}{match}'?")
    return unknown(
        "key", prefix + typed, (prefix + name for name in setting_types(schema)), guess=False
    )


def _validated(schema: type, key: str, value: Any, prefix: str) -> Any:
    try:
        checked = _adapter(schema, key).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "literal_error":
            choices = first["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            raise unknown(f"{prefix}{key}", str(value), choices) from None
        rule = first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        rule = rule.replace("a valid dictionary", "a mapping, as in '{key:value,key:value}'")
        raise UserError(f"{prefix}{key}={as_text(value)}: {rule[0].lower()}{rule[1:]}.") from None
    if isinstance(value, bool) and not isinstance(checked, bool):  # pydantic takes true for 1
        raise UserError(f"{prefix}{key}={as_text(value)}: it must be a number.")
    # Stored configs are read from other working folders.
    return checked.expanduser().absolute() if isinstance(checked, Path) else checked


def to_tree(value: Any) -> Any:
    """Settings as values that YAML and JSON hold."""
    if dataclasses.is_dataclass(value):
        return {key: to_tree(getattr(value, key)) for key in setting_types(type(value))}
    if isinstance(value, Mapping):
        return {key: to_tree(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_tree(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def leaves(
    tree: Mapping[str, Any], prefix: str = "", separator: str = "."
) -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}{separator}", separator)
        else:
            yield f"{prefix}{key}", value


def as_text(value: Any) -> str:
    """A value as it is typed on the command line."""
    return (
        value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
    )


def as_override(value: Any) -> str:
    """As `as_text`, but also a mapping in a form that Hydra reads: its keys have no quotes."""
    if isinstance(value, Mapping):
        return f"{{{','.join(f'{key}:{as_override(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_override, value))}]"
    is_bare = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w.]*", value, re.ASCII)
    return value if is_bare else json.dumps(value, ensure_ascii=False)
