"""Measures designs with ngspice."""

import numpy as np
from numpy.typing import NDArray

from orchestrator import UserError
from orchestrator_circuits.circuit import Circuit, Floats, Measure
from orchestrator_circuits.ngspice.session import OPTIONS, Reply, Session, Step, refusal
from orchestrator_circuits.simulator import HIGHEST_HZ, LOWEST_HZ, Results
from orchestrator_circuits.spice.expressions import Expression
from orchestrator_circuits.spice.netlist import Netlist, parse_netlist

POINTS_PER_DECADE = 10
_POINTS = round(np.log10(HIGHEST_HZ / LOWEST_HZ) * POINTS_PER_DECADE) + 1
_LOAD_SECONDS = 120.0
# What `alter` calls the values that it can change in a loaded circuit.
_ALTERABLE = {
    ("m", "m"): "m", ("r", "value"): "resistance", ("c", "value"): "capacitance",
    ("l", "value"): "inductance", ("v", "dc"): "dc", ("i", "dc"): "dc",
}  # fmt: skip


class NgspiceBench:
    """An operating point and an AC sweep for each design, in a worker that is replaced at need."""

    def __init__(self, circuit: Circuit, timeout_seconds: float, recycle_after: int) -> None:
        self.circuit = circuit
        self.timeout_seconds = timeout_seconds
        self.recycle_after = recycle_after
        self.seconds_in_ngspice = 0.0
        self.session: Session | None = None
        self._served = 0
        self._alterations = _alterations(circuit)
        description = circuit.description
        self._analyses: list[Step] = [
            ("run", "op"),
            ("read", f"{description.supply}#branch"),
            *(("read", f"v({node})") for node in description.watch),
            ("run", "destroy all"),
            ("run", f"ac dec {POINTS_PER_DECADE} {LOWEST_HZ:g} {HIGHEST_HZ:g}"),
            ("read", f"v({description.output})"),
            ("run", "destroy all"),
        ]
        self._start()

    def simulate(self, values: Floats) -> Results:
        count = len(values)
        operating = np.full((count, 1 + len(self.circuit.description.watch)), np.nan)
        responses = np.full((count, _POINTS), np.nan, dtype=np.complex128)
        for row, design in enumerate(values):
            reply = self._run(design)
            self.seconds_in_ngspice += reply.seconds
            if reply.complete and reply.vectors[-1].size == _POINTS:
                operating[row] = np.concatenate(reply.vectors[:-1])
                responses[row] = reply.vectors[-1]
        measured = measure_responses(responses)
        measured["supply_current"] = np.abs(operating[:, 0])
        return Results.of(self.circuit, measured, operating[:, 1:])

    def close(self) -> None:
        if self.session is not None:
            self.session.close()

    def _start(self) -> Session:
        """A new worker, with the circuit loaded and shown to simulate."""
        self.close()
        circuit = self.circuit
        session = self.session = Session()
        self._served = 0
        lines = [statement.text for statement in circuit.card + circuit.netlist]
        deck = ["sizing", OPTIONS, *lines, ".end"]
        reply = session.request([("load", deck), *self._analyses], _LOAD_SECONDS)
        if not reply.complete:
            session.close()
            raise refusal(
                f"{circuit.description.netlist} on the model card {circuit.card_name}",
                [reply],
                "Correct the card. It must define each model that the netlist names.",
            )
        return session

    def _run(self, design: Floats) -> Reply:
        session = self.session
        if session is None or not session.alive or self._served >= self.recycle_after:
            session = self._start()
        self._served += 1
        given = dict(zip(self.circuit.grid.names, design, strict=True))
        if self._alterations is None:
            commands = [f"alterparam {name}={value:.15g}" for name, value in given.items()]
            commands.append("reset")
        else:
            netlist, changes = self._alterations
            scope = netlist.scope(given)
            commands = [f"alter {target}={value(scope):.15g}" for target, value in changes]
        steps: list[Step] = [("run", command) for command in commands]
        return session.request(steps + self._analyses, self.timeout_seconds)


def _alterations(circuit: Circuit) -> tuple[Netlist, list[tuple[str, Expression]]] | None:
    """How to resize the circuit in place, or None if ngspice must parse it for every design."""
    try:
        netlist = parse_netlist(circuit.netlist)
    except UserError:
        return None
    changing = netlist.following(circuit.grid.names)
    changes = []
    for element in netlist.elements:
        for key, value in element.values.items():
            if value.names & changing:
                if (element.kind, key) not in _ALTERABLE:
                    return None
                changes.append((f"{element.name} {_ALTERABLE[element.kind, key]}", value))
    return netlist, changes


def measure_responses(responses: NDArray[np.complex128]) -> dict[Measure, Floats]:
    """Gain, first unity-gain crossing and phase margin from a sweep of each design."""
    magnitude = np.abs(responses)
    below = magnitude < 1
    crosses = below.any(axis=1) & ~below[:, 0]
    frequency, margin = np.full((2, len(responses)), np.nan)

    sweeps = responses[crosses]
    phase = np.unwrap(np.angle(sweeps * np.sign(sweeps[:, :1].real)))
    after = below[crosses].argmax(axis=1)
    # A quintic through the six points around the crossing is as good as a far finer sweep.
    first = np.clip(after - 3, 0, _POINTS - 6)
    window = first[:, None] + np.arange(6)
    fit = np.linalg.inv(np.vander(np.arange(6.0), increasing=True))
    level = fit @ np.log(np.take_along_axis(magnitude[crosses], window, 1) + 1e-300).T
    angle = fit @ np.take_along_axis(phase, window, 1).T
    position = after - first - 0.5
    for halving in range(2, 26):
        above = np.polynomial.polynomial.polyval(position, level, tensor=False) > 0
        position += np.where(above, 1, -1) * 0.5**halving
    frequency[crosses] = LOWEST_HZ * 10 ** ((first + position) / POINTS_PER_DECADE)
    lag = np.polynomial.polynomial.polyval(position, angle, tensor=False)
    margin[crosses] = 180 + np.degrees(lag)
    return {"gain": magnitude[:, 0], "unity_gain_frequency": frequency, "phase_margin": margin}
