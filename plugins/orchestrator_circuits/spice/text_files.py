"""Reads the text files that users bring."""

from functools import lru_cache
from pathlib import Path

import chardet

from orchestrator import UserError
from orchestrator_circuits.spice import kits

# With more to choose from, the one µ of a short netlist could be taken for a letter of any script.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def read_text(path: Path, max_bytes: int) -> str:
    """A text file in any encoding that an editor or a spreadsheet commonly saves."""
    return decoded(path, read_bytes(path, max_bytes))


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if not path.is_file():
            raise UserError(f"{path} is not a file. Check the path.{kits.advice(str(path))}")
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}.") from None
    if len(data) > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes / 1e6:g} MB. Split or trim it.")
    return data


def decoded(path: Path, data: bytes) -> str:
    """Bytes of another code page, as in a vendor's comments, become replacement characters."""
    if not (encoding := _encoding(data)) or "\0" in (text := data.decode(encoding, "replace")):
        raise UserError(f"{path} is not a text file. Save it as plain text in UTF-8.")
    return text


@lru_cache(maxsize=1024)  # A kit's files are read for each section, corner and testbench.
def _encoding(data: bytes) -> str | None:
    whole = data.removesuffix(b"\x1a")  # without the mark with which DOS programs end a file
    return chardet.detect(whole, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
