"""Gives lines and names back the letter case in which the user wrote them."""

import re
from collections.abc import Iterable

from orchestrator_circuits.spice.statements import Statement

_WORD = re.compile(r"\w+", re.A)


def as_written(statement: Statement) -> str:
    """Its text, with each word as the user's line spells it."""
    if statement.original.isascii() and statement.original.lower() == statement.text:
        return statement.original
    return respelt(statement.text, spellings([statement.original]))


def spellings(texts: Iterable[str]) -> dict[str, str]:
    """How these texts first spell each word, by its lower case."""
    words = [word for text in texts for word in _WORD.findall(text)]
    return {word.lower(): word for word in reversed(words)}


def respelt(text: str, words: dict[str, str]) -> str:
    return _WORD.sub(lambda word: words.get(word[0], word[0]), text)
