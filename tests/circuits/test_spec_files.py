import random
from contextlib import suppress

import pytest

from orchestrator import UserError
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
