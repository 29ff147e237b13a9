"""Measures designs with ngspice."""

from collections.abc import Sequence

import numpy as np

from orchestrator_circuits.circuit import amplifier
from orchestrator_circuits.circuit.circuit import Circuit, Floats
from orchestrator_circuits.circuit.measures import (
    CROSSING,
    NOISES,
    REJECTIONS,
    SMALL_SIGNAL,
    STEPPED,
    sweep_hertz,
)
from orchestrator_circuits.circuit.mosfets import mosfets
from orchestrator_circuits.circuit.simulator import Complexes, Measured, Results
from orchestrator_circuits.ngspice import scripts
from orchestrator_circuits.ngspice.loaded import LoadedDeck, alterations, numbers_of
from orchestrator_circuits.ngspice.poles import read_poles
from orchestrator_circuits.ngspice.session import OPTIONS, Step
from orchestrator_circuits.ngspice.sweeps import crossing, passband_sign

POINTS_PER_DECADE = 10
_CLEAR: Step = ("run", "destroy all")


class NgspiceBench(LoadedDeck):
    """The analyses that the built-in measures need, at one corner."""

    def __init__(self, circuit: Circuit, timeout_seconds: float | None, recycle_after: int) -> None:
        super().__init__(circuit, circuit.corners[0], timeout_seconds, recycle_after)
        description = circuit.description
        # They come first, so that the netlist's own override them.
        self._extra_lines = [OPTIONS] if description.specs else []
        self._alterations = alterations(circuit)
        self._nodes = [s.of for s in description.specs.values() if s.measure == "voltage" and s.of]
        self._nodes += [amplifier.OUTPUT, "plus"] if circuit.is_amplifier else []
        # Each of these is one number, in this order.
        reads = [f"v({node})" for node in (*description.watch, *self._nodes)]
        self._mosfets = mosfets(circuit) if "saturation" in description.measures else ()
        reads += [f"@{each.flat}[{key}]" for each in self._mosfets for key in ("vds", "vdsat")]
        if description.supply:
            reads += [f"{description.supply}#branch", f"@{description.supply}[dc]"]
        self._operating: list[Step] = [("run", "op"), *(("read", name) for name in reads), _CLEAR]
        self._hertz = sweep_hertz(description.gain_at, POINTS_PER_DECADE)
        if description.measures & SMALL_SIGNAL:
            self._operating += self._sweep(self._hertz)
        self._below = scripts.below_gain_at(circuit, POINTS_PER_DECADE)
        self._settling = (
            scripts.settling(circuit) if "settling_time" in description.measures else []
        )
        self._start()

    def simulate(self, values: Floats) -> Results:
        description, wanted = self.circuit.description, self.circuit.description.measures
        watched, nodes = len(description.watch), len(self._nodes)
        operating = np.full((len(values), watched + nodes + 2 * len(self._mosfets) + 2), np.nan)
        responses = np.full((len(values), len(self._hertz)), np.nan, dtype=np.complex128)
        noise, input_noise, settling = np.full((3, len(values)), np.nan)
        signs = np.ones(len(values))
        leaks = {measure: np.full(len(values), np.nan) for measure in wanted & REJECTIONS}
        for row, design in enumerate(values):
            if not (reply := self._begin(design, self._operating)).complete:
                continue
            numbers = list(reply.vectors)
            if wanted & SMALL_SIGNAL and (sweep := numbers.pop()).size == len(self._hertz):
                responses[row] = sweep
            operating[row, : len(numbers)] = [each[0] for each in numbers]
            signs[row] = self._sign(responses[row, :1])
            if wanted & NOISES:
                results = scripts.NOISE, scripts.INPUT_NOISE
                noise[row], input_noise[row] = self._run(scripts.noise(self.circuit), results)
            for measure, gains in leaks.items():
                (gains[row],) = self._run(scripts.leak(self.circuit, measure), [scripts.LEAK])
            if self._settling:
                settling[row] = self._settle(responses[row : row + 1])

        current, volts = np.abs(operating[:, -2:].T)
        measured: Measured = {"supply_current": current, "power": current * volts}
        measured |= {"gain": np.abs(responses[:, 0]), "output_noise": noise}
        measured["settling_time"] = settling
        biases = np.abs(operating[:, watched + nodes : -2])
        measured["saturation"] = biases[:, ::2] - biases[:, 1::2]
        for column, node in enumerate(self._nodes):
            measured["voltage", node] = operating[:, watched + column]
        if self.circuit.needs_poles:
            read_poles(self.circuit, self._hertz, responses, signs, measured)
        else:
            if wanted & CROSSING:
                found = crossing(responses * signs[:, None], self._hertz)
                measured["unity_gain_frequency"], measured["phase_margin"] = found
            if wanted & STEPPED:
                measured["bandwidth"] = self._bandwidth(responses)
        if self.circuit.reports_stability and self.circuit.steps_follower:
            self._step_followers(values, measured)
        if self.circuit.is_amplifier:
            error = measured["voltage", amplifier.OUTPUT] - measured["voltage", "plus"]
            measured |= {"offset": np.abs(error), "input_noise": input_noise}
            with np.errstate(all="ignore"):
                measured |= {measure: measured["gain"] / leak for measure, leak in leaks.items()}
        return Results.of(self.circuit, values, measured, operating[:, :watched])

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        hertz = sweep_hertz(self.circuit.description.gain_at)
        (output,) = self._begin(values, self._sweep(hertz)).vectors
        output = output if output.size == len(hertz) else np.full(len(hertz), np.nan)
        return hertz, output.astype(np.complex128)[None]

    def _step_followers(self, values: Floats, measured: Measured) -> None:
        """Step each design as a follower. One that does not settle has no margins."""
        for row in np.flatnonzero(measured["phase_margin"] > 0):
            self._begin(values[row], [])
            known = f"let {scripts.CROSSING} = {measured['unity_gain_frequency'][row]:.15g}"
            (ringing,) = self._run([known, *scripts.ringing(self.circuit)], [scripts.RINGING])
            if not ringing <= scripts.SETTLED:
                measured["phase_margin"][row] = measured["gain_margin"][row] = np.nan
                measured["damping"][row] = 0

    def _trial(self) -> list[Step]:
        return self._operating

    def _sweep(self, hertz: Floats) -> list[Step]:
        output = self.circuit.description.output
        return [("run", scripts.sweep(hertz)), ("read", f"v({output})"), _CLEAR]

    def _sign(self, at_gain: Complexes) -> float:
        if len(self._below):
            (sweep,) = self._request(self._sweep(self._below)).vectors
            at_gain = sweep[::POINTS_PER_DECADE] if sweep.size == len(self._below) else at_gain
        return passband_sign(at_gain)

    def _bandwidth(self, responses: Complexes) -> Floats:
        with np.errstate(all="ignore"):
            return crossing(responses * np.sqrt(2) / np.abs(responses[:, :1]), self._hertz)[0]

    def _settle(self, response: Complexes) -> float:
        if not np.isfinite(bandwidth := self._bandwidth(response)[0]):
            return np.nan
        known = {scripts.GAIN: abs(response[0, 0]), scripts.BANDWIDTH: bandwidth}
        commands = [f"let {name} = {value:.15g}" for name, value in known.items()]
        return self._run(commands + self._settling, [scripts.SETTLING])[0]

    def _run(self, commands: Sequence[str], results: Sequence[str]) -> list[float]:
        steps: list[Step] = [("run", command) for command in commands]
        return numbers_of(self._request(steps + [("read", name) for name in results]))
