"""Leaves out the definitions that a circuit does not use. A kit has thousands."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from orchestrator_circuits.spice.outline import split_assignments
from orchestrator_circuits.spice.statements import Statement

# Not a name that is being given a value, as `vth0` in `vth0=0.4`.
_READ = re.compile(r"(?<![\w.])[a-z_]\w*+(?! ?=(?!=))")


def blocks(statements: Sequence[Statement]) -> Iterator[Sequence[Statement]]:
    """Each top-level statement alone, and each subcircuit whole."""
    depth = start = 0
    for index, statement in enumerate(statements):
        depth = max(depth + (statement.keyword == ".subckt") - (statement.keyword == ".ends"), 0)
        if depth == 0 or index == len(statements) - 1:
            yield statements[start : index + 1]
            start = index + 1


def definitions(block: Sequence[Statement]) -> dict[str, Sequence[str]]:
    """The names that a block defines, each with the texts that the definition consists of."""
    head = block[0]
    if head.keyword == ".subckt":
        return {name: [each.text for each in block] for name in head.text.split()[1:2]}
    if head.model:
        return {head.model: [head.text]}
    if function := re.match(r"\.(?:func|param) (\w+) ?\(", head.text):
        return {function[1]: [head.text]}
    if head.keyword == ".param":
        return {name: [text] for name, text in split_assignments(head.text)[1].items()}
    return {}


def names_used(
    statements: Sequence[Statement], is_kept: Callable[[Statement], bool], texts: Iterable[str] = ()
) -> set[str]:
    """Every name that `texts` and the kept statements read, however indirectly.

    A statement that defines nothing, such as an element, is always kept.
    """
    defined, waiting, used = defaultdict[str, list[str]](list), list(texts), set[str]()
    for block in blocks(statements):
        own = definitions(block)
        if is_kept(block[0]) or not own:
            waiting += [*own, *(each.text for each in block)]
        for name, parts in own.items():
            defined[name] += parts
    while waiting:
        text = waiting.pop()
        names = set(_READ.findall(text))
        if not text.startswith(".model"):  # The name of a model or a subcircuit may be any word.
            names.update(word for word in text.split() if word in defined)
        for name in names - used:
            used.add(name)
            waiting += defined.get(name, ())
    return used


def only_used(statements: Sequence[Statement], used: set[str]) -> tuple[Statement, ...]:
    kept: list[Statement] = []
    for block in blocks(statements):
        own = definitions(block)
        if own.keys() <= used:
            kept += block
        elif pairs := [f"{name}={texts[0]}" for name, texts in own.items() if name in used]:
            kept.append(block[0].reading(" ".join([".param", *pairs])))
    return tuple(kept)
