"""The walk-throughs run as they are written, at their full size, and print what they show."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from transcripts import assert_prints, numbers, play, steps

ROOT = Path(__file__).parents[1]


@pytest.fixture
def walk(tmp_path, monkeypatch):
    """Plays a page. Gives a function that finds the output of the command with some word in it.

    Training and searching amplify rounding, so another processor gives other digits. The numbers
    of the commands that `vary` are left to the test, which checks what the page claims of them.
    """
    monkeypatch.delenv("PYTHONPATH")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    def walk(name, vary):
        page = ROOT / "docs/walkthroughs" / name
        played = list(zip(steps(page), play(page, tmp_path), strict=True))
        for (command, shown), said in played:
            assert_prints(shown, said, None if re.search(vary, command) else 0.03)
        return lambda word: next(said for (command, _), said in played if word in command)

    return walk


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_from_an_env_to_a_served_model(walk, tmp_path):
    walk("env.md", vary="sweep=boats")
    encoder, plain = rows(tmp_path / "outputs/sweeps/boats/compare.csv")
    assert float(encoder["iqm"]) == pytest.approx(-5.84, 0.05) and float(plain["iqm"]) < -10


def test_from_a_netlist_to_a_datasheet(walk, tmp_path, kits):
    said = walk("circuit.md", vary="orchestrator size|ngspice -b")
    sized = json.loads((tmp_path / "amp.json").read_text())
    assert sized["verified"] and sized["monte_carlo"]["interval"][0] >= 0.99
    assert numbers(said("ngspice -b")) == pytest.approx(list(sized["specs"].values()), 1e-4)
    sizes = sized["parameters"]
    assert sizes["w_in"] * sizes["l_in"] > 7e-12 and sizes["l_load"] > sizes["w_load"]
    assert "Verified" in (tmp_path / "amp.html").read_text()


def test_from_a_network_to_a_signal_plan(walk, tmp_path):
    said = walk("city.md", vary="name=street")
    cases = rows(tmp_path / "outputs/runs/street/evaluations/test_default.csv")
    columns = "own_program_delay", "fixed_time_delay", "actuated_plan_delay", "delay"
    delays = [sum(float(case[column]) for case in cases) / len(cases) for column in columns]
    assert delays == pytest.approx([27.7, 22.2, 15.7, 14.5], 0.1)
    lost = re.findall(r"(?:TimeLoss|DepartDelay): (\S+)", said("sumo -c"))
    assert sum(map(float, lost)) == pytest.approx(float(cases[0]["fixed_time_delay"]), abs=0.02)


@pytest.mark.parametrize("said", ["gain 12 dB\nmissed", "gain 14 dB\nmet", "gain 12 dB\nmet\nbut"])
def test_another_word_or_number_is_noticed(said):
    assert_prints("gain  12.1 dB\n...\nmet\n", "gain 12 dB\nmore\nmet", 0.03)
    with pytest.raises(AssertionError):
        assert_prints("gain  12.1 dB\n...\nmet\n", said, 0.03)
