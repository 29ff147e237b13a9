"""The loop: step the trainer, log, validate, checkpoint, and decide when to stop."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean

from orchestrator.config.stored import config_text
from orchestrator.evaluation.scoring import Player, evaluate
from orchestrator.policy.policy import Policy
from orchestrator.policy.storage import read_policies, save_policies
from orchestrator.policy.witness import Witness
from orchestrator.roles.backend import Config
from orchestrator.runs.checkpoints import Checkpoint, Checkpoints
from orchestrator.runs.code import loaded_code
from orchestrator.runs.folder import Run, Status
from orchestrator.support.errors import Crash, RunError, UserError
from orchestrator.support.failures import explained, is_disk_full
from orchestrator.training.edits import is_outdated, score_again
from orchestrator.training.recorder import Recorder
from orchestrator.training.state import TrainingState, random_state, set_random_state

log = logging.getLogger(__name__)
CURVE_POINTS = 200
PruningThresholds = Sequence[tuple[float, float]]
"""Pairs of a share of the run and a score. From there on, a run whose best is lower is pruned."""


class Loop:
    def __init__(
        self,
        run: Run,
        config: Config,
        recorder: Recorder,
        stop: Callable[[], bool],
        thresholds: PruningThresholds,
    ) -> None:
        self._run, self._config, self._recorder = run, config, recorder
        self._stop_requested, self._thresholds = stop, thresholds
        self._checkpoints = Checkpoints(run.folder)
        self._cases = config.env.cases("validation", config.env.validation_cases)
        self._deadline = time.monotonic() + (config.train.time_limit or math.inf)

    def run(self, start: Checkpoint | None) -> Status:
        """Train to the end, going back to the last checkpoint after a crash if that is allowed."""
        score_again(self._checkpoints, self._config.env, self._validate)
        crashed_at: list[int] = []
        while True:
            self._recorder.start(start)
            if start and start.step >= self._config.train.steps:
                self._run.update(code=loaded_code(self._config.env))
                return "finished"
            if start:
                log.info("Going on from step %s.", f"{start.step:,}")
            # After two crashes at the same step, change the episodes, or it would crash again.
            repeats = len(crashed_at) > 1 and crashed_at[-1] == crashed_at[-2]
            with closing(
                TrainingState(self._config, start, repeats or is_outdated(start))
            ) as state:
                try:
                    self._run.update(code=loaded_code(self._config.env))
                    with explained():
                        return self._train(state)
                except Exception as error:
                    if isinstance(error, UserError | RunError) and not isinstance(error, Crash):
                        raise
                    self._check_weights(state)
                    crashed_at.append(state.env.steps)
                    if is_disk_full(error) or len(crashed_at) > self._config.train.max_failures:
                        raise
                    log.warning(
                        "Training crashed (%s: %s). That is failure %s of the %s allowed.",
                        *(type(error).__name__, error),
                        *(len(crashed_at), self._config.train.max_failures),
                    )
            start = self._checkpoints.to_resume()

    def adopt(self, policy: Policy, steps: int) -> None:
        """Make a checkpoint of a policy that was trained elsewhere, for this many steps."""
        with closing(TrainingState(self._config, None, False, policy)) as state:
            state.env.steps = steps
            self._checkpoint(state, validate=True)

    def _train(self, state: TrainingState) -> Status:
        env, train = state.env, self._config.train
        checkpoint_every = train.checkpoint_every or math.ceil(train.steps / 10)
        log_every = math.ceil(train.steps / CURVE_POINTS)
        if train.validate_start and not (env.steps or self._recorder.best):
            self._checkpoint(state, validate=True)
        # Do not prune on a score from before the resume.
        verdict = self._verdict(env.steps, thresholds=())
        while verdict is None:
            before = env.steps
            losses = state.trainer.step()
            _check_losses(losses, env.steps)
            is_last = env.steps >= train.steps or time.monotonic() > self._deadline
            is_last = is_last or getattr(state.trainer, "is_finished", False)
            if is_last or env.steps // log_every > before // log_every:
                self._recorder.training(env.steps, env.report(), losses)
                self._recorder.custom(env.steps, getattr(state.trainer, "logged", dict)())
            if is_last or env.steps // checkpoint_every > before // checkpoint_every:
                self._checkpoint(state, validate=True)
                verdict = "finished" if is_last else self._verdict(env.steps, self._thresholds)
            elif self._stop_requested():
                self._checkpoint(state, validate=False)
                verdict = "stopped"
        return verdict

    def _verdict(self, steps: int, thresholds: PruningThresholds) -> Status | None:
        """Why to stop at this checkpoint, if at all."""
        train, best = self._config.train, self._recorder.best
        if best and train.target_score is not None and best["score"] >= train.target_score:
            log.info("The validation score has reached train.target_score.")
            return "finished"
        due = [least for share, least in thresholds if share <= steps / train.steps]
        if best and due and best["score"] < due[-1]:
            return "pruned"
        return "stopped" if self._stop_requested() else None

    def _checkpoint(self, state: TrainingState, validate: bool) -> None:
        policies, steps = self._check_weights(state), state.env.steps
        witnesses = {name: Witness(policy) for name, policy in policies.items()}
        facts = self._validate(witnesses) if validate else {}
        # Log the scores before saving: a resume from this checkpoint would not log them again.
        self._recorder.validation(steps, facts)

        def fill(folder: Path) -> None:
            (folder / "config.yaml").write_text(
                config_text(self._config, self._run.folder), "utf-8"
            )
            save_policies(policies, folder)
            for name, stored in read_policies(folder).items():
                if where := witnesses[name].difference(stored):
                    raise RunError(
                        f"At step {steps:,} the stored policy acts otherwise than the one in "
                        f"training, {where}, so training stops. Earlier checkpoints are kept. A "
                        "network is stored by tracing it: it may not branch on its inputs' values, "
                        "draw random numbers outside training, or act by code outside its modules."
                    )
            state.save(folder)

        code = loaded_code(self._config.env)
        self._checkpoints.write(
            steps, fill, {"seconds": self._recorder.seconds, "code": code, **facts}
        )
        self._checkpoints.thin_out(self._config.train.keep_last)
        self._run.update(
            steps=steps,
            seconds=self._recorder.seconds,
            best=self._recorder.best,
            code=code,
            groups=list(policies) * (len(policies) > 1),
        )

    def _validate(self, policies: Mapping[str, Player]) -> dict[str, object]:
        task, random = self._config.env, random_state()
        sets = {name: evaluate(task, policies, c, name).means for name, c in self._cases.items()}
        # An env may use the global generators, and validating must not change training.
        set_random_state(random)
        if any(task.objective not in metrics for metrics in sets.values()):
            raise RunError(
                f"No validation episode reported env.objective={task.objective}, as happens when "
                "the simulator fails in all of them. Earlier checkpoints are kept. See log.txt."
            )
        mean = fmean(metrics[task.objective] for metrics in sets.values())
        return {
            "score": -mean if task.minimize else mean,
            "return": fmean(metrics["return"] for metrics in sets.values()),
            "validation": sets,
        }

    def _check_weights(self, state: TrainingState) -> Mapping[str, Policy]:
        policies = state.trainer.policies()
        if not all(policy.network.is_finite() for policy in policies.values()):
            raise _diverged("A weight of the network is NaN or infinite", state.env.steps)
        return policies


def _check_losses(losses: Mapping[str, float], steps: int) -> None:
    for name, value in losses.items():
        if not math.isfinite(value):
            raise _diverged(f"loss/{name} is {'NaN' if math.isnan(value) else value}", steps)


def _diverged(what: str, steps: int) -> RunError:
    return RunError(
        f"{what} at step {steps:,}, so training stops. Earlier checkpoints are kept. Try a lower "
        "algo.learning_rate, or normalise observations and rewards under env.wrappers."
    )
