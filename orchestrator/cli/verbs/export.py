"""Write a run's policy as ONNX, with its preprocessing inside, and check it with onnxruntime.
Or write it as a model of Stable-Baselines3.

python -m orchestrator export run=latest out=policy.onnx

run=RUN         latest (the default), a name, a folder or an MLflow id
checkpoint=     best (the default), last or a step
out=FILE.onnx   by default policy.onnx in the run's folder
out=FILE.zip    for SB3's `load`; a normaliser goes beside it, as FILE.vecnormalize.pkl
allow_code=true for a .zip: let a run from elsewhere import the env and encoder that it names
group=NAME      for a run with several groups of agents
output_dir=DIR
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from orchestrator.cli.options import PolicyOptions, read_options
from orchestrator.config import plugins
from orchestrator.policy.policy import Policy
from orchestrator.policy.storage import read_policies, read_policy
from orchestrator.runs.checkpoints import Checkpoints
from orchestrator.runs.folder import find_run, slug
from orchestrator.runs.loading import load_config
from orchestrator.runs.overwriting import check_out
from orchestrator.runs.trust import ALLOW
from orchestrator.support.files import write_atomically
from orchestrator.tracking.tracker import tracked_if_ours


@dataclass
class ExportOptions(PolicyOptions):
    out: Path | None = None
    group: str | None = None


def main(words: Sequence[str]) -> int:
    options, consent = read_options(ExportOptions, words, lambda key: key == ALLOW)
    run = find_run(options.run, options.output_dir)
    out = options.out or run.folder / f"{slug(options.group or 'policy')}.onnx"
    offered = plugins.manager().hook.orchestrator_exporters()
    exporters = {suffix: write for own in offered for suffix, write in own.items()}
    check_out(out, [".onnx", *exporters], run)
    checkpoint = Checkpoints(run.folder).choose(options.checkpoint)
    policy = read_policy(checkpoint.folder, options.group)
    with tracked_if_ours(run) if out.resolve().is_relative_to(run.folder) else nullcontext():
        if write := exporters.get(out.suffix.lower()):
            group = options.group or next(iter(read_policies(checkpoint.folder)))
            config = load_config(run, consent, builds_network=True)
            write(config, group, policy, checkpoint.step, out)
        else:
            _write_onnx(policy, out)
    return 0


def _write_onnx(policy: Policy, out: Path) -> None:
    from orchestrator.policy.export import as_onnx, verify

    model = as_onnx(policy)
    count, gap = verify(model, policy)
    write_atomically(out, model.SerializeToString())
    print(f"Wrote {out}")
    for kind, values in (("inputs", model.graph.input), ("outputs", model.graph.output)):
        print(f"  {kind}: {', '.join(value.name for value in values)}")
    print(f"  On {count} observations, onnxruntime's actions are within {gap:.1g} of the policy's.")
