"""Reads the text files that users bring."""

import codecs
from pathlib import Path

from orchestrator import UserError
from orchestrator_circuits import kits


def read_text(path: Path, max_bytes: int) -> str:
    """A text file in any encoding that an editor or a spreadsheet commonly saves."""
    try:
        if not path.is_file():
            raise UserError(f"{path} is not a file. Check the path.{kits.advice(str(path))}")
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}.") from None
    if len(data) > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes / 1e6:g} MB. Split or trim it.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:2]:
        encodings = ["utf-16-le" if data[0] else "utf-16-be"]
    else:
        encodings = ["utf-8-sig", "cp1252", "latin-1"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise UserError(f"{path} is not a text file. Save it as plain text in UTF-8.")
