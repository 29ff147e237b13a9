import random
from contextlib import suppress

import pytest

from orchestrator import UserError
from orchestrator_circuits.circuit import LIBRARY, load_circuit
from orchestrator_circuits.spec_files import parse_targets, read_spec_file
from orchestrator_circuits.task import OpampTask

HEADER = "gain,ugbw,phm,ibias\n"
CASE = {"target_gain": 1000, "target_ugbw": 2e7, "target_phm": 60.5, "target_ibias": 1.5e-3}


@pytest.fixture
def read(tmp_path):
    task = OpampTask()

    def read(text, encoding="utf-8"):
        (tmp_path / "specs.csv").write_bytes(text.encode(encoding))
        return task.read_cases(tmp_path / "specs.csv")

    return read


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
        (HEADER, "must have 1 to 100,000 rows"),
        ("", "no column for gain"),
        ("PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_a_bad_file_is_explained(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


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
