"""A run's model, its datasets and its description."""

import json
import os
import subprocess
import sys
import urllib.request

import mlflow
import numpy as np
import pytest
from harness import TINY, listens, mlflow_client, result, unused_port, wait_for

from orchestrator import load_policy
from orchestrator.tracking.location import sqlite_uri

SEEN = np.random.default_rng(0).uniform(-5, 5, (40, 3)).astype(np.float32)


@pytest.fixture
def client(cli, outputs, monkeypatch):
    cli("runs")
    monkeypatch.setattr(
        "mlflow.tracking._tracking_service.utils._tracking_uri", sqlite_uri(outputs / "mlflow.db")
    )
    return mlflow_client(outputs)


def test_the_model_loads_is_registered_and_is_served(client, outputs, tmp_path):
    ended, expected = result(outputs / "runs/a"), load_policy("a").act(SEEN).actions
    model = mlflow.pyfunc.load_model(uri := ended["model_uri"])
    assert np.array_equal(model.predict(SEEN), expected)
    assert model.metadata.signature.inputs.inputs[0].shape == (-1, 3)
    logged = client.get_logged_model(uri.removeprefix("models:/"))
    scores = {(x.key, x.dataset_name): x.value for x in logged.metrics}
    assert scores["test/default/return", "test_default"] == ended["test"]["default"]["return"]
    assert not list(outputs.glob("artifacts/models/**/*.pkl"))
    version = mlflow.register_model(uri, "walker")
    assert version.run_id == ended["run_id"]
    run = f"runs:/{ended['run_id']}"
    for place in (uri, "models:/walker/1", run, f"{run}/checkpoints/{ended['tested_step']}"):
        assert np.array_equal(load_policy(place).act(SEEN).actions, expected)

    port, command = unused_port(), [sys.executable, "-m", "mlflow", "models", "serve"]
    command += ["-m", "models:/walker/1", "--env-manager=local", "-h", "127.0.0.1", "-p", str(port)]
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"  # noqa: PTH120
    own = {"MLFLOW_TRACKING_URI": client.tracking_uri, "PATH": path}
    server = subprocess.Popen(command, env=os.environ | own, start_new_session=True)
    try:
        wait_for(lambda: listens(port) or server.poll() is not None)
        body, kind = json.dumps({"inputs": SEEN.tolist()}), {"Content-Type": "application/json"}
        ask = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body.encode(), kind)
        with urllib.request.urlopen(ask, timeout=60) as answer:
            assert json.load(answer)["predictions"] == expected.tolist()
    finally:
        os.killpg(server.pid, 9)
        server.wait()


def test_a_model_takes_masks_and_the_steps_of_an_episode(client, outputs):
    model, policy = (
        mlflow.pyfunc.load_model(result(outputs / "runs/locks")["model_uri"]),
        load_policy("locks"),
    )
    given = {
        "observation": SEEN[:, :1],
        "action_mask": np.tile([True, False, True, True, True], (40, 1)),
    }
    with pytest.warns(UserWarning, match="one_episode"):
        apart = model.predict(given)
    state, expected = None, []
    for seen, mask in zip(*given.values(), strict=True):
        actions, _, _, state = policy.act(seen[None], state, masks=mask[None])
        expected.append(actions[0])
    assert model.predict(given, params={"one_episode": True}).tolist() == expected != apart.tolist()


def test_a_run_has_its_cases_its_tags_and_a_description(cli, client, outputs):
    ended = result(outputs / "runs/a")
    run = client.get_run(ended["run_id"])
    (used,) = run.inputs.dataset_inputs
    assert (used.dataset.digest, used.dataset.profile) == (
        ended["cases"]["default"],
        '{"num_rows": 8}',
    )
    assert run.data.tags["team"] == "blue" and not {"note", "tags.team"} & set(run.data.params)
    text = run.data.tags["mlflow.note.content"]
    assert (
        " ".join(ended["tables"][0][1]) in " ".join(text.split())
        and "<b>" not in text.split("Repeat")[0]
    )
    names = {"observations": SEEN}
    exec("\n".join(line.strip() for line in text.splitlines()[-3:]), names)
    assert np.array_equal(names["policy"].act(SEEN).actions, load_policy("a").act(SEEN).actions)
    assert "2 seeds" in cli("compare", "runs=a,b").stdout, "Tags and notes split no group."

    client.set_tag(ended["run_id"], "mlflow.note.content", "My own words")
    cli("resume", "run=a", "tags.team=red")
    tags = client.get_run(ended["run_id"]).data.tags
    assert (tags["team"], tags["mlflow.note.content"]) == ("red", "My own words")


def test_the_description_of_a_failed_run_says_why(cli, client, outputs):
    cli(*TINY, "name=c", "env.kwargs.fault=nan_reward", "env.kwargs.fault_from=61", code=1)
    ended = result(outputs / "runs/c")
    text = client.get_run(ended["run_id"]).data.tags["mlflow.note.content"]
    assert text.startswith("**Failed") and ended["error"] in text and ended["model_uri"] is None
