"""The wheel, built from the sdist, in a read-only folder with a space and an accent in its name."""

import os
import shlex
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from harness import QUICK_PPO, isolated, result

ROOT = Path(__file__).parents[1]


def run(*command, code=0, **settings):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **settings)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_wheel_works_outside_the_checkout(tmp_path):
    home, work, cache = tmp_path / "mes données", tmp_path / "é x", tmp_path / "cache"
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    tracked = run("git", "ls-files", "orchestrator", "plugins", cwd=ROOT).splitlines()
    tracked = [name for name in tracked if (ROOT / name).exists()]
    assert {x.removeprefix("plugins/") for x in tracked} <= set(zipfile.ZipFile(wheel).namelist())
    run(sys.executable, "-m", "venv", "--without-pip", home)
    python = home / "bin/python"
    run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    # The dependencies are lent, but for those of the extras.
    (site,) = home.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        is_extra = path.name.startswith(("ray", "libsumo", "sumo", "eclipse_sumo", "ev_charging"))
        if not (is_extra or "orchestrator" in path.name or path.suffix == ".pth"):
            (site / path.name).symlink_to(path)
    work.mkdir()
    place = shlex.quote(str(home))
    read_only = isolated(f"mount --bind {place} {place} && mount -o remount,bind,ro {place}")
    environment = {k: x for k, x in os.environ.items() if "CACHE" not in k and k != "PYTHONPATH"}

    def orchestrator(*words, code=0):
        variables = environment | {"XDG_CACHE_HOME": str(cache)}
        return run(
            *read_only, home / "bin/orchestrator", *words, code=code, cwd=work, env=variables
        )

    small = *QUICK_PPO, "env.num_envs=2", "env.test_cases=4", "env.validation_cases=2"
    assert "frontier" in orchestrator("env=opamp", "algo=ppo", *small, "train.steps=32", "name=a")
    assert result(work / "outputs/runs/a")["run_id"]
    compiled = {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}
    orchestrator("evaluate", "run=a", "count=2")
    assert compiled and compiled == {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}
    for extra, words in (("rllib", ["backend=rllib"]), ("sumo", ["env=ring", "simulator=sumo"])):
        line = f"pip install 'rl-orchestrator[{extra}] @ {wheel.as_uri()}'"
        assert line in orchestrator(*words, code=2)
