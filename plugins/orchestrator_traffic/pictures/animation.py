"""Episodes side by side, from above, as a GIF."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from orchestrator import UserError
from orchestrator.toolkit.support import write_atomically
from orchestrator_traffic.pictures.palette import SPEEDS, top_speed
from orchestrator_traffic.simulation.recording import Recording

FRAMES, MOST_FRAMES = 150, 1000
_WIDTH, _MARGIN, _CAPTION, _LEGEND, _SHADES = 960, 16, 24, 28, 24
_WHITE, _BLACK, _ROAD, _RED, _YELLOW, _GREEN, _SLOWEST = range(7)
_FIXED = [(255, 255, 255), (0, 0, 0), (215, 215, 215), (230, 0, 0), (240, 190, 0), (0, 165, 60)]
_LIGHTS = {"r": _RED, "u": _RED, "y": _YELLOW, "Y": _YELLOW}


class _Map:
    """Fits the roads into one panel for each episode: in a row, or stacked if they are long."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        points = np.concatenate([lane for recording in recordings for lane in recording.lanes])
        self._low, self._high = points.min(axis=0), points.max(axis=0)
        width, height = np.maximum(self._high - self._low, 1.0)
        is_long, count = width > 2 * height, len(recordings)
        room = _WIDTH // (1 if is_long else count)
        self.scale = min((room - 2 * _MARGIN) / width, 480 / height)
        tall = int(height * self.scale) + 2 * _MARGIN + _CAPTION
        self.corners = [(0, k * tall) if is_long else (k * room, 0) for k in range(count)]
        self.size = _WIDTH, tall * (count if is_long else 1) + _LEGEND

    def pixels(self, panel: int, x: NDArray[Any], y: NDArray[Any]) -> list[tuple[float, float]]:
        left, top = self.corners[panel]
        across = left + _MARGIN + (x - self._low[0]) * self.scale
        down = top + _MARGIN + _CAPTION + (self._high[1] - y) * self.scale
        return list(zip(across.tolist(), down.tolist(), strict=True))


def draw_animation(
    recordings: Sequence[Recording],
    path: Path,
    start: float | None = None,
    seconds: float | None = None,
) -> None:
    """An episode that ends before the others stays at its last frame."""
    frames, view, top = _window(recordings, start, seconds), _Map(recordings), top_speed(recordings)
    font = ImageFont.load_default(14)
    ground, radius = _ground(recordings, view, top, font), min(max(1.8 * view.scale, 2), 8)
    pictures = []
    for frame in frames:
        pen = ImageDraw.Draw(picture := ground.copy())
        for panel, recording in enumerate(recordings):
            shown = min(frame, len(recording.frames) - 1)
            seen, signals = recording.frames[shown], recording.signals
            lights = view.pixels(panel, signals[:, 0], signals[:, 1])
            for (x, y), state in zip(lights, recording.lights[shown], strict=False):
                pen.rectangle((x - 2, y - 2, x + 2, y + 2), _LIGHTS.get(state, _GREEN))
            shades = _SLOWEST + np.clip(seen["speed"] / top * _SHADES, 0, _SHADES - 1).astype(int)
            places = view.pixels(panel, seen["x"], seen["y"])
            for place, shade, is_automated in zip(places, shades, seen["automated"], strict=True):
                if is_automated:
                    pen.circle(place, radius * 1.25 + 0.5, _BLACK)
                pen.circle(place, radius, int(shade))
            speed = f"{seen['speed'].mean():.1f} m/s" if len(seen) else "empty"
            left, upper = view.corners[panel]
            caption = f"{shown * recording.frame_seconds:.0f} s    {speed}"
            pen.text((left + 300, upper + 8), caption, _BLACK, font)
        pictures.append(picture)
    film = io.BytesIO()
    pictures[0].save(
        film, "GIF", save_all=True, append_images=pictures[1:], duration=70, loop=0, optimize=False
    )
    write_atomically(path, film.getvalue())


def _window(recordings: Sequence[Recording], start: float | None, seconds: float | None) -> range:
    longest = max(recordings, key=lambda recording: len(recording.frames))
    count, step = len(longest.frames), longest.frame_seconds
    wanted = min(count, FRAMES if seconds is None else max(1, round(seconds / step)))
    if start is None:
        loads = np.convolve([len(frame) for frame in longest.frames], np.ones(wanted), "valid")
        first = int(np.flatnonzero(loads >= 0.95 * loads.max())[-1])
    elif (first := round(start / step)) >= count:
        raise UserError(f"start={start:g}: the episode ends at {(count - 1) * step:g} s.")
    return range(first, min(count, first + wanted), -(-wanted // MOST_FRAMES))


def _ground(recordings: Sequence[Recording], view: _Map, top: int, font: Any) -> Image.Image:
    """What does not move: roads, titles and the legend."""
    ground = Image.new("P", view.size, _WHITE)
    shades = SPEEDS(np.linspace(0, 1, _SHADES), bytes=True)[:, :3]
    ground.putpalette(np.vstack([_FIXED, shades]).astype(np.uint8).tobytes())
    pen = ImageDraw.Draw(ground)
    for panel, recording in enumerate(recordings):
        for lane in recording.lanes:
            course = view.pixels(panel, lane[:, 0], lane[:, 1])
            pen.line(course, _ROAD, max(3, round(3.2 * view.scale)), "curve")
        left, upper = view.corners[panel]
        pen.text((left + _MARGIN, upper + 8), recording.title, _BLACK, font)
    line = view.size[1] - _LEGEND + 4
    pen.text((_MARGIN, line), "0", _BLACK, font)
    for shade in range(_SHADES):
        pen.rectangle((30 + 5 * shade, line + 3, 35 + 5 * shade, line + 14), _SLOWEST + shade)
    note = "      a black rim marks an automated vehicle" * bool(
        recordings[-1].samples["automated"].any()
    )
    pen.text((38 + 5 * _SHADES, line), f"{top} m/s{note}", _BLACK, font)
    return ground
