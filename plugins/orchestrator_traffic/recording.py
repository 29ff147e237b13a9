"""One episode of any traffic scene, as much as is needed to draw it."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

FORMAT = 1
MAX_BYTES = 2**30
SAMPLE = np.dtype(
    [
        ("frame", "<i4"),
        ("vehicle", "<i4"),
        ("automated", "?"),
        *((name, "<f4") for name in ("x", "y", "speed", "along")),
    ]
)
"""One vehicle in one frame. `along` is metres along the road that the space-time diagram follows,
and NaN off it."""


@dataclass
class Recording:
    """Add frames as the episode goes. SI units."""

    frame_seconds: float
    lanes: Sequence[NDArray[Any]]
    """Centre lines, each of shape `[points, 2]`."""
    signals: NDArray[Any] = field(default_factory=lambda: np.empty((0, 3)))
    """The x, y and `along` of each stop line that has a light."""
    warm_up_seconds: float = 0.0
    """When control began."""
    frames: list[NDArray[Any]] = field(default_factory=list)
    lights: list[str] = field(default_factory=list)
    """For each frame a letter per signal, as SUMO has them: r, y, g or G."""
    title: str = ""
    scenario: dict[str, bytes] = field(default_factory=dict)
    """From SUMO alone, and not saved: the files that play the episode again, by suffix."""

    def add(
        self,
        vehicle: ArrayLike,
        automated: ArrayLike,
        x: ArrayLike,
        y: ArrayLike,
        speed: ArrayLike,
        along: ArrayLike,
        lights: str = "",
    ) -> None:
        """The next frame. `vehicle` holds a number for each, which no other vehicle ever has."""
        frame = np.empty(np.size(vehicle), SAMPLE)
        columns = (len(self.frames), vehicle, automated, x, y, speed, along)
        for name, values in zip(SAMPLE.names or (), columns, strict=True):
            frame[name] = values
        self.frames.append(frame)
        self.lights.append(lights)

    @property
    def samples(self) -> NDArray[Any]:
        return np.concatenate([np.empty(0, SAMPLE), *self.frames])

    def save(self, path: Path) -> None:
        from orchestrator.toolkit.support import write_atomically

        content = io.BytesIO()
        np.savez_compressed(
            content,
            format=FORMAT,
            title=self.title,
            frame_seconds=self.frame_seconds,
            warm_up_seconds=self.warm_up_seconds,
            lane_points=np.concatenate(self.lanes).astype(np.float32),
            lane_sizes=[len(lane) for lane in self.lanes],
            signals=self.signals,
            samples=self.samples,
            lights=np.array(self.lights, np.bytes_),
        )
        write_atomically(path, content.getvalue())

    @classmethod
    def read(cls, path: Path) -> "Recording":
        from orchestrator import UserError
        from orchestrator.toolkit.support import check_format

        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise ValueError("it unpacks to more than 1 GiB")
            with np.load(path, allow_pickle=False) as stored:
                version = int(stored["format"]) if "format" in stored else None
                check_format({"format": version}, FORMAT, path)
                samples, lights = stored["samples"], stored["lights"]
                is_sound = samples.dtype == SAMPLE and lights.dtype.kind == "S" and len(lights)
                if not (is_sound and stored["frame_seconds"] > 0):
                    raise ValueError("its frames are damaged")
                starts = np.searchsorted(samples["frame"], np.arange(1, len(lights)))
                return cls(
                    float(stored["frame_seconds"]),
                    np.split(stored["lane_points"], np.cumsum(stored["lane_sizes"])[:-1]),
                    stored["signals"],
                    float(stored["warm_up_seconds"]),
                    np.split(samples, starts),
                    [state.decode() for state in lights],
                    str(stored["title"]),
                )
        except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise UserError(f"Cannot read the recording {path}: {error}") from error
