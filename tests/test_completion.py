import os
import pty
import select
import shlex
import subprocess
import sys
import time

import pytest

from orchestrator.cli.suggestions import suggestions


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


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --rcfile .zshrc -i", 'eval "$(SCRIPT bash)"; orchestrator() { TYPE; }'),
        (
            "zsh -d -i",
            'autoload compinit; compinit -u; eval "$(SCRIPT zsh)"; orchestrator() { TYPE; }',
        ),
        (
            "fish -N -C 'source .zshrc' -i",
            "SCRIPT fish | source; function orchestrator; echo $argv > typed; exit; end",
        ),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_tab_completes_keys_values_and_files(tmp_path, shell, setup):
    script = f"{shlex.quote(sys.executable)} -m orchestrator completion"
    setup = setup.replace("SCRIPT", script).replace("TYPE", 'echo "$*" > typed; exit')
    (tmp_path / ".zshrc").write_text(f"{setup}\n")
    (tmp_path / "stored.yaml").touch()
    ours, theirs = pty.openpty()
    terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    environment = os.environ | {"HOME": str(tmp_path), "ZDOTDIR": str(tmp_path), "TERM": "vt100"}
    command = ["setsid", "--ctty", *shlex.split(shell)]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **terminal) as process:
        os.write(ours, b"orchestrator backend=rl\talgo.gam\t1 config=sto\t\n")
        deadline, shown = time.monotonic() + 60, b""
        while process.poll() is None and time.monotonic() < deadline:
            if select.select([ours], [], [], 0.1)[0]:
                shown += os.read(ours, 4096)
        process.kill()
    wanted = "backend=rllib algo.gamma=1 config=stored.yaml\n"
    assert [path.read_text() for path in tmp_path.glob("typed")] == [wanted], shown
