"""XML for SUMO. Values are escaped, so a name stays a name."""

from collections.abc import Iterable, Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element


def element(
    tag: str, attributes: Mapping[str, object], children: Iterable[Element] = ()
) -> Element:
    made = Element(tag, {key: str(value) for key, value in attributes.items()})
    made.extend(children)
    return made


def document(tag: str, children: Iterable[Element]) -> str:
    """It names no schema, so that SUMO has none to look for."""
    root = element(tag, {}, children)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"
