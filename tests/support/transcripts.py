"""Runs a page's `console` blocks in one shell, and compares what they print with the page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import isolated

NUMBER = r"(?<![\w.])[-+]?\d[\d,]*(?:\.\d+)?(?:[eE][-+]?\d+)?"


def steps(page):
    """Each command, with the output that the page shows for it."""
    blocks = "".join(re.findall(r"^```console\n(.*?)^```", page.read_text(), re.M | re.S))
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", blocks, re.M)


def play(page, folder):
    """What each command prints, in a network that has loopback alone.

    A block whose first line is a comment with a file's name is saved as that file.
    """
    files = re.findall(r"^```\w+\n(# (\w+\.\w+)\n.*?)^```", page.read_text(), re.M | re.S)
    for text, name in files:
        (folder / name).write_text(text)
    script = ["set -e -o pipefail", "trap 'kill $(jobs -p) 2> /dev/null || true' EXIT"]
    script += [f"{{ {x}\n}} > .said-{n} 2>&1" for n, (x, _) in enumerate(steps(page))]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = [*isolated(), "bash", "-c", "\n".join(script)]
    ended = subprocess.run(shell, cwd=folder, env=os.environ | {"PATH": path})
    said = [file.read_text() for file in sorted(folder.glob(".said-*"), key=_place)]
    assert ended.returncode == 0, said[-1]
    return said


def _place(file):
    return int(file.name.removeprefix(".said-"))


def assert_prints(shown, said, tolerance):
    """The words must be the same, and the numbers within the relative `tolerance`, if there is one.

    `...` stands for any text. The widths of a table's columns do not count.
    """
    shown, said = (" ".join(re.sub(r"--+", "--", text).split()) for text in (shown, said))
    if tolerance is None:  # 1.03u may become 980n.
        shown, said = (re.sub(r"(?<=\d)[nu]\b", "", text) for text in (shown, said))
    parts = [re.split(NUMBER, part.strip()) for part in shown.split("...")]
    pattern = ".*?".join(f"({NUMBER})".join(map(re.escape, words)) for words in parts)
    match = re.fullmatch(pattern, said)
    assert match, f"The page shows:\n{shown}\nThe command printed:\n{said}"
    if tolerance is not None:
        expected = numbers(shown.replace("...", " "))
        assert numbers(" ".join(match.groups())) == pytest.approx(expected, tolerance), said


def numbers(text):
    return [float(each.replace(",", "")) for each in re.findall(NUMBER, text)]
