"""Families of good designs: what a survey hands on, and the run's `families.json`."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orchestrator import UserError
from orchestrator.toolkit.support import read_json, write_json
from orchestrator_circuits.circuit.circuit import Circuit, Designs, Floats

FORMAT = 2
_FILE = "families.json"
_LEAST_SPREAD = 0.015
"""A family's deviation in any direction, as a share of the parameters' ranges in logarithms."""
_LEAST_TARGET_SPREAD = 0.03
"""The same for its targets."""
_FEWEST_BY_TARGET, _HARDEST = 4, 256
"""With under `_FEWEST_BY_TARGET` families, easy targets would take them all. They then ignore the
target, and are fitted to the designs of the `_HARDEST` targets alone."""


@dataclass(frozen=True)
class Families:
    """A mixture of Gaussians over logarithms: of the targets of `specs`, then of the parameters.

    For a target, it says how likely each family is and where that family's good designs lie.
    With no `specs`, as in format 1, the families are the same for every target.
    """

    specs: tuple[str, ...]
    weights: Floats
    centres: Floats
    covariances: Floats
    surveyed: str = ""
    """The fingerprint of the circuit that they were found on. Format 1 has none."""

    @classmethod
    def fit(cls, circuit: Circuit, targets: Floats, designs: Designs, count: int) -> "Families":
        """From a design for each target, the hardest first."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        grid, logs = circuit.grid, np.log(np.abs(targets))
        varying = np.ptp(logs, axis=0) > 0
        if count < _FEWEST_BY_TARGET:
            logs, designs, varying[:] = logs[:_HARDEST], designs[:_HARDEST], False
        ranges = np.ptp(logs[:, varying], axis=0) * _LEAST_TARGET_SPREAD / _LEAST_SPREAD
        scales = np.concatenate([ranges, grid.log_high - grid.log_low])
        points = np.column_stack([logs[:, varying], grid.logs(designs)]) / scales
        distinct = min(count, len(np.unique(points, axis=0)))
        mixture = GaussianMixture(distinct, reg_covar=_LEAST_SPREAD**2, n_init=3, random_state=0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a rough fit will do
            mixture.fit(points)
        order = np.resize(np.argsort(-mixture.weights_), count)
        return cls(
            tuple(np.array(circuit.specs)[varying].tolist()),
            mixture.weights_[order],
            mixture.means_[order] * scales,
            mixture.covariances_[order] * np.outer(scales, scales),
        )

    def suit(self, circuit: Circuit) -> bool:
        """Families that follow the target are narrow, so they miss a changed circuit's designs."""
        return not self.specs or self.surveyed in ("", circuit.fingerprint)

    def write(self, folder: Path, circuit: Circuit) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        arrays = {key: np.array(values).tolist() for key, values in vars(self).items()}
        write_json(folder / _FILE, {"parameters": circuit.grid.names, **arrays}, FORMAT)
        return folder / _FILE

    @classmethod
    def read(cls, path: Path, circuit: Circuit) -> "Families":
        """`path` is the file, or the folder of a run that holds it."""
        if path.is_dir():
            path = next(path.glob(f"*/*/{_FILE}"), path / _FILE)
        content = read_json(path, FORMAT)
        try:
            centres, covariances = (np.array(content[x], float) for x in ("centres", "covariances"))
            specs, count = tuple(content.get("specs", ())), len(centres)
            weights = np.array(content.get("weights", [1] * count), float)
            width = len(specs) + len(circuit.grid.names)
            shapes = weights.shape, centres.shape, covariances.shape
            if content["parameters"] != list(circuit.grid.names):
                raise ValueError("its parameters are others")
            if not set(specs) <= set(circuit.specs):
                raise ValueError(f"its specs are {', '.join(specs)}")
            if shapes != ((count,), (count, width), (count, width, width)):
                raise ValueError("its arrays have other sizes")
            if not np.isfinite(np.linalg.cholesky(covariances) + centres[:, None]).all():
                raise ValueError("a number is not finite")
            if not (np.isfinite(weights) & (weights > 0)).all():
                raise ValueError("a weight is not a positive number")
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"env.families={path} does not hold families of this circuit ({error}). "
                "Name the folder of one of its runs."
            ) from None
        return cls(specs, weights, centres, covariances, str(content.get("surveyed", "")))
