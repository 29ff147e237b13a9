"""Spec sheets as .xlsx workbooks."""

import datetime
import zipfile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from orchestrator import UserError
from orchestrator.support.logs import log_to_screen
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.specs.sheets.cases import read_spec_file

HEADER = ["gain", "ugbw", "phm", "ibias"]
ROW = [1000, 2e7, 60.125, 1.5e-3]
CASE = {f"target_{name}": value for name, value in zip(HEADER, ROW, strict=True)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "specs.xlsx"


@pytest.fixture
def read(path, opamp):
    def read(book=None, specs=opamp.description.specs):
        if book:
            book.save(path)
        return read_spec_file(path, specs)

    return read


def workbook(**sheets):
    """A cell is a value, or a value and its number format."""
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for number, row in enumerate(rows, 1):
            for column, cell in enumerate(row, 1):
                value, form = cell if isinstance(cell, tuple) else (cell, None)
                written = sheet.cell(number, column, value)
                written.number_format = form or written.number_format
    return book


def edit_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))


def raised(base, power):
    return CellRichText(base, TextBlock(InlineFont(vertAlign="superscript"), power))


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, ROW],
        [["Specs"], [], [None, "dB", "MHz"], [None, *HEADER], [None, 60, 20, 60.125, "1,5 mA"]],
        [HEADER, [(60, '0 "dB"'), (20, r"0.0\ \M\H\z"), (60.125, "0°"), (1.5, '0.0" mA";-0')]],
        [HEADER, [(1000, "#,##0_);(#,##0)"), (2e7, '0.0,,"MHz"'), 60.125, (1.5e-3, "0.00E+00")]],
        [HEADER, [1000, (2e7, '[>=1000000]0,," MHz";0," kHz"'), 60.125, 1.5e-3]],
        [HEADER, [raised("10", "3"), raised("2x10", "7"), 60.125, raised("1.5*10", "-3")]],
    ],
)
def test_one_case_however_its_cells_are_formatted(read, rows):
    assert read(workbook(specs=rows)) == [CASE]


def test_labels_are_what_their_cells_show(read):
    cells = [(7, "000"), datetime.date(2025, 3, 1), (0.05, "0%"), True, "aside"]
    (case,) = read(workbook(specs=[[*HEADER, "id", "due", "spread", "done"], [*ROW, *cells]]))
    assert list(case.labels.values()) == ["007", "2025-03-01", "5 %", "TRUE", "aside"]


def test_a_percentage_is_a_target_in_percent(read):
    specs = {"thd": Spec(measure="meas", goal="at_most", quantity="thd", unit="%")}
    assert read(workbook(specs=[["thd"], [(0.007, "0.0%")]]), specs) == [{"target_thd": 0.7}]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ((0.6, "0%"), "sheet 'specs', row 2, column 'phm' has '60 %'"),
        (datetime.date(2025, 5, 1), "column 'phm'.*a date"),
        ("#DIV/0!", "column 'phm'.*not a number"),
        (True, "column 'phm'.*not a number"),
        (raised("60", "1"), "column 'phm'.*footnote"),
        ("=30*2", "cell C2 has a formula and no result"),
    ],
)
def test_a_bad_cell_is_explained(read, cell, message):
    with pytest.raises(UserError, match=message):
        read(workbook(specs=[HEADER, [1000, 2e7, cell, 1e-3]]))


def test_a_formula_gives_its_stored_result(read, path):
    workbook(specs=[HEADER, ["=10^3", *ROW[1:]]]).save(path)
    edit_sheet(path, b"</f><v />", b"</f><v>1000</v>")
    assert read() == [CASE]


def test_a_formula_that_gives_empty_text_is_an_empty_cell(read, path):
    workbook(specs=[HEADER, ROW, ['=""']]).save(path)
    edit_sheet(path, b'<c r="A3">', b'<c r="A3" t="str">')
    assert read() == [CASE]


def test_the_zero_that_a_script_stores_for_a_formula_is_no_result(read, path):
    workbook(specs=[["gain (dB)", *HEADER[1:]], ["=30*2", *ROW[1:]]]).save(path)
    edit_sheet(path, b"</f><v />", b"</f><v>0</v>")
    with pytest.raises(UserError, match="cell A2 has a formula and no result"):
        read()


def test_rows_beyond_the_stated_extent_are_read(read, path):
    workbook(specs=[HEADER, ROW, ROW]).save(path)
    edit_sheet(path, b'ref="A1:D3"', b'ref="A1:D2"')
    assert read() == [CASE] * 2


def test_every_sheet_is_read_or_named(read, capsys):
    log_to_screen()
    book = workbook(
        cover=[["Specs"]], a=[HEADER, ROW, ROW], b=[HEADER[::-1], ROW[::-1]], old=[HEADER, ROW]
    )
    book["old"].sheet_state = "hidden"
    book["a"].row_dimensions[3].hidden = True
    cases = read(book)
    assert cases == [CASE] * 3 and [case.labels["sheet"] for case in cases] == ["a", "a", "b"]
    said = capsys.readouterr().err
    assert "'cover' has no column" in said and "'old' is hidden" in said and "from row 3" in said


def test_a_workbook_that_unpacks_to_too_much_is_refused(read, path):
    workbook(specs=[HEADER, ROW]).save(path)
    edit_sheet(path, b"<sheetData>", b" " * 20_000_000 + b"<sheetData>")
    with pytest.raises(UserError, match="limit of 20 MB"):
        read()


def test_other_files_are_named_by_what_they_hold(read, path):
    workbook(specs=[HEADER, ROW]).save(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(UserError, match="nor a workbook that can be read"):
        read()
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
    with pytest.raises(UserError, match=r"\.ods.*Save it as \.xlsx"):
        read()
    path.write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504))
    with pytest.raises(UserError, match=r"an \.xls workbook"):
        read()
    path.write_text("gain,ugbw,phm,ibias\n1000,2e7,60.125,1.5m")
    assert read() == [CASE]
