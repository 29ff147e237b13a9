"""Reads and rewrites a user's XML files, which may be gzipped, with the expat parser."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from xml.sax.saxutils import XMLGenerator

from orchestrator import UserError

MAX_BYTES = 200_000_000
_MAX_INDENT, _DECLARATION_BYTES = 40, 200

Attributes = dict[str, str]
Edit = Callable[[str, Attributes, Sequence[str]], bool]
"""Gets an element's tag, its attributes and its ancestors' tags. It may change the attributes, and
says whether the element stays."""


def read_tree(path: Path) -> Element:
    """The root of a small file. Tags lose their namespace prefix."""
    content, tree, parser = _content(path), TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda name, attributes: tree.start(_tag(name), attributes)
    parser.EndElementHandler = lambda name: tree.end(_tag(name))
    parser.CharacterDataHandler = tree.data
    _parse(parser, content, path)
    return tree.close()


def rewritten(path: Path, edit: Edit) -> bytes:
    """The file's elements and comments in UTF-8, each on the line where it began.

    SUMO's errors about the copy thus point at the right line of the original. No tree is built, as
    a city's files would fill the memory.
    """
    content, text = _content(path), io.StringIO()
    parser, writer = expat.ParserCreate(), XMLGenerator(text, short_empty_elements=True)
    ancestors: list[str] = []
    staying: list[bool] = []
    line = 1

    def catch_up() -> None:
        nonlocal line
        if (behind := parser.CurrentLineNumber - line) > 0:
            indent = " " * min(parser.CurrentColumnNumber, _MAX_INDENT)
            writer.ignorableWhitespace("\n" * behind + indent)
            line += behind

    def start(name: str, attributes: Attributes) -> None:
        staying.append(edit(_tag(name), attributes, ancestors))
        ancestors.append(_tag(name))
        if staying[-1]:
            catch_up()
            writer.startElement(name, attributes)  # type: ignore[arg-type]

    def end(name: str) -> None:
        ancestors.pop()
        if staying.pop():
            catch_up()
            writer.endElement(name)

    def comment(words: str) -> None:
        nonlocal line
        catch_up()
        writer.ignorableWhitespace(f"<!--{words}-->")  # the writer's only way to pass text as it is
        line += words.count("\n")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CommentHandler = comment
    _parse(parser, content, path)
    return f"{text.getvalue()}\n".encode()


def _tag(name: str) -> str:
    return name.rpartition(":")[2]


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
        with gzip.open(path) if zipped else path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {reason}.") from error
    if len(content) > MAX_BYTES:
        raise UserError(
            f"{path} holds over {MAX_BYTES // 10**6} MB, which is the limit for one file. "
            "Cut the scenario down to the lights that you want to control."
        )
    return content


def _readable(content: bytes) -> bytes | str:
    """Python's codecs read a declared encoding such as GBK, which SUMO knows and expat does not."""
    declared, parser = list[str | None](), expat.ParserCreate()
    parser.XmlDeclHandler = lambda _version, encoding, _standalone: declared.append(encoding)
    with suppress(expat.ExpatError, LookupError, ValueError):
        parser.Parse(content[:_DECLARATION_BYTES])
    # An editor that saves as UTF-16 leaves the old declaration in place, so the mark outranks it.
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16")
    encoding = "".join(filter(None, declared)) or "utf-8"
    return content if encoding.lower().startswith("utf") else content.decode(encoding)


def _parse(parser: expat.XMLParserType, content: bytes, path: Path) -> None:
    def refuse(*_: object) -> NoReturn:
        raise UserError(
            f"{path} has a DOCTYPE, through which it could read other files or grow without "
            "limit. SUMO's formats need none: remove it."
        )

    parser.StartDoctypeDeclHandler = refuse  # entities can be declared nowhere else
    try:
        parser.Parse(_readable(content), True)
    except expat.ExpatError as error:
        raise UserError(
            f"{path} is not well-formed XML: {error}. Mend that place or, if a letter such as ä "
            "stands there, save the file as UTF-8."
        ) from error
    except (LookupError, ValueError) as error:
        raise UserError(
            f"{path} declares an encoding that cannot be read ({error}). Save it as UTF-8, with "
            'encoding="UTF-8" in its first line.'
        ) from error
