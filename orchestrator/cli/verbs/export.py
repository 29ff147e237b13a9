"""Write a run's policy as ONNX, with its preprocessing inside, and check it with onnxruntime.

python -m orchestrator export run=latest out=policy.onnx

run=RUN         latest (the default), a name, a folder or an MLflow id
checkpoint=     best (the default), last or a step
out=FILE.onnx   by default policy.onnx in the run's folder
group=NAME      for a run with several groups of agents
output_dir=DIR
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestrator.cli.options import PolicyOptions, read_options
from orchestrator.runs.folder import find_run, slug
from orchestrator.runs.loading import load_policy
from orchestrator.runs.overwriting import check_out
from orchestrator.support.files import write_atomically


@dataclass
class ExportOptions(PolicyOptions):
    out: Path | None = None
    group: str | None = None


def main(words: Sequence[str]) -> int:
    options, _ = read_options(ExportOptions, words)
    run = find_run(options.run, options.output_dir)
    out = options.out or run.folder / f"{slug(options.group or 'policy')}.onnx"
    check_out(out, [".onnx"], run)
    policy = load_policy(run.folder, options.checkpoint, group=options.group)
    from orchestrator.policy.export import as_onnx, verify

    model = as_onnx(policy)
    count, gap = verify(model, policy)
    write_atomically(out, model.SerializeToString())
    print(f"Wrote {out}")
    for kind, values in (("inputs", model.graph.input), ("outputs", model.graph.output)):
        print(f"  {kind}: {', '.join(value.name for value in values)}")
    print(f"  On {count} observations, onnxruntime's actions are within {gap:.1g} of the policy's.")
    return 0
