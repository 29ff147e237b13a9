"""Noise, step response and sweeps, from the small-signal matrices of solved designs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator_circuits.circuit.circuit import Floats
from orchestrator_circuits.circuit.measures import NOISE_POINTS_PER_DECADE, SETTLING_WINDOW
from orchestrator_circuits.circuit.simulator import Complexes
from orchestrator_circuits.circuit.stability import Loops
from orchestrator_circuits.table.elimination import eliminate
from orchestrator_circuits.table.equations import Equations
from orchestrator_circuits.table.jit import entry_point, source_checksum
from orchestrator_circuits.table.packing import Volumes
from orchestrator_circuits.table.solver import Linear
from orchestrator_circuits.table.volumes import place, read_noise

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


def gains_at(linear: Linear, output: int, hertz: Floats) -> Floats:
    """Each design's gain at a frequency of its own."""
    s = 2j * np.pi * hertz[:, None, None]
    drives = linear.drives[:, 0, :, None] + s * linear.drives[:, 1, :, None]
    matrices = linear.matrices[:, 0] + s * linear.matrices[:, 1]
    return np.asarray(np.abs(_solved(matrices, drives)[:, output, 0]))


def gain_from(linear: Linear, pinned: list[int], output: int, hertz: float) -> Floats:
    """Each design's gain to the output from these pinned nodes, driven together."""
    s = 2j * np.pi * hertz
    drives = linear.pinned[..., pinned].sum(axis=3, keepdims=True)
    matrices = linear.matrices[:, 0] + s * linear.matrices[:, 1]
    return np.asarray(np.abs(_solved(matrices, drives[:, 0] + s * drives[:, 1])[:, output, 0]))


def loops(linear: Linear, output: int, rates: Floats, signs: Floats) -> Loops:
    """Each is closed by feeding the output, times its factor in `signs`, back to the AC sources."""
    rate = rates[:, None, None]
    conductance, capacitance = linear.matrices.swapaxes(0, 1)
    resistive, reactive = (linear.drives.real * signs[:, None, None]).swapaxes(0, 1)[..., None]
    right = np.concatenate([capacitance, resistive + rate * reactive, reactive], axis=2)
    solved = _solved(conductance + rate * capacitance, right)
    opened, response = solved[:, :, :-2], solved[:, :, -2:-1]
    gains = response[:, output, 0]
    # Feedback adds one column to the matrices, whose inverse follows by Sherman and Morrison.
    closed = opened.copy()
    closed[:, :, output] += solved[:, :, -1]
    closed -= response * closed[:, [output]] / (1 + gains[:, None, None])
    modes = np.linalg.eigvals(np.nan_to_num(np.stack([opened, closed]))).astype(np.complex128)
    return Loops(modes[0], modes[1], gains, rates, np.concatenate(modes, axis=1))


def _solved(matrices: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """NaN for a design with no solution, where NumPy would give up on the whole batch."""
    with np.errstate(all="ignore"):
        is_regular = np.isfinite(np.linalg.slogdet(matrices)[1])[:, None, None]
    solved = np.linalg.solve(np.where(is_regular, matrices, np.eye(matrices.shape[1])), right)
    return np.where(is_regular, solved, np.nan)


def output_noise(
    equations: Equations,
    volumes: Volumes | None,
    linear: Linear,
    values: Floats,
    points: Floats,
    output: int,
) -> Floats:
    """In volts rms over the noise band: at the output, and referred to the input at each point."""
    circuit, transistors = equations.circuit, equations.transistors
    unknowns, (low, high) = equations.system.unknowns, circuit.description.noise_band
    # Simpson's rule over the logarithm of the frequency.
    count = 2 * math.ceil(math.log10(high / low) * NOISE_POINTS_PER_DECADE / 2) + 1
    hertz = np.geomspace(low, high, count)
    weights = np.where(np.arange(count) % 2, 4.0, 2.0)
    weights[[0, -1]] = 1
    weights *= hertz * math.log(high / low) / (count - 1) / 3

    pairs = [nodes for nodes, _ in transistors.noise]
    pairs += [tuple(nodes) for nodes, _ in equations.resistors]
    ends = np.array([[equations.rows[node] for node in pair] for pair in pairs], np.int64)
    densities = np.zeros((len(values), len(pairs), 2))
    thermal = 4 * _BOLTZMANN * (circuit.corners[0].temperature + _KELVIN)
    conductances = values[:, [column for _, column in equations.resistors]]
    densities[:, len(transistors.noise) :, 0] = thermal * np.abs(conductances)
    exponents = [exponent for _, exponent in transistors.noise] + [1.0] * len(equations.resistors)
    shapes = hertz[:, None] ** -np.array(exponents)
    sources = _Sources(ends.reshape(-1, 2).clip(max=unknowns), shapes, densities)
    powers = np.zeros((len(values), 2))
    scratch = np.zeros((unknowns, unknowns + 1), np.complex128)
    _integrate(volumes, values, points, linear, sources, hertz, weights, output, scratch, powers)
    return np.sqrt(powers.T)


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
        assert checksum >= 0  # Puts the checksum in the key of numba's cache.
        size = len(matrix)
        for design in range(len(values)):
            densities, matrices = sources.densities[design], linear.matrices[design]
            if math.isnan(points[design, 0]) or not place(volumes, values[design]):
                powers[design, 0] = powers[design, 1] = math.nan
                continue
            read_noise(volumes, points[design], densities)
            drives, at_output, at_input = linear.drives[design], 0.0, 0.0
            for point in range(len(hertz)):
                omega = 2 * math.pi * hertz[point]
                for row in range(size):
                    for column in range(size):
                        susceptance = omega * matrices[1, column, row]
                        matrix[row, column] = complex(matrices[0, column, row], susceptance)
                    matrix[row, size] = 1.0 if row == output else 0.0
                eliminate(matrix, 0, ())
                signal, total = 0j, 0.0
                for row in range(size):
                    drive = drives[0, row] + complex(0, omega) * drives[1, row]
                    signal += matrix[row, size] * drive
                for source in range(len(densities)):
                    one, other = sources.ends[source, 0], sources.ends[source, 1]
                    gain = matrix[one, size] if one < size else 0j
                    gain -= matrix[other, size] if other < size else 0j
                    flicker = densities[source, 1] * sources.shapes[point, source]
                    power = gain.real * gain.real + gain.imag * gain.imag
                    total += weights[point] * power * (densities[source, 0] + flicker)
                at_output += total
                at_input += total / (signal.real * signal.real + signal.imag * signal.imag)
            powers[design, 0], powers[design, 1] = at_output, at_input

    return integrate


_integrate = _integrator(source_checksum())
