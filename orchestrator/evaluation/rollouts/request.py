"""What a rollout is asked for, checked the same way from the command line and from Python."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from orchestrator.roles.task import MAX_CASES, Case, Split, Task
from orchestrator.runs.overwriting import check_out
from orchestrator.support.errors import UserError, unknown
from orchestrator.support.installed import require
from orchestrator.support.terminal import DEFAULT_OUTPUT_DIR

MAX_FILMED_EPISODES = 100
_FORMS: dict[str, Literal["npz", "video"]] = {".npz": "npz", ".mp4": "video", ".gif": "video"}


@dataclass
class Request:
    output_dir: Path = DEFAULT_OUTPUT_DIR
    run: str | None = None
    checkpoint: str = "best"
    policy: Any = None
    group: str | None = None
    episodes: Annotated[int, Field(ge=1, le=MAX_CASES)] | None = None
    max_steps: Annotated[int, Field(ge=1)] | None = None
    seed: Annotated[int, Field(ge=0, le=MAX_CASES)] = 0
    split: Split = "train"
    set: str | None = None
    sample: bool = False
    history: Annotated[int, Field(ge=1, le=256)] | None = None
    out: Path | None = None

    @property
    def form(self) -> Literal["npz", "video", "minari"] | None:
        return _FORMS.get(self.out.suffix.lower(), "minari") if self.out else None

    def check_out(self, *inputs: object) -> None:
        if self.out is None:
            return
        if self.form == "video":
            require("imageio_ffmpeg", "images", f"out={self.out.name}")
            if (self.episodes or 1) > MAX_FILMED_EPISODES:
                raise UserError(
                    f"episodes={self.episodes}: a video holds up to {MAX_FILMED_EPISODES}. Ask for "
                    "fewer, or write an .npz file."
                )
        elif self.form == "minari":
            if not re.fullmatch(r"[-\w]+-v\d+", self.out.name):
                raise UserError(
                    f"out={self.out}: the name must end in .npz, .mp4 or .gif, or for a Minari "
                    "dataset be a new folder with a name like cartpole-v0."
                )
            for module in ("minari", "h5py"):
                require(module, "minari", "A Minari dataset")
            if self.out.exists():
                raise UserError(f"out={self.out} exists. Give the dataset its next version number.")
        check_out(self.out, [self.out.suffix.lower()], *inputs)

    def cases(self, task: Task) -> list[Case]:
        """As Gymnasium seeds a batch, episode i plays case number `seed` + i."""
        end = self.seed + (self.episodes or (1 if self.form == "video" else 10))
        sets = task.cases(self.split, end)
        name = self.set or next(iter(sets))
        if name not in sets:
            raise unknown("set", name, sets)
        if len(sets[name]) < end:
            raise UserError(
                f"The set '{name}' has {len(sets[name]):,} {self.split} cases, and seed plus "
                f"episodes is {end:,}. Lower them, or choose another set or split."
            )
        return sets[name][self.seed : end]
