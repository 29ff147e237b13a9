"""Reads the sheets of an .xlsx workbook as the text that its cells show, but unrounded."""

import datetime
import logging
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl
from openpyxl.cell.rich_text import CellRichText, TextBlock

from orchestrator import UserError
from orchestrator_circuits.specs.sheets.rows import Row, Sheet, StoredNumber, filled

MAX_UNPACKED_BYTES = 20_000_000
_CONTENTS = "xl/workbook.xml"
_RAISED = str.maketrans("0123456789+-\u2212", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻")
_log = logging.getLogger(__name__)


def read_workbook(path: Path) -> list[Sheet]:
    """Its sheets that are shown and hold anything."""
    try:
        # openpyxl warns of features that it would lose in saving, and goes by a name's ending.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            with zipfile.ZipFile(file) as archive:
                _check_archive(path, archive)
                # Scripts that write formulas store 0 as their result, and ask for a calculation.
                is_stale = b'fullCalcOnLoad="1"' in archive.read(_CONTENTS)
            no_results = (None, 0) if is_stale else (None,)
            return [sheet for sheet in _sheets(path, file, no_results) if sheet.rows]
    except UserError:
        raise
    except Exception as error:  # a damaged workbook raises errors of many kinds
        raise UserError(
            f"{path} is not a text file, nor a workbook that can be read ({error}). "
            "Save it again as .xlsx or CSV."
        ) from None


def _check_archive(path: Path, archive: zipfile.ZipFile) -> None:
    sizes = {each.filename: each.file_size for each in archive.infolist()}
    if _CONTENTS not in sizes:
        raise UserError(
            f"{path} is an archive, such as .ods, .xlsb or .numbers, and not an .xlsx workbook. "
            "Save it as .xlsx or CSV."
        )
    if sum(sizes.values()) > MAX_UNPACKED_BYTES:
        raise UserError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB. "
            "Save the sheet of targets alone, or as CSV."
        )


def _sheets(path: Path, file: BinaryIO, no_results: Collection[object]) -> Iterator[Sheet]:
    # One reading gives either formulas or their results. Without the first, a row of formulas
    # that were never calculated would look empty.
    results = openpyxl.load_workbook(file, data_only=True, rich_text=True, keep_links=False)
    with closing(openpyxl.load_workbook(file, read_only=True, keep_links=False)) as formulas:
        for sheet in results.worksheets:
            place = f"{path}, sheet '{sheet.title}'"
            if sheet.sheet_state != "visible":
                _log.warning("%s is hidden, and is not read.", place)
                continue
            rows = list(filled(_rows(place, formulas[sheet.title], sheet, no_results)))
            if hidden := [row for row in rows if sheet.row_dimensions[row.number].hidden]:
                _log.warning("%s: hidden rows are read too, from %s on.", place, hidden[0])
            yield Sheet(place, rows, sheet.title)


def _rows(place: str, formulas: Any, results: Any, no_results: Collection[object]) -> Iterator[Row]:
    formulas.reset_dimensions()  # some programs state too few rows
    written = (cell for row in formulas.iter_rows() for cell in row if cell.value is not None)
    for number, cells in groupby(written, lambda cell: cell.row):
        texts = {}
        for cell in cells:
            result = results.cell(number, cell.column)
            if cell.data_type == "f" and result.data_type == "n" and result.value in no_results:
                raise UserError(
                    f"{place}, cell {cell.coordinate} has a formula and no result. "
                    "Open the workbook in a spreadsheet program and save it."
                )
            texts[cell.column] = _shown(result.value, result.number_format)
        yield Row(number, [texts.get(column, "") for column in range(1, max(texts) + 1)])


def _shown(value: Any, number_format: str) -> str:
    if isinstance(value, CellRichText):
        value = "".join(
            str(run).translate(_RAISED)
            if isinstance(run, TextBlock) and run.font.vertAlign == "superscript"
            else str(run)
            for run in value
        )
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else "\n".join(str(value).splitlines()).strip()


def _number(value: float, number_format: str) -> StoredNumber:
    """With what its format adds: `0.0 "MHz"` gives a unit, `0%` and `0.0,,` a scale."""
    if re.search(r"\[[<>=]", number_format):  # picks a prefix by the size of the plain number
        return StoredNumber(f"{value:.15g}")
    # Left out are the forms for other signs, colours, locales and padding.
    form = re.sub(r"\[[^]]*\]|[_*].", "", number_format.split(";")[0])
    literal = r'"([^"]*)"|\\(.)|([°µμΩ])'
    unit = "".join("".join(groups) for groups in re.findall(literal, form)).strip()
    digits = re.sub(literal, "", form).strip()
    if "%" in digits:
        value, unit = 100 * value, "%"
    value /= 1000 ** (len(digits) - len(digits.rstrip(",")))
    width = len(digits) if set(digits) == {"0"} else 0  # as for the id 007
    return StoredNumber(f"{value:0{width}.15g} {unit}".strip())
