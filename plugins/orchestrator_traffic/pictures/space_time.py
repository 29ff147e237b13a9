"""Space-time diagrams: each vehicle's place along one road over time, coloured by its speed."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from orchestrator.toolkit.support import write_atomically
from orchestrator_traffic.pictures.palette import SPEEDS, top_speed
from orchestrator_traffic.simulation.recording import Recording

_MOST_SEGMENTS = 30_000


def draw_space_time(recordings: Sequence[Recording], path: Path) -> None:
    figure = Figure(figsize=(10, 0.6 + 2.7 * len(recordings)), layout="constrained")
    panels = figure.subplots(len(recordings), sharex=True, sharey=True, squeeze=False)[:, 0]
    scale = Normalize(0, top_speed(recordings))
    for axes, recording in zip(panels, recordings, strict=True):
        _draw_vehicles(axes, recording, scale)
        _draw_lights(axes, recording)
        if recording.warm_up_seconds:
            axes.axvline(recording.warm_up_seconds, color="black", linestyle=":", linewidth=1)
        axes.set_title(recording.title, loc="left", fontsize=11, parse_math=False)
        axes.set_ylabel("distance (m)")
        axes.margins(0, 0.01)
        axes.autoscale_view()
    notes = ["time (s)"]
    notes += ["the warm-up ends at the dotted line"] * bool(recordings[0].warm_up_seconds)
    notes += ["black marks automated vehicles"] * bool(recordings[-1].samples["automated"].any())
    panels[-1].set_xlabel("; ".join(notes))
    figure.colorbar(ScalarMappable(scale, SPEEDS), ax=panels, label="speed (m/s)", pad=0.01)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    write_atomically(path, picture.getvalue())


def _draw_vehicles(axes: Axes, recording: Recording, scale: Normalize) -> None:
    samples = recording.samples
    samples = samples[~np.isnan(samples["along"])]
    stride = len(samples) // _MOST_SEGMENTS + 1
    samples = samples[samples["frame"] % stride == 0]
    samples = samples[np.lexsort((samples["frame"], samples["vehicle"]))]
    points = np.column_stack([samples["frame"] * recording.frame_seconds, samples["along"]])
    first, second = samples[:-1], samples[1:]
    is_joined = (first["vehicle"] == second["vehicle"]) & (np.diff(samples["frame"]) == stride)
    is_joined &= np.diff(samples["along"]) > -5  # not from a lap's end to its start
    segments, ends = np.stack([points[:-1], points[1:]], axis=1)[is_joined], second[is_joined]
    colours = SPEEDS(scale(ends["speed"]))
    axes.add_collection(LineCollection(list(segments), colors=colours, linewidths=0.9))
    # Where most are automated, a full line would hide their speeds.
    marked = segments[ends["automated"]]
    width = 1.2 if len(marked) < 0.2 * len(segments) else 0.25
    axes.add_collection(LineCollection(list(marked), colors="black", linewidths=width))


def _draw_lights(axes: Axes, recording: Recording) -> None:
    for index in np.flatnonzero(~np.isnan(recording.signals[:, 2])):
        is_red = [False, *(state[index] in "ru" for state in recording.lights), False]
        starts, ends = np.flatnonzero(np.diff(is_red)).reshape(-1, 2).T * recording.frame_seconds
        axes.hlines([recording.signals[index, 2]] * len(starts), starts, ends, "red", linewidth=2)
