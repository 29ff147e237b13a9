"""Noise, step response and sweeps, from the small-signal matrices of solved designs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit import Floats
from orchestrator_circuits.measures import NOISE_POINTS_PER_DECADE, SETTLING_WINDOW
from orchestrator_circuits.simulator import Complexes
from orchestrator_circuits.table.elimination import eliminate
from orchestrator_circuits.table.equations import Equations
from orchestrator_circuits.table.jit import entry_point, source_checksum
from orchestrator_circuits.table.solver import Linear
from orchestrator_circuits.table.volumes import Volumes, read_noise

_BOLTZMANN, _KELVIN = 1.380649e-23, 273.15
_STEPS = 1000
_HALVINGS = 12


class _Sources(NamedTuple):
    """The noise currents: each transistor's, then each resistor's."""

    ends: NDArray[np.int64]
    """Their rows. Every pinned node has the row after the last unknown."""
    shapes: Floats
    """`[frequency, source]`: how the flicker noise falls."""
    densities: Floats
    """`[design, source, white or flicker]`."""


def sweep(linear: Linear, output: int, hertz: Floats) -> Complexes:
    """The first design's response."""
    (conductance, capacitance), (resistive, reactive) = linear.matrices[0], linear.drives[0]
    s = 2j * np.pi * hertz[:, None, None]
    drives = resistive[:, None] + s * reactive[:, None]
    return np.asarray(np.linalg.solve(conductance + s * capacitance, drives)[:, output, 0])


def output_noise(
    equations: Equations, linear: Linear, values: Floats, points: Floats, output: int
) -> Floats:
    """In volts rms over the noise band."""
    circuit, transistors = equations.circuit, equations.transistors
    unknowns, (low, high) = equations.system.unknowns, circuit.description.noise_band
    # Simpson's rule over the logarithm of the frequency.
    count = 2 * math.ceil(math.log10(high / low) * NOISE_POINTS_PER_DECADE / 2) + 1
    hertz = np.geomspace(low, high, count)
    weights = np.where(np.arange(count) % 2, 4.0, 2.0)
    weights[[0, -1]] = 1
    weights *= hertz * math.log(high / low) / (count - 1) / 3

    pairs = [each.nodes[::2] for each in transistors.elements]
    pairs += [tuple(nodes) for nodes, _ in equations.resistors]
    ends = np.array([[equations.rows[node] for node in pair] for pair in pairs], np.int64)
    densities = np.zeros((len(values), len(pairs), 2))
    thermal = 4 * _BOLTZMANN * (circuit.corners[0].temperature + _KELVIN)
    conductances = values[:, [column for _, column in equations.resistors]]
    densities[:, len(transistors.elements) :, 0] = thermal * np.abs(conductances)
    shapes = hertz[:, None] ** -np.array(transistors.exponents + [1.0] * len(equations.resistors))
    sources = _Sources(ends.reshape(-1, 2).clip(max=unknowns), shapes, densities)
    powers = np.zeros(len(values))
    scratch = np.zeros((unknowns, unknowns + 1), np.complex128)
    tables = transistors.volumes
    _integrate(tables, values, points, linear, sources, hertz, weights, output, scratch, powers)
    return np.sqrt(powers)


def settling_time(linear: Linear, output: int, bandwidth: Floats, within: float) -> Floats:
    """When a small step's response last enters the band around its value at the window's end."""
    times = np.full(len(bandwidth), np.nan)
    known = np.isfinite(bandwidth)
    step = SETTLING_WINDOW / bandwidth[known] / _STEPS
    # Backward Euler is safe on any equations, and exact enough over a tiny step. Squaring its
    # matrix then gives that of a whole step. The last row and column carry the input.
    tiny = step[:, None, None] / 2**_HALVINGS
    conductance, capacitance = linear.matrices[known].swapaxes(0, 1)
    resistive, reactive = linear.drives[known].real.swapaxes(0, 1)[..., None]
    right = np.concatenate([capacitance, tiny * resistive, reactive], axis=2)
    solved = np.linalg.solve(capacitance + tiny * conductance, right)
    size = conductance.shape[1]
    advance = np.zeros((len(step), size + 1, size + 1))
    advance[:, :size], advance[:, size, size] = solved[:, :, :-1], 1
    states = np.ones((len(step), 2, size + 1))
    states[:, 0, :size] = solved[:, :, -1] + solved[:, :, -2]
    with np.errstate(all="ignore"):
        for _ in range(_HALVINGS):
            advance = advance @ advance
    steps = np.full(len(step), np.nan)
    _settle(advance, states, output, within, np.empty(_STEPS + 1), steps)
    times[known] = np.where(steps < _STEPS / 2, steps * step, np.nan)
    return times


@entry_point
def _settle(
    advance: Floats, states: Floats, output: int, within: float, trace: Floats, steps: Floats
) -> None:
    size = advance.shape[1] - 1
    for design in range(len(advance)):
        for step in range(len(trace)):
            now = step & 1
            trace[step] = states[design, now, output]
            for row in range(size):
                total = advance[design, row, size]
                for column in range(size):
                    total += advance[design, row, column] * states[design, now, column]
                states[design, 1 - now, row] = total
        final, after = trace[-1], 0.0
        for step in range(len(trace) - 1, -1, -1):
            miss = abs(trace[step] / final - 1)
            if not miss <= within:
                steps[design] = step + (miss - within) / (miss - after)
                break
            after = miss


def _integrator(checksum: int) -> Callable[..., None]:
    @entry_point
    def integrate(
        volumes: Volumes,
        values: Floats,
        points: Floats,
        linear: Linear,
        sources: _Sources,
        hertz: Floats,
        weights: Floats,
        output: int,
        matrix: Complexes,
        powers: Floats,
    ) -> None:
        """One solve of the transposed system gives the gain from every node to the output."""
        assert checksum >= 0  # puts it in the closure, as in the solver
        size = len(matrix)
        for design in range(len(values)):
            densities, matrices = sources.densities[design], linear.matrices[design]
            read_noise(volumes, values[design], points[design], densities)
            for point in range(len(hertz)):
                omega = 2 * math.pi * hertz[point]
                for row in range(size):
                    for column in range(size):
                        susceptance = omega * matrices[1, column, row]
                        matrix[row, column] = complex(matrices[0, column, row], susceptance)
                    matrix[row, size] = 1.0 if row == output else 0.0
                eliminate(matrix, 0, ())
                for source in range(len(densities)):
                    one, other = sources.ends[source, 0], sources.ends[source, 1]
                    gain = matrix[one, size] if one < size else 0j
                    gain -= matrix[other, size] if other < size else 0j
                    flicker = densities[source, 1] * sources.shapes[point, source]
                    power = gain.real * gain.real + gain.imag * gain.imag
                    powers[design] += weights[point] * power * (densities[source, 0] + flicker)

    return integrate


_integrate = _integrator(source_checksum())
