"""A recording as a `.npz` file, which is versioned and holds no pickle."""

import io
import zipfile
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import check_format, write_atomically
from orchestrator_traffic.simulation.recording import SAMPLE, Recording

FORMAT = 1
MAX_BYTES = 2**30


def save_recording(recording: Recording, path: Path) -> None:
    content = io.BytesIO()
    np.savez_compressed(
        content,
        format=FORMAT,
        title=recording.title,
        frame_seconds=recording.frame_seconds,
        warm_up_seconds=recording.warm_up_seconds,
        lane_points=np.concatenate(recording.lanes).astype(np.float32),
        lane_sizes=[len(lane) for lane in recording.lanes],
        signals=recording.signals,
        samples=recording.samples,
        lights=np.array(recording.lights, np.bytes_),
    )
    write_atomically(path, content.getvalue())


def read_recording(path: Path) -> Recording:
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
            return Recording(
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
