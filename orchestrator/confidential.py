"""Keeps passwords and values from the environment out of everything that is stored or shown."""

import os
import re

SHORTEST = 6
"""Hiding anything shorter would garble ordinary words and numbers."""
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|KEY|APIKEY|CREDENTIALS?)($|_)")
_IN_CONFIGS: set[str] = set()


def treat_as_secret(variable: str) -> None:
    _IN_CONFIGS.add(variable)


def secrets() -> dict[str, str]:
    """Values, longest first, and their variables: those named like a secret or read by a config."""
    found = [
        (value, name)
        for name, value in os.environ.items()
        if len(value) >= SHORTEST and (name in _IN_CONFIGS or _SECRET_NAME.search(name.upper()))
    ]
    return dict(sorted(found, key=lambda pair: -len(pair[0])))


def without_passwords(text: str) -> str:
    """Of any URI in the text, before its host or in its query."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(?i)([?&;](?:password|passwd|pwd|token|secret)=)[^&;\s]*", r"\1***", text)


def concealed(text: str) -> str:
    for value, name in secrets().items():
        text = text.replace(value, f"${name}")
    return without_passwords(text)
