"""Measures designs with ngspice."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from orchestrator import UserError
from orchestrator_circuits.circuit import Circuit, Floats
from orchestrator_circuits.measures import CROSSING, NOISES, SMALL_SIGNAL, STEPPED, sweep_hertz
from orchestrator_circuits.ngspice import scripts
from orchestrator_circuits.ngspice.own_measures import OwnMeasures
from orchestrator_circuits.ngspice.session import Reply, Session, Step, refusal
from orchestrator_circuits.simulator import Complexes, Measured, Results
from orchestrator_circuits.spice.expressions import Expression
from orchestrator_circuits.spice.netlist import Netlist, parse_netlist

POINTS_PER_DECADE = 10
_LOAD_SECONDS = 120.0
_CLEAR: Step = ("run", "destroy all")
# What `alter` calls the values that it can change in a loaded circuit.
_ALTERABLE = {
    ("m", "m"): "m", ("r", "value"): "resistance", ("c", "value"): "capacitance",
    ("l", "value"): "inductance", ("v", "dc"): "dc", ("i", "dc"): "dc",
}  # fmt: skip
_log = logging.getLogger(__name__)


class NgspiceBench:
    """The analyses that the specs need, at one corner, in a worker that is replaced at need."""

    def __init__(self, circuit: Circuit, timeout_seconds: float, recycle_after: int) -> None:
        self.circuit = circuit
        self.timeout_seconds = timeout_seconds
        self.recycle_after = recycle_after
        self.session: Session | None = None
        self._served = 0
        description = circuit.description
        self._own = OwnMeasures(circuit)
        self._alterations = None if self._own.vectors else _alterations(circuit)
        self._nodes = [s.of for s in description.specs.values() if s.measure == "voltage" and s.of]
        # Each of these is one number, in this order.
        reads = [f"v({node})" for node in (*description.watch, *self._nodes)]
        if description.supply:
            reads += [f"{description.supply}#branch", f"@{description.supply}[dc]"]
        self._operating: list[Step] = [("run", "op"), *(("read", name) for name in reads), _CLEAR]
        self._hertz = sweep_hertz(description.gain_at, POINTS_PER_DECADE)
        if description.measures & SMALL_SIGNAL:
            self._operating += self._sweep(self._hertz)
        self._settling = (
            scripts.settling(circuit) if "settling_time" in description.measures else []
        )
        self._start()
        if self._own.vectors:
            self._warn_of_failures()

    def simulate(self, values: Floats) -> Results:
        description, wanted = self.circuit.description, self.circuit.description.measures
        watched, nodes = len(description.watch), len(self._nodes)
        operating = np.full((len(values), watched + nodes + 2), np.nan)
        responses = np.full((len(values), len(self._hertz)), np.nan, dtype=np.complex128)
        own = np.full((len(values), len(self._own.vectors)), np.nan)
        noise, settling = np.full((2, len(values)), np.nan)
        for row, design in enumerate(values):
            if not (reply := self._begin(design, self._operating)).complete:
                continue
            numbers = list(reply.vectors)
            if wanted & SMALL_SIGNAL and (sweep := numbers.pop()).size == len(self._hertz):
                responses[row] = sweep
            operating[row, : len(numbers)] = [each[0] for each in numbers]
            if self._own.vectors:
                own[row] = self._run(self._own.commands(design), list(self._own.vectors.values()))
            if wanted & NOISES:
                (noise[row],) = self._run(scripts.noise(self.circuit), [scripts.NOISE])
            if self._settling:
                settling[row] = self._settle(responses[row : row + 1])

        current, volts = np.abs(operating[:, -2:].T)
        measured: Measured = {"supply_current": current, "power": current * volts}
        measured |= {"gain": np.abs(responses[:, 0]), "output_noise": noise}
        measured["settling_time"] = settling
        if wanted & CROSSING:
            crossing = _crossing(responses, self._hertz[0])
            measured["unity_gain_frequency"], measured["phase_margin"] = crossing
        if wanted & STEPPED:
            measured["bandwidth"] = self._bandwidth(responses)
        for column, node in enumerate(self._nodes):
            measured["voltage", node] = operating[:, watched + column]
        for column, name in enumerate(self._own.vectors):
            measured["meas", name] = own[:, column]
        return Results.of(self.circuit, values, measured, operating[:, :watched])

    def response(self, values: Floats) -> tuple[Floats, Complexes]:
        hertz = sweep_hertz(self.circuit.description.gain_at)
        (output,) = self._begin(values, self._sweep(hertz)).vectors
        output = output if output.size == len(hertz) else np.full(len(hertz), np.nan)
        return hertz, output.astype(np.complex128)[None]

    def close(self) -> None:
        if self.session is not None:
            self.session.close()

    def _sweep(self, hertz: Floats) -> list[Step]:
        output = self.circuit.description.output
        return [("run", scripts.sweep(hertz)), ("read", f"v({output})"), _CLEAR]

    def _bandwidth(self, responses: Complexes) -> Floats:
        with np.errstate(all="ignore"):
            return _crossing(responses * np.sqrt(2) / np.abs(responses[:, :1]), self._hertz[0])[0]

    def _settle(self, response: Complexes) -> float:
        if not np.isfinite(bandwidth := self._bandwidth(response)[0]):
            return np.nan
        known = {scripts.GAIN: abs(response[0, 0]), scripts.BANDWIDTH: bandwidth}
        commands = [f"let {name} = {value:.15g}" for name, value in known.items()]
        return self._run(commands + self._settling, [scripts.SETTLING])[0]

    def _warn_of_failures(self) -> None:
        """A mistake in a `.meas` would otherwise show only as a run that never succeeds."""
        grid, names = self.circuit.grid, self._own.vectors
        start = grid.values(grid.start)
        self._begin(start, [])
        results = self._run(self._own.commands(start), list(names.values()))
        if failed := [name for name, x in zip(names, results, strict=True) if np.isnan(x)]:
            said = " ".join(" ".join(self._last.messages[:3]).split())
            _log.warning("The .meas %s fails for the start design. %s", ", ".join(failed), said)

    def _start(self) -> None:
        """A new worker, with the circuit loaded and shown to simulate."""
        self.close()
        circuit = self.circuit
        session = self.session = Session()
        self._served = 0
        deck = ["sizing", *scripts.circuit_lines(circuit, circuit.grid.values(circuit.grid.start))]
        reply = session.request([("load", [*deck, ".end"]), *self._operating], _LOAD_SECONDS)
        if not reply.complete:
            session.close()
            raise refusal(
                f"{circuit.description.netlist} on the model card {circuit.card_name}",
                [reply],
                "Correct the card or the netlist. The start design must have an operating point.",
            )

    def _begin(self, design: Floats, steps: Sequence[Step]) -> Reply:
        """Resize the circuit, then take the steps."""
        if self.session is None or not self.session.alive or self._served >= self.recycle_after:
            self._start()
        self._served += 1
        given = dict(zip(self.circuit.grid.names, design, strict=True))
        if self._alterations is None:
            commands = [f"alterparam {name}={value:.15g}" for name, value in given.items()]
            steps = [("run", "reset"), *steps]
        else:
            netlist, changes = self._alterations
            scope = netlist.scope(given)
            with np.errstate(all="ignore"):  # ngspice refuses a NaN, which fails the design
                commands = [f"alter {target}={value(scope):.15g}" for target, value in changes]
        return self._request([*(("set", command) for command in commands), *steps])

    def _run(self, commands: Sequence[str], results: Sequence[str]) -> list[float]:
        steps: list[Step] = [("run", command) for command in commands]
        reply = self._request(steps + [("read", name) for name in results])
        numbers = [each[0].real if each.size else np.nan for each in reply.vectors]
        return [number if abs(number) < scripts.FAILED / 10 else np.nan for number in numbers]

    def _request(self, steps: Sequence[Step]) -> Reply:
        assert self.session is not None
        self._last = self.session.request(steps, self.timeout_seconds)
        return self._last


def _alterations(circuit: Circuit) -> tuple[Netlist, list[tuple[str, Expression]]] | None:
    """How to resize the circuit in place, or None if ngspice must parse it for every design."""
    try:
        netlist = parse_netlist(circuit.statements)
    except UserError:
        return None
    changing = netlist.following(circuit.grid.names)
    if changing.intersection(circuit.corners[0].outline.behind(netlist.settings)):
        return None
    changes = []
    for element in netlist.elements:
        for key, value in element.values.items():
            if value.names & changing:
                is_multiplied = element.kind != "m" and "m" in element.values
                # In a command, the brackets of a name such as r1<0> would be redirections.
                is_plain = re.fullmatch(r"[a-z0-9_.]+", element.name)
                if is_multiplied or not is_plain or (element.kind, key) not in _ALTERABLE:
                    return None
                changes.append((f"{element.name} {_ALTERABLE[element.kind, key]}", value))
    return netlist, changes


def _crossing(responses: Complexes, first_hertz: float) -> tuple[Floats, Floats]:
    """Where each sweep first falls below 1, and the phase margin there."""
    magnitude = np.abs(responses)
    below = magnitude < 1
    crosses = below.any(axis=1) & ~below[:, 0]
    frequency, margin = np.full((2, len(responses)), np.nan)

    sweeps = responses[crosses]
    phase = np.unwrap(np.angle(sweeps * np.sign(sweeps[:, :1].real)))
    after = below[crosses].argmax(axis=1)
    # A quintic through the six points around the crossing is as good as a far finer sweep.
    first = np.clip(after - 3, 0, responses.shape[1] - 6)
    window = first[:, None] + np.arange(6)
    fit = np.linalg.inv(np.vander(np.arange(6.0), increasing=True))
    level = fit @ np.log(np.take_along_axis(magnitude[crosses], window, 1) + 1e-300).T
    angle = fit @ np.take_along_axis(phase, window, 1).T
    position = after - first - 0.5
    for halving in range(2, 26):
        above = np.polynomial.polynomial.polyval(position, level, tensor=False) > 0
        position += np.where(above, 1, -1) * 0.5**halving
    frequency[crosses] = first_hertz * 10 ** ((first + position) / POINTS_PER_DECADE)
    lag = np.polynomial.polynomial.polyval(position, angle, tensor=False)
    margin[crosses] = 180 + np.degrees(lag)
    return frequency, margin
