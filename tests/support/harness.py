"""What tests that start real processes share."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from orchestrator.tracking.location import QUIET, sqlite_uri

os.environ.update(QUIET)
WALK = ["env=gym", "env.id=sample_envs:Walk", "env.test_cases=8", "env.validation_cases=4"]
QUICK_PPO = ["algo.rollout_steps=16", "algo.epochs=2", "algo.hidden_sizes=[16]"]
TINY = [*WALK, *QUICK_PPO, "train.steps=512", "train.checkpoint_every=256"]
CHROMIUM_FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--no-first-run", "--disable-quic"),
]
COMMAND = [sys.executable, "-m", "orchestrator"]


def start(*words, cwd, prefix=(), **environment):
    return subprocess.Popen(
        [*prefix, *COMMAND, *map(str, words)],
        cwd=cwd,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, code=0):
    said = process.communicate(timeout=300)[0]
    assert process.returncode == code, said
    return said


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def result(folder):
    return json.loads(Path(folder, "result.json").read_text())


def checkpoints(folder):
    return sorted(Path(folder, "checkpoints").glob("[0-9]*"), key=lambda path: int(path.name))


def final_weights(folder):
    return (checkpoints(folder)[-1] / "policy.npz").read_bytes()


def assert_resumes_and_exports(cli, *words, steps=192):
    """A run that stops half-way must end as one that does not. Returns the folder of the latter."""
    words = *words, f"train.checkpoint_every={steps // 2}", "train.test=false"
    cli(*words, f"train.steps={steps}", "name=whole")
    cli(*words, f"train.steps={steps // 2}", "name=halves")
    cli("resume", "run=halves", f"train.steps={steps}")
    whole, halves = (Path("outputs/runs", name).resolve() for name in ("whole", "halves"))
    first, *_, last = map(_policy_files, checkpoints(whole))
    assert first != last == _policy_files(checkpoints(halves)[-1])
    cli("export", "run=whole")  # It compares the model's actions with the policy's.
    return whole


def _policy_files(checkpoint):
    paths = checkpoint / "policy.npz", *checkpoint.glob("*.onnx")
    return [path.read_bytes() for path in paths]


def small_run(backend, algo):
    """Words for a few quick updates, with no schedule, so that `train.steps` changes nothing."""
    words = [f"backend={backend}", f"algo={algo}", "algo.hidden_sizes=[16]", "env.num_envs=4"]
    words += ["algo.learning_rate=0.003", "algo.rollout_steps=6", "env.validation_cases=2"]
    if algo in ("dqn", "qrdqn", "sac", "tqc", "td3"):
        words += ["algo.learning_starts=24", "algo.batch_size=8", "algo.updates_per_step=0.125"]
    if algo in ("dqn", "qrdqn"):
        words += ["algo.epsilon=0.3", "algo.target_update_every=48"]
    return [*words, "env.test_cases=4", *["algo.epochs=2"] * (algo == "ppo")]


def mlflow_client(output_dir=None, uri=None):
    from mlflow import MlflowClient

    return MlflowClient(uri or sqlite_uri(output_dir / "mlflow.db"))


def mlflow_runs(client):
    return client.search_runs([client.get_experiment_by_name("orchestrator").experiment_id])


def history(client, run_id, key):
    return sorted((point.step, point.value) for point in client.get_metric_history(run_id, key))


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listens(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@contextlib.contextmanager
def mlflow_server(folder, port):
    """A tracking server that keeps the artifacts too."""
    import urllib.request

    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", f"--backend-store-uri=sqlite:///{folder}/server.db"]
    server = subprocess.Popen(
        [*command, f"--artifacts-destination={folder}/artifacts"],
        cwd=folder,
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        wait_for(lambda: listens(port))
        urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=100).close()
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, 9)
        server.wait()
        wait_for(lambda: not listens(port))


def isolated(script="true"):
    """A command prefix: a network with loopback alone, and mounts of its own."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    setup = f'ip link set lo up && {script} && exec "$@"'
    return ["unshare", *user, "--net", "--mount", "sh", "-c", setup, "sh"]
