"""Keeps passwords and values from the environment out of everything that is stored or shown."""

import json
import os
import re

SHORTEST = 6
"""Hiding anything shorter would garble ordinary words and numbers."""
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|KEY|APIKEY|CREDENTIALS?)($|_)")
_IN_CONFIGS: set[str] = set()


def treat_as_secret(variables: list[str]) -> None:
    _IN_CONFIGS.update(variables)


def secrets() -> dict[str, str]:
    """Each secret value, longest first, with the name of its environment variable.

    A variable is secret if its name looks like one, or if a config reads it.

    The path of a file or a folder is no secret.
    """
    found = [
        (value, name)
        for name, value in os.environ.items()
        if len(value) >= SHORTEST and (name in _IN_CONFIGS or _SECRET_NAME.search(name.upper()))
        if not os.path.exists(value)  # noqa: PTH110  # Path raises for a long name
    ]
    return dict(sorted(found, key=lambda pair: -len(pair[0])))


def without_passwords(text: str) -> str:
    """The text without the credentials of any URI in it, before the host or in the query."""
    text = re.sub(r"(?<=://)(?!git@)([^/\s:]*:\S*|[^/\s]*)@", "", text)
    return re.sub(r"(?i)([?&;]\w*(?:password|passwd|pwd|token|secret)=)[^&;\s]*", r"\1***", text)


def concealed(text: str) -> str:
    for value, name in secrets().items():
        for form in (value, repr(value)[1:-1], json.dumps(value)[1:-1]):
            text = text.replace(form, f"${name}")
    return without_passwords(text)


def brief(error: Exception, longest: int = 200) -> str:
    """An error's first line, without secrets, to quote in a message of ours."""
    return concealed(str(error)).partition("\n")[0][:longest]
