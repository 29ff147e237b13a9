"""Films one scene. Frames go to ffmpeg as they come, so none are kept in memory."""

import os
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from orchestrator.evaluation.playing import Step
from orchestrator.support.errors import RunError, UserError

_ENCODINGS: dict[str, dict[str, Any]] = {
    # H.264 in the form that browsers play needs even sides.
    ".mp4": {"output_params": ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"], "quality": 7},
    # A palette for each frame: one for the whole film would make ffmpeg hold all of it.
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "quality": None,
        "output_params": [
            "-vf",
            "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
        ],
    },
}


class Camera:
    def __init__(self, env: Any, path: Path) -> None:
        if (mode := getattr(env, "render_mode", None)) != "rgb_array":
            raise UserError(
                f"out={path.name} needs an env that renders as 'rgb_array', and this one's "
                f"render_mode is {mode!r}. Write an .npz file instead."
            )
        self._env, self._path = env, path
        self._ffmpeg: Generator[None, Any, None] | None = None
        self._shape: tuple[int, ...] = ()

    def after_each(self, steps: Iterable[Step]) -> Iterator[Step]:
        for step in steps:
            self.shoot()
            yield step

    def shoot(self) -> None:
        try:
            frame = np.asarray((self._env.render() or [None])[0])
        except gym.error.DependencyNotInstalled as error:
            raise UserError(f"The env cannot render: {error}") from error
        self._shape = self._shape or frame.shape
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or frame.shape != self._shape:
            raise RunError(
                f"The env rendered {frame.dtype} of shape {frame.shape}. A video needs uint8 "
                "frames of one shape, (height, width, 3)."
            )
        if self._ffmpeg is None:
            from imageio_ffmpeg import write_frames  # type: ignore[import-untyped]

            self._ffmpeg = write_frames(
                str(self._path),
                (frame.shape[1], frame.shape[0]),
                fps=self._env.metadata.get("render_fps") or 30,
                macro_block_size=1,
                ffmpeg_log_level="error",
                **_ENCODINGS[self._path.suffix.lower()],
            )
            next(self._ffmpeg)
        self._ffmpeg.send(np.ascontiguousarray(frame))

    def close(self) -> None:
        if self._ffmpeg is not None:
            self._ffmpeg.close()


def need_no_display() -> None:
    """Gymnasium's envs start pygame's display and sound even to draw into an array."""
    for variable in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(variable, "dummy")
