"""Failures that could pass for something else: each is named, and leaves nothing behind."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time

import psutil
import pytest
from harness import COMMAND, TINY, checkpoints, finish, isolated, result, start, wait_for

from orchestrator.support.children import Child, ending
from orchestrator.support.signals import stop_requests

BAD = [*TINY, "env.id=misbehaving:Bad", "train.steps=1024"]


@pytest.fixture
def run(tmp_path):
    return tmp_path / "outputs/runs/a"


@pytest.mark.parametrize("where", ["env.kwargs.at=70", "env.kwargs.at=test", "env.workers=1"])
def test_an_env_that_calls_exit_fails_the_run(cli, untracked, run, where):
    said = cli(*BAD, "name=a", "env.kwargs.mode=exit0", where, code=1).stderr
    assert "called sys.exit()" in said and "misbehaving.py, line" in said
    assert "Traceback" not in said
    assert result(run).items() >= {"status": "failed", "diverged": False}.items()


def test_exit_is_an_error_in_every_verb_that_plays_the_env(cli, untracked):
    exits = "env.kwargs.mode=exit0", "env.kwargs.at=3"
    cli(*BAD, "train.steps=128")
    for words in (BAD, ["check", *BAD[:2], BAD[-2]], ["evaluate"], ["rollout", "out=a.npz"]):
        assert "called sys.exit()" in cli(*words, *exits, code=1).stderr


def test_exit_counts_as_a_crash_that_may_be_tried_again(cli, untracked):
    said = cli(*BAD, "env.kwargs.mode=exit_once", "train.max_failures=1").stderr
    assert "failure 1 of the 1 allowed" in said


@pytest.mark.parametrize(
    ("mode", "message"),
    [("segv", "worker process was killed by SIGSEGV"), ("vanish", "exited with code 0")],
)
def test_a_workers_death_is_named(cli, untracked, run, mode, message):
    said = cli(*BAD, "name=a", f"env.kwargs.mode={mode}", "env.workers=1", code=1).stderr
    assert message in said and message in result(run)["error"]


def test_a_signal_without_a_name_is_given_by_its_number():
    assert f"signal {signal.SIGRTMIN + 1} " in ending(-signal.SIGRTMIN - 1)


def test_a_sweep_names_how_each_job_ended(cli):
    said = cli("-m", *BAD, "env.kwargs.mode=exit0,vanish", code=1).stderr
    assert "mode=exit0 failed: The env or other code called sys.exit()" in said
    assert "mode=vanish failed: its process exited with code 0" in said


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextlib.contextmanager
def leaving_nothing(process):
    """Every process that this one has started so far must end by itself after the block."""
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    try:
        yield
        wait_for(lambda: not any(map(is_alive, family)), seconds=60)
    finally:
        for member in filter(is_alive, family):
            member.kill()


def press_ctrl_c_twice(process):
    os.killpg(process.pid, signal.SIGINT)
    time.sleep(1.5)
    os.killpg(process.pid, signal.SIGINT)


@pytest.mark.parametrize(
    ("words", "end", "code"),
    [
        (["env.workers=1"], press_ctrl_c_twice, 1),
        (["-m", "seed=0"], press_ctrl_c_twice, 1),
        (["-m", "seed=0", "env.workers=1"], subprocess.Popen.kill, -9),
    ],
)
def test_a_hung_env_leaves_no_process_and_no_lock(cli, tmp_path, words, end, code):
    process = start(*BAD, "env.kwargs.mode=seize", *words, cwd=tmp_path)
    wait_for((tmp_path / "hanging").exists)
    with leaving_nothing(process):
        end(process)
        assert process.wait(60) == code
    assert "Traceback" not in finish(process, code)
    assert "running" not in cli("runs").stdout


def test_a_child_gets_time_to_save_when_its_parent_dies(tmp_path):
    saves = "trap 'sleep 0.2; touch saved; exit' TERM; touch ready; sleep 600 & wait"
    script = f"""if True:
        from orchestrator.support.children import Child
        Child(["sh", "-c", {saves!r}], 30)
        input("started\\n")
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as parent:
        parent.stdout.readline()
        wait_for((tmp_path / "ready").exists)
        with leaving_nothing(parent):
            parent.kill()
    assert (tmp_path / "saved").exists()


def test_ending_a_child_gives_its_code_and_takes_its_watchdog_along():
    before = set(psutil.Process().children())
    child = Child(["sh", "-c", "exit 3"], 1)
    assert child.end(30) == child.end() == 3
    assert set(psutil.Process().children()) <= before


def test_closing_the_terminal_saves_the_run(tmp_path, run):
    ours, theirs = pty.openpty()
    words = [*BAD, "name=a", "train.steps=100000000", "train.checkpoint_every=100000000"]
    process = subprocess.Popen(
        [
            "env",
            "--default-signal=HUP",
            "setsid",
            "--ctty",
            *COMMAND,
            *words,
            "env.workers=1",
            "env.kwargs.mode=talk",
        ],
        cwd=tmp_path,
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    )
    os.close(theirs)
    with leaving_nothing(process):
        seen = b""
        while seen.count(b"a step") < 500:
            seen += os.read(ours, 10_000)
        os.close(ours)
        assert process.wait(60) == 1
    assert result(run)["status"] == "stopped", result(run)["error"]
    assert result(run)["steps"] == int(checkpoints(run)[-1].name) > 0


@pytest.mark.parametrize(
    ("inherited", "is_heard"), [(signal.SIG_DFL, True), (signal.SIG_IGN, False)]
)
def test_sighup_asks_for_a_stop_except_under_nohup(inherited, is_heard):
    before = signal.signal(signal.SIGHUP, inherited)
    try:
        with stop_requests() as stop:
            signal.raise_signal(signal.SIGHUP)
            assert stop() == is_heard
    finally:
        signal.signal(signal.SIGHUP, before)


def test_a_stop_is_heard_during_the_final_test(cli, untracked, tmp_path, run, monkeypatch):
    def hang(_):
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("The test went on.")

    monkeypatch.setattr("misbehaving.Bad.hang", hang)
    said = cli(*BAD, "name=a", "env.kwargs.mode=hang", "env.kwargs.at=test", code=1)
    assert "resume run=a" in said.stdout
    assert result(run).items() >= {"status": "stopped", "steps": 1024, "test": {}}.items()
    (tmp_path / "mended").touch()
    cli("resume", "run=a")
    assert result(run)["steps"] == 1024 and result(run)["test"]["default"]["return"] >= 0


def test_a_buffer_past_the_shells_limit_is_refused(tmp_path):
    limited = ["sh", "-c", 'ulimit -v 3000000 && exec "$@"', "sh"]
    words = *BAD[:2], "algo=dqn", "algo.buffer_size=60000000"
    said = finish(start(*words, cwd=tmp_path, prefix=limited), code=2)
    assert "algo.buffer_size=60000000 needs about" in said and "3.1 GB of `ulimit -v`" in said
    assert said.count("\n") == 1 and not (tmp_path / "outputs").exists()


def test_memory_that_runs_out_later_gets_one_message(cli, untracked, run, monkeypatch):
    import torch

    assert "Memory ran out" in cli(*BAD, "name=a", "env.kwargs.mode=greedy", code=1).stderr
    assert "in greedy" in (run / "log.txt").read_text()
    monkeypatch.setattr("misbehaving.Bad.greedy", lambda _: torch.zeros(2**58, dtype=torch.uint8))
    assert "Memory ran out" in cli(*BAD, "env.kwargs.mode=greedy", code=1).stderr


def test_a_read_only_folder_can_be_read_and_refuses_the_rest(cli, tmp_path):
    cli(*TINY, "name=a")
    script = f"""if True:
        from orchestrator.cli import main
        reading = "runs", "evaluate out=a.csv", "compare out=a.html"
        for line in reading:
            assert main(line.split()) == 0, line
        writing = "resume run=a train.steps=768", "compare", "export", "{" ".join(TINY)}"
        for line in writing:
            assert main(line.split()) == 2, line
    """
    mount = isolated("mount --bind outputs outputs && mount -o remount,ro,bind outputs")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run([*mount, sys.executable, "-c", script], cwd=tmp_path, **pipes)
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("Read-only file system") == 4


def test_ngspices_crash_is_named_and_a_schedulers_signals_pass_it_by(caplog, monkeypatch):
    from orchestrator_circuits.ngspice import session as ngspice

    monkeypatch.setattr(ngspice._log, "handlers", [caplog.handler])
    session = ngspice.Session()
    steps = [("load", ["one", "v1 a 0 2", "r1 a 0 1", ".end"]), ("run", "op"), ("read", "v(a)")]
    for number in (signal.SIGTERM, signal.SIGHUP):
        session.worker.process.send_signal(number)
    assert session.request(steps, 60).vectors[0].tolist() == [2]
    session.worker.process.send_signal(signal.SIGSEGV)
    assert "killed by SIGSEGV" in session.request(steps, 60).messages[0]
    assert "ngspice crashed" in caplog.text and not session.worker.alive
