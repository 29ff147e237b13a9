import csv
import functools
import io
import random
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import UserError
from orchestrator.support.logs import log_to_screen
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.description import Spec
from orchestrator_circuits.circuit.loading import load_circuit
from orchestrator_circuits.circuit.quantities import parse_quantity
from orchestrator_circuits.envs.task import OpampTask
from orchestrator_circuits.specs.sheets.cases import read_spec_file
from orchestrator_circuits.specs.targets import parse_targets

HEADER = "gain,ugbw,phm,ibias\n"
NOTED = "gain,ugbw,phm,ibias,note\n"
CASE = {"target_gain": 1000, "target_ugbw": 2e7, "target_phm": 60.5, "target_ibias": 1.5e-3}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    task, path = OpampTask(), tmp_path_factory.mktemp("sheets") / "specs.csv"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return task.read_cases(path)

    return read


@pytest.fixture
def warnings(capsys):
    log_to_screen()
    return functools.cache(lambda: capsys.readouterr().err)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "1000,2e7,60.5,0.0015",
        HEADER + "60 dB,20MHz,60.5°,1.5 mA\n\n,,,\n# done",
        HEADER + '"1,000","20,000,000",60.5 deg,1500µA',
        "```csv\n" + HEADER + "-,[MHz],deg,mA\n1000,20,60.5,1.5\n```",
        "IBIAS,Name,Phm,UGBW,Gain\r\n1.5m,first,60.5,20Meg,1k\r\n",
        "Gain (dB),ugbw [MHz],Phase margin / deg,ibias_mA\n60,20,60.5,1.5",
        "Amplifier specs, second draft\n\ngain;ugbw;phm;ibias\n1.000;20 000 000;60,5;1,5 mA",
        "sep=;\ngain;ugbw;phm;ibias;\n1000;2,00E+07;60,5;0,0015;",
        "gain\tugbw\tphm\tibias\r1000\t20 MHz\t60.5\t1.5mA\r",
        "gain  ugbw   phm   ibias\n1000  20meg  60.5  1.5m",
        "target_gain,target_ugbw,target_phm,target_ibias,gain,phm\n1000,2e7,60.5,1.5e-3,7,nan",
        "dB,MHz,deg,mA\n" + HEADER + "60,20,60.5,1.5",
        "Specs\nUnits:,in dB,(MHz),°,[µA]\n\nid," + HEADER + "#1,60,20,60.5,1500",
        "# dB,MHz,deg,mA\n" + HEADER + "60,20,60.5,1.5",
        "# gain ugbw phm ibias\n1e3 2e7 60.5 1.5e-3",
        "#" + HEADER + "1e3,2e7,60.5,1.5e-3",
        "# ibias,phm,ugbw,gain\n" + HEADER + "1e3,2e7,60.5,1.5e-3",
        "gain,unit,ugbw,unit,phm,unit,ibias,unit\n60,dB,20,MHz,60.5,,1.5,mA",
        "Unit,gain,Unit.1,ugbw,phm,Unit.2,ibias\ndB,60,MHz,20,60.5,mA,1.5",
        "gain,,ugbw,Einheit,phm,ibias,\n60,dB,20,MHz,60.5,1.5,mA",
        "gain,ugbw,phm,ibias,ibias_unit,Units (GBW),gain unit\n60,20,60.5,1.5,mA,MHz,dB",
        "unit,gain,ugbw,phm,ibias,rev\nU7,1000,2e7,60.5,1.5m,A",
        "A 20 MHz amplifier for the MHz range\n" + HEADER + "1000,2e7,60.5,1.5m\nSource: the lab",
        HEADER + "10³,2*10^7,>= 60.5,<1.5 mA",
        "| gain | ugbw | phm | ibias |\n|---|---:|---|---|\n| 1000 | 2e7 | 60.5 | 1.5m |",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_one_case_however_it_is_saved(read, text, encoding):
    assert read(text, encoding) == [CASE]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "300,20M,60,1m", "row 2, column 'ugbw' has '20M'.*milli.*MHz or Meg"),
        (HEADER + "300,2e7,60,1m\n300,2e7,,1m", "row 3, column 'phm'.*not a number"),
        (HEADER + "300,2e7,60,1 MHz", "column 'ibias'.*not a unit"),
        (HEADER + "300,2e7,60,-1m", "column 'ibias'.*must be from"),
        (HEADER + "#DIV/0!,2e7,60,1m", "row 2, column 'gain'.*not a number"),
        (HEADER + "nan,2e7,60,1m", "column 'gain'.*not a number"),
        (HEADER + "1e9 dB,2e7,60,1m", "column 'gain'.*must be from"),
        (HEADER + "300,2e7,60,1,5", "row 2 has 5 cells"),
        ("gain;ugbw;phm;ibias\n1.000;20MHz;60;1m", "column 'gain'.*ambiguous"),
        ("gain,ugbw (furlong),phm,ibias\n1,1,1,1", "row 1.*'furlong' is not a unit"),
        ("gain,Gain,ugbw,phm,ibias\n1,1,1,1,1", "2 columns give gain"),
        ("gain,ugbw,ibias\n1,1,1", "no column for phm"),
        (HEADER + "300,2e7,60²,1m", "column 'phm'.*footnote"),
        (HEADER + "300,10₇,60,1m", "column 'ugbw'.*not a unit"),
        (HEADER + "300①,2e7,60,1m", "column 'gain'.*not a unit"),
        (HEADER + "300,2e7,2025-03-01,1m", "column 'phm'.*a date"),
        (HEADER + "300,2e7,60,≥1m", "column 'ibias'.*at most"),
        ("300,2e7,60,1m\n" + HEADER + "400,2e7,60,1m", "row 1 .*above their header"),
        ("id," + HEADER + "a,3,2e7,60,1m\nb,TBD,,,", "row 3 .*no number for any spec"),
        ("id," + HEADER + "a,3,2e7,60,1m\nb;4;2e7;60;1m", "row 3 .*a single cell"),
        ("id," + HEADER + "a,3,2e7,60,1m\nAverage,3,2e7,60,1m", "row 3 .*sum up"),
        (NOTED + '3,2e7,60,1m,"a\n4,2e7,60,1m,b\n5,2e7,60,1m,5"', "row 2: a quote opens"),
        (HEADER + "50,20,60,1\ndB,MHz,deg,mA", "row 3 .*units among the cases"),
        ("dB,MHz,Grad,mA\n" + HEADER + "50,20,60,1", "row 1, column 'phm'.*not a unit"),
        (",kHz\ngain,ugbw (MHz),phm,ibias\n5,2,60,1m", "both as MHz and as kHz"),
        ("gain,ugbw,unit,phm,ibias\n5,2MHz,kHz,60,1m", "both as MHz and as kHz"),
        ("gain,ugbw,unit,phm,ibias\n5,2,MHz,60,1m\n5,3,,60,1m", "row 3.*unit is left empty"),
        ("gain,ugbw,unit,phm,ibias\n5,2,Mc,60,1m", "'Mc' is not a unit"),
        ("Currents in mA\n" + HEADER + "300,2e7,60,1", r"mentions mA.*'ibias \(mA\)'"),
        (HEADER + "300,20,60,1m\n# ugbw in MHz", "row 3 .*mentions MHz"),
        ("x," + HEADER + "mA,300,2e7,60,1", "mentions mA"),
        ("gain ugbw phm ibias (mA)\n300 2e7 60 1", "mentions mA"),
        ("gain;ugbw;phm;ibias\n350;2e7;60.5;1m\n1.200;2e7;60;1m", "row 3.*ambiguous"),
        pytest.param(HEADER + "3,2e7,60,1m" + ",a" * 1000, "limit of 1,000 columns", id="wide"),
        (NOTED + "50,2e7,60,1m,gain in dB", "mentions dB"),
        (NOTED + "300,2e7,60,1,5mA", "row 2 .*mentions mA"),
        ("Specs\n1,MHz,deg,mA\n" + HEADER + "300,20,60,1", "row 2 .*mentions MHz"),
        (HEADER, "must have 1 to 100,000 rows"),
        ("", "no column for gain"),
        ("PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_a_bad_file_is_explained(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "gains", "warning"),
    [
        ("id," + HEADER + "#1,300,20MHz,60,1mA\n#2,400,10MHz,60,1mA\n3,350,5MHz,60,2mA", 3, None),
        ("id," + HEADER + "#a,300,2e7,60,1m\nb,400,2e7,60,1m", 2, "as a case.*row 2"),
        ("id," + HEADER + "a,300,2e7,60,1m\n# b,400,2e7,60,1m", 1, "left out.*row 3"),
        (HEADER + "300,2e7,60,1m\n#400,2e7,60,1m", 1, "left out.*row 3"),
        (NOTED + '300,2e7,60,1m,"low power\n400,1e7,60,1m,x\n350,5e6,60,2m,y', 3, "closed: row 2"),
        (NOTED + '300,2e7,60,1m,"low\n400,1e7,60,1m,"a, b"\n350,5e6,60,2m,5"', 3, "closed: row 2"),
        ("id," + HEADER + '"a,300,2e7,60,1m\nb,400,2e7,60,1m', 2, "closed: row 2"),
        ("id," + HEADER + '"a\nb",300,2e7,60,1m\n"c" ,400,2e7,60,1m', 2, None),
        ('"Specs\n' + HEADER + "300,2e7,60,1m", 1, "left out.*Specs"),
        (HEADER + "Fast\n300,2e7,60,1m\nSlow,,,\n400,1e6,60,1m", 2, "row 2 .*Fast.*row 4 .*Slow"),
    ],
)
def test_no_row_is_lost_in_silence(read, warnings, text, gains, warning):
    assert [case["target_gain"] for case in read(text)] == [300, 400, 350][:gains]
    assert re.search(warning, warnings()) if warning else not warnings()


def test_each_table_of_a_sheet_has_its_own_columns_and_units(read):
    first = HEADER + "dB,MHz,deg,mA\n60,20,60.5,1.5\n"
    repeated = HEADER + "60,20,60.5,1.5\n"
    other = "uA,,kHz\nibias,phm,ugbw,gain\n1500,60.5,20000,1000"
    assert read(first + repeated + other) == [CASE] * 3


@pytest.mark.parametrize(
    ("text", "unit", "value"),
    [
        ("10⁷", "Hz", 1e7),
        ("2,5 \xd7 10⁶ Hz", "Hz", 2.5e6),
        ("1.5·10⁻³", "A", 1.5e-3),
        ("-10**-2", "V", -0.01),
        ("20 µm²", "m²", 2e-11),
        ("20 um^2", "m²", 2e-11),
        ("4 nV²/Hz", "V^2/Hz", 4e-18),
    ],
)
def test_powers(text, unit, value):
    spec = Spec(measure="meas", goal="at_least", quantity="x", unit=unit)
    assert parse_quantity(text, spec) == pytest.approx(value, rel=1e-12, abs=0)


def test_other_columns_are_labels_as_they_were_written(read):
    (case,) = read("name,gain,ugbw,unit,phm,ibias,,name\n007,1000,20,MHz,60.5,1.5m,10³,'x'")
    assert case == CASE
    assert case.labels == {"name": "007", "column_7": "10³", "name_8": "'x'"}


@given(st.lists(st.text('ab1 ,;"#\n=µ', max_size=8), min_size=1, max_size=5), st.sampled_from(",;"))
def test_any_label_that_a_csv_writer_saves_comes_back(read, notes, delimiter):
    rows = [[300 + index, "2e7", 60, "1m", note] for index, note in enumerate(notes)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([NOTED.split(","), *rows])
    cases = read(text.getvalue())
    assert [case["target_gain"] for case in cases] == [row[0] for row in rows]
    assert [case.labels["note"] for case in cases] == [note.strip() for note in notes]


def test_stray_quotes_never_cost_a_row(read):
    rng, accepted = random.Random(0), 0
    for _ in range(300):
        rows = [[f"n{n}", f"{300 + n}", "2e7", "60", "1m", "some text"] for n in range(5)]
        for _ in range(rng.randint(1, 3)):
            row, index = rng.choice(rows), rng.choice([0, 0, 2, 5, 5])
            row[index] = rng.choice(['"{}', '{}"', '"{}"']).format(row[index])
        with suppress(UserError):
            cases = read("id," + NOTED + "\n".join(map(",".join, rows)))
            assert [case["target_gain"] for case in cases] == [300, 301, 302, 303, 304]
            accepted += 1
    assert accepted > 200


def test_other_measures_have_their_units(tmp_path):
    text = (
        "Noise (nA);Gain;BW;settling_time;Ibias\n120;5 kΩ;1,5 GHz;800 ps;1mA\n.1uA;80 dB;1G;1n;1m"
    )
    (tmp_path / "specs.csv").write_text(text, encoding="utf-16")
    cases = read_spec_file(
        tmp_path / "specs.csv", load_circuit(LIBRARY / "tia.yaml").description.specs
    )
    assert [list(case.values()) for case in cases] == [
        [5e3, 1.5e9, 8e-10, 1.2e-7, 1e-3],
        [1e4, 1e9, 1e-9, 1e-7, 1e-3],
    ]


def test_targets_are_read_from_words(own_circuit):
    lines = ".param k=1\nv1 out 0 {k} ac 1\n.tran 1n 1u\n.meas tran slew max v(out)"
    rest = """parameters: {k: [1, 9]}
specs: {gain: {at_least: [2, 9]}, vout: {within: [-1, 1]}, slew: {at_least: 1, unit: V/s}}"""
    circuit = load_circuit(own_circuit(lines, rest))
    case = parse_targets(circuit, {"Gain": "20dB", "vout": "-5mV..0.7", "slew": "3 V/us"})
    assert list(case.values()) == [10, -5e-3, 0.7, 3e6]
    assert list(parse_targets(circuit, {"gain": "2", "slew": "2MV/s"}).values()) == [2, -1, 1, 2e6]
    for words, message in (
        ({}, "'gain' has no target"),
        ({"gian": "2"}, "Did you mean 'gain'"),
        ({"vout": "1"}, r"LOW\.\.HIGH"),
        ({"gain": "2", "vout": "2..1"}, "is empty"),
        ({"gain": "2", "vout": "0..1"}, "cannot be 0"),
        ({"gain": "2", "slew": "5M"}, "ambiguous"),
    ):
        with pytest.raises(UserError, match=message):
            parse_targets(circuit, words)


def test_damaged_files_give_positive_targets_or_are_refused(read):
    rng, cases = random.Random(0), []
    for _ in range(500):
        text = list(HEADER + '50 dB,20MHz,60.5,"1,5 mA"\n300,2e7,55,1e-3\n')
        for _ in range(2):
            text[rng.randrange(len(text))] = rng.choice([*",;.\"'\n\t -+e09M#(", "", "e999"])
        with suppress(UserError):
            cases += read("".join(text))
    assert cases
    assert all(0 < value <= 1e12 for case in cases for value in case.values())
