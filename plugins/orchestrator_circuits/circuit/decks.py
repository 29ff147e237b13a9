"""Reads a circuit's SPICE files into the decks that one corner simulates."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator import UserError
from orchestrator.toolkit.support import unknown, warn_once
from orchestrator_circuits.circuit.amplifier import SLEW, Amplifier, without_elements
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.corners import Deck
from orchestrator_circuits.spice import bodies
from orchestrator_circuits.spice.deck import Reader, offered
from orchestrator_circuits.spice.dialects import respelled, with_global_ground, without_placeholders
from orchestrator_circuits.spice.mismatch import (
    PROCESS_SWITCHES,
    sources_of_mismatch,
    without_mismatch,
    without_seed,
)
from orchestrator_circuits.spice.multipliers import multiplied_subcircuits, with_products
from orchestrator_circuits.spice.outline import Outline, with_parameters
from orchestrator_circuits.spice.pruning import blocks, definitions, names_used, only_used
from orchestrator_circuits.spice.startup import SKY130_OPTION
from orchestrator_circuits.spice.statements import Statement, needs_osdi
from orchestrator_circuits.spice.subcircuits import gather

_log = logging.getLogger(__name__)
GENERIC_CARD = LIBRARY / "generic.lib"
# The types of model that ngspice has only as compiled Verilog-A.
_COMPILED = re.compile(r"\.model \S+ (psp\w*|r3_cmc|bsim(bulk|cmg)\w*|\w+_?va)\b")
_NUMERIC = ("ac", "dc", "tran", "noise", "meas", "alter")
"""The commands whose numbers are written as a netlist's are."""


@dataclass
class Decks:
    """Each deck holds only the definitions that it uses."""

    netlist: Path
    card: Path | None
    testbenches: Sequence[Path]
    parasitics: Path | None
    amplifier: Amplifier | None
    devices: Mapping[str, str]
    """The card's name for a model that the netlist calls otherwise."""
    options: Sequence[Statement]
    """From `.spiceinit`. They come first, so that the netlist's own override them."""
    needed: Collection[str]
    """The parameters that the circuit's file names."""
    corner_sections: Collection[str]
    """The `.lib` sections that any corner names."""
    switches: Mapping[str, float]
    """The values for a kit's switches of random variation. With none, all of that is removed."""
    files: dict[Path, Path] = field(default_factory=dict)
    unused: set[str] = field(default_factory=set)
    """The subcircuits that no deck uses."""
    silenced: dict[str, None] = field(default_factory=dict)
    """The sources of random variation that were turned off."""
    is_sky130: bool = False
    _used: set[str] = field(default_factory=set)
    _whole: dict[tuple[str, ...], list[Deck]] = field(default_factory=dict)

    def whole(self, processes: tuple[str, ...]) -> list[Deck]:
        """The netlist and then each testbench, with all that they include."""
        if processes not in self._whole:
            main, extra = self._main(processes)
            others = [self._testbench(path, processes, main, extra) for path in self.testbenches]
            self._whole[processes] = [main, *others]
        return self._whole[processes]

    def read(self, processes: tuple[str, ...], file: str) -> list[Deck]:
        """The deck for the built-in measures, and then those that have measures of their own."""
        main, *others = self.whole(processes)
        if amplifier := self.amplifier:
            bare = replace(main, netlist=without_elements(main.netlist), commands=())
            others += [main] * bool(main.results)
            others.append(replace(bare, name=SLEW, netlist=amplifier.follower(bare.netlist, file)))
            main = replace(bare, netlist=amplifier.open_loop(bare.netlist, file))
        return [self._trimmed(deck) for deck in (main, *others)]

    def _reader(self, processes: tuple[str, ...]) -> Reader:
        return Reader(
            processes, self.corner_sections, any(map(self.switches.get, PROCESS_SWITCHES))
        )

    def _main(self, processes: tuple[str, ...]) -> tuple[Deck, tuple[Statement, ...]]:
        """The netlist's deck, and the lines of the parasitics, which the testbenches need too."""
        reader = self._reader(processes)
        netlist = without_placeholders(reader.read(self.netlist, titled=True))
        commands = tuple(reader.commands)
        extra = self._extra(reader)
        texts = [each.text for each in netlist + extra]
        has_models = any(re.match(r"\.model \S+ ([np]|vd)mos", text) for text in texts)
        if self.card is None and not has_models and any(text[0] == "m" for text in texts):
            self.card = GENERIC_CARD
        card = self._renamed(reader.read(self.card, titled=False)) if self.card else ()
        _check_sections(processes, reader, self.card or self.netlist)
        card, netlist = self._with_parasitics(card, netlist, extra)
        # The card's models take the place of those that the netlist brings along.
        names = {block[0].model for block in blocks(card)} - {None}
        netlist = tuple(each for each in netlist if each.model not in names)
        outline = Outline(card + netlist)
        for statement, model in outline.transistors:
            if model not in outline.models:
                advice = "Name the card's own with env.nmos= and env.pmos=."
                if not outline.models:
                    sections = ", ".join(reader.sections)
                    advice = (
                        f"Set env.process= to one of {sections}." if sections else "It has none."
                    )
                missing = unknown(f"model in {self.card or self.netlist}:", model, outline.models)
                raise statement.error(f"{missing} {advice}")
        self.files |= reader.paths
        return Deck(_deck_name(self.netlist), netlist, card, commands), extra

    @property
    def _amplifier_name(self) -> str | None:
        return self.amplifier.subcircuit if self.amplifier else None

    def _extra(self, reader: Reader) -> tuple[Statement, ...]:
        extra = reader.read(self.parasitics, titled=False) if self.parasitics else ()
        if self.parasitics and not extra:
            warn_once(_log, f"{self.parasitics} has no SPICE lines, so it adds no parasitics.")
        return extra

    def _with_parasitics(
        self, card: Sequence[Statement], netlist: Sequence[Statement], extra: Sequence[Statement]
    ) -> tuple[tuple[Statement, ...], tuple[Statement, ...]]:
        """Extra elements go into the amplifier, or to the top level if that is the circuit."""
        name = self._amplifier_name
        if name not in bodies.subcircuits((*card, *netlist)):
            sheet = bodies.sheet_as_subcircuit(netlist, self.netlist, name) if name else ()
            netlist = (*bodies.with_top_level(netlist, extra), *sheet)
        netlist = (*netlist, *bodies.new_definitions(extra, (*card, *netlist)))
        card, netlist = (bodies.with_subcircuits(part, extra, name) for part in (card, netlist))
        return card, netlist

    def _testbench(
        self, path: Path, processes: tuple[str, ...], main: Deck, extra: Sequence[Statement]
    ) -> Deck:
        """It takes from the netlist whatever it does not define itself."""
        reader = self._reader(processes)
        own = without_placeholders(reader.read(path, titled=True))
        own = bodies.with_subcircuits(own, extra, self._amplifier_name)
        self.files |= reader.paths
        defined = {name for block in blocks(own) for name in definitions(block)}
        if any(re.match(r"\.model \S+ [np]mos", each.text) for each in own):
            _check_sections(processes, reader, path)
        offer = without_elements(main.card + main.netlist)
        lacking = {name for block in blocks(offer) for name in definitions(block)} - defined
        borrowed = only_used(offer, lacking)
        used = names_used(borrowed + own, lambda _: False) & lacking
        # One that stands on its own keeps its own options and temperature.
        if not any(each.keyword in (".model", ".subckt") for each in only_used(borrowed, used)):
            borrowed = tuple(each for each in borrowed if each.keyword == ".param")
        return Deck(_deck_name(path), own, borrowed, tuple(reader.commands))

    def _trimmed(self, deck: Deck) -> Deck:
        written = {str(path) for path in (self.netlist, *self.testbenches)}
        whole = deck.card + deck.netlist
        # What the user wrote in the netlist itself stays, unless it is a library pasted in.
        used = names_used(
            whole, lambda each: each.file in written and each.keyword == ".param", self.needed
        )
        self._used |= used
        self.unused |= {each.text.split()[1] for each in whole if each.text.startswith(".subckt ")}
        self.unused -= self._used
        card, netlist = only_used(deck.card, used), only_used(deck.netlist, used)
        spelt = with_global_ground(respelled(card + netlist))
        card, netlist = spelt[: len(card)], spelt[len(card) :]
        commands = (respelled([x])[0] if x.keyword in _NUMERIC else x for x in deck.commands)
        for each in card + netlist:
            if _COMPILED.match(each.text):
                raise needs_osdi(each)
        gather(card + netlist)
        if self.switches:
            parts = (with_parameters(each, self.switches) for each in (card, netlist))
            card, netlist = map(without_seed, parts)
        else:
            self.silenced |= dict.fromkeys(sources_of_mismatch(card + netlist))
            card, netlist = without_mismatch(card), without_mismatch(netlist)
        options = [each.reading(f".{each.text}") for each in self.options]
        if any(name.startswith("sky130_fd_pr__") for name in used):
            self.is_sky130 = True
            options.insert(0, Statement(SKY130_OPTION, str(self.netlist), 0))
            names = multiplied_subcircuits(card + netlist)
            card, netlist = (tuple(with_products(part, names)) for part in (card, netlist))
        return replace(deck, netlist=netlist, card=(*options, *card), commands=tuple(commands))

    def _renamed(self, card: Sequence[Statement]) -> tuple[Statement, ...]:
        for ours, theirs in ((ours, theirs.lower()) for ours, theirs in self.devices.items()):
            if theirs not in (names := Outline(card).models):
                raise unknown(f"model in {self.card}:", theirs, names)
            card = [
                each.reading(each.text.replace(f" {theirs}", f" {ours}", 1))
                if each.model == theirs
                else each
                for each in card
                if each.model != ours or ours == theirs
            ]
        return tuple(card)


def _deck_name(path: Path) -> str:
    return re.sub(r"[^a-z0-9_]", "_", path.stem.lower())[-40:]


def _check_sections(processes: Iterable[str], reader: Reader, path: Path) -> None:
    for process in processes:
        if not offered([process], reader.sections):
            raise UserError(
                f"The process '{process}' is not a .lib section of {path}, which has: "
                f"{', '.join(reader.sections[:60]) or 'none'}. See docs/own_circuits.md."
            )
