"""The benches that `amplifier:` builds around a user's subcircuit."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field

from orchestrator_circuits.circuit.description import Name, Section, spice_number
from orchestrator_circuits.circuit.measures import Measure
from orchestrator_circuits.circuit.yaml_files import unknown_value
from orchestrator_circuits.spice.expressions import evaluate
from orchestrator_circuits.spice.outline import Outline, is_request
from orchestrator_circuits.spice.pruning import blocks
from orchestrator_circuits.spice.statements import Statement
from orchestrator_circuits.spice.subcircuits import gather

SUPPLY, PLUS, MINUS = "vdd", "vplus", "vminus"
"""The sources of the open-loop bench."""
DISTURBED: dict[Measure, tuple[str, ...]] = {"cmrr": (PLUS, MINUS), "psrr": (SUPPLY,)}
"""The sources that move together for each ratio of rejection."""
FEEDBACK = {"cdrive": ("drive minus", 1.0), "lfeedback": ("out minus", 1e15)}
"""The nodes and the values of what closes the loop at DC alone."""
OUTPUT, INSTANCE = "out", "xamp"
DEFAULTS = {"output": OUTPUT, "supply": SUPPLY, "gain_at": "0.1", "noise_band": ["1", "1meg"]}
"""The gain is read at 0.1 Hz, as an amplifier of 120 dB and 1 MHz has a pole at 1 Hz."""
SLEW = "slew"
_NODES = {"ground": "0", "supply": "vdd", "minus": "minus", "plus": "plus", "output": OUTPUT}


def _value(raw: Any) -> Any:
    """A number, or a `.param` with an optional minus sign, as the text of an expression."""
    if isinstance(raw, str) and re.fullmatch(r"-?[a-z_]\w*", name := raw.lower().strip("{}")):
        return name
    return f"{spice_number(raw):.12g}" if isinstance(raw, str) else raw


def _level(raw: Any) -> Any:
    """Also a percentage, which follows the supply through its corners."""
    if isinstance(raw, str) and raw.endswith("%"):
        return f"{spice_number(raw[:-1].strip()) / 100:.12g}*amplifier_supply"
    return _value(raw)


def _pin(raw: Any) -> Any:
    if isinstance(raw, str) and raw.lower() in (*_NODES, "open"):
        return {"role": raw.lower()}
    if isinstance(raw, dict) and raw.keys() in ({"current"}, {"voltage"}):
        ((role, value),) = raw.items()
        return {"role": role, "value": _level(value) if role == "voltage" else _value(value)}
    raise ValueError(
        f"'{raw}' is not a role. Choose from: {', '.join(_NODES)}, open, and for a bias input "
        "{current: 10u} (into the pin; -10u is out of it) or {voltage: 0.7}"
    )


class Pin(Section):
    role: Literal["ground", "supply", "minus", "plus", "output", "open", "current", "voltage"]
    value: str = ""


class Amplifier(Section):
    subcircuit: Name
    pins: list[Annotated[Pin, BeforeValidator(_pin)]]
    """Each port's role, in the subcircuit's order."""
    supply: Annotated[str, BeforeValidator(_value)]
    common_mode: Annotated[str, BeforeValidator(_level), Field(validate_default=True)] = "50%"
    load: Annotated[str, BeforeValidator(_value)]
    """In farads."""
    step: Annotated[str, BeforeValidator(_level)] = "0.2"
    """In volts: the step about the common mode on which `slew` is measured."""

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        roles = [pin.role for pin in self.pins]
        for role in ("minus", "plus", "output"):
            if roles.count(role) != 1:
                raise ValueError(f"pins must name '{role}' once, and not {roles.count(role)} times")
        return self

    def open_loop(self, definitions: Sequence[Statement], file: str) -> tuple[Statement, ...]:
        """Feedback that acts only at DC sets the operating point, and the minus input is driven.

        The output is then the gain around the loop of a follower.
        """
        lines = [
            f"{PLUS} plus 0 dc {{amplifier_common_mode}}",
            f"{MINUS} drive 0 dc 0 ac -1",
            *(f"{name} {nodes} {value:g}" for name, (nodes, value) in FEEDBACK.items()),
        ]
        return self._bench(lines, _NODES, definitions, file)

    def follower(self, definitions: Sequence[Statement], file: str) -> tuple[Statement, ...]:
        """Two followers, of which one takes a step up and the other a step down."""
        lines = []
        for name, sign in (("rise", "+"), ("fall", "-")):
            start = f"{{amplifier_common_mode-({sign}0.5)*amplifier_step}}"
            end = f"{{amplifier_common_mode+({sign}0.5)*amplifier_step}}"
            lines.append(f"v{name} {name}_in 0 dc {start} pwl(0 {start} 1p {end})")
        lines += self._instance("fall", _NODES | dict.fromkeys(("minus", "output"), "fall"))
        nodes = _NODES | dict.fromkeys(("minus", "output"), "rise")
        return self._bench(lines, nodes, definitions, file, "rise")

    def _bench(
        self,
        lines: list[str],
        nodes: dict[str, str],
        definitions: Sequence[Statement],
        file: str,
        name: str = "amp",
    ) -> tuple[Statement, ...]:
        keys = "supply", "common_mode", "load", "step"
        texts = [f".param amplifier_{key}={{{getattr(self, key)}}}" for key in keys]
        texts += [f"{SUPPLY} vdd 0 dc {{amplifier_supply}}", *lines, *self._instance(name, nodes)]
        return (*definitions, *(Statement(text, file, 0) for text in texts))

    def _instance(self, name: str, nodes: dict[str, str]) -> list[str]:
        nodes = nodes if name == "amp" else nodes | {"plus": f"{name}_in"}
        ports = [nodes.get(pin.role, f"{name}_pin{n}") for n, pin in enumerate(self.pins, 1)]
        lines = [f"x{name} {' '.join(ports)} {self.subcircuit}"]
        lines.append(f"c{name}_load {nodes['output']} 0 {{amplifier_load}}")
        for port, pin in zip(ports, self.pins, strict=True):
            if pin.role == "voltage":
                lines.append(f"v{port} {port} 0 dc {{{pin.value}}}")
            elif pin.role == "current" and pin.value.startswith("-"):
                lines.append(f"i{port} {port} 0 dc {{{pin.value[1:]}}}")
            elif pin.role == "current":  # From the supply, so that it counts as power.
                lines.append(f"i{port} vdd {port} dc {{{pin.value}}}")
        return lines

    def check(self, outline: Outline) -> list[str]:
        """The nodes inside that are worth watching. Raises ValueError if the netlist differs."""
        subcircuits = gather(outline.statements, measured=False).children
        if (inner := subcircuits.get(self.subcircuit)) is None:
            own = [name for name in subcircuits if "__" not in name]
            raise unknown_value("subcircuit", self.subcircuit, own)
        if len(inner.ports) != len(self.pins):
            raise ValueError(
                f"'{self.subcircuit}' has {len(inner.ports)} ports ({' '.join(inner.ports)}), "
                f"and pins gives {len(self.pins)} roles. Give one for each"
            )
        values = outline.values({})
        values["amplifier_supply"] = supply = evaluate(self.supply, values)
        texts = [self.supply, self.common_mode, self.load, self.step]
        for text in filter(None, (*texts, *(pin.value for pin in self.pins))):
            if math.isnan(evaluate(text, values)):
                raise ValueError(f"'{text}' is neither a number nor a .param of the netlist")
        if not 0 < (middle := evaluate(self.common_mode, values)) < supply:
            raise ValueError(
                f"common_mode is {middle:g} V, and must lie between 0 and {supply:g} V"
            )
        if not 0 <= (load := evaluate(self.load, values)) < 1:
            raise ValueError(f"load is {load:g} F, and must be from 0 to under 1 F, such as 500p")
        if not 0 < (step := evaluate(self.step, values)) < supply:
            raise ValueError(f"step is {step:g} V, and must lie between 0 and {supply:g} V")
        outside = {*inner.ports, *outline.shared}
        drains = Outline(inner.statements).drains
        return [f"{INSTANCE}.{x}" for x in drains if x not in outside and x.isidentifier()]


def without_elements(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """A netlist's definitions, without any bench of its own."""
    return tuple(
        each
        for block in blocks(statements)
        if block[0].text[0] == "." and not is_request(block[0])
        if block[0].keyword not in (".ic", ".nodeset")
        for each in block
    )
