import os
import pty
import select
import shlex
import subprocess
import sys

import pytest

from orchestrator.suggestions import suggestions


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("ev", ["evaluate"]),
        ("env=opamp_a", ["env=opamp_autockt"]),
        ("alg", ["algo.", "algo="]),
        ("algo=sac algo.ta", ["algo.target_entropy=", "algo.tau="]),
        ("env=gym env.i", ["env.id="]),
        ("env.wrappers.fr", ["env.wrappers.frame_stack="]),
        ("evaluate che", ["checkpoint="]),
        ("evaluate run=", ["run=first", "run=latest"]),
        ("evaluate algo", []),
        ("name='open", []),
    ],
)
def test_suggestions(line, wanted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outputs/runs/first").mkdir(parents=True)
    assert suggestions(f"orchestrator {line}") == wanted


def test_tab_completes_a_line_in_bash(tmp_path):
    setup = f'eval "$({shlex.quote(sys.executable)} -m orchestrator completion bash)"'
    (tmp_path / "rc").write_text(f'{setup}\norchestrator() {{ echo "$*" > typed; exit; }}\n')
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = ["bash", "--rcfile", "rc", "-i"]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **terminal) as shell:
        os.write(ours, b"orchestrator backend=rl\talgo.gam\t1\n")
        while shell.poll() is None:
            if select.select([ours], [], [], 0.1)[0]:
                os.read(ours, 4096)
    assert (tmp_path / "typed").read_text() == "backend=rllib algo.gamma=1\n"
