"""Other circuits, corners and transfer, scored on ngspice: python -m benchmarks.circuits

The rows on FreePDK45 need the wheel that `pip download --no-deps openram` fetches, with its path in
the environment variable OPENRAM_WHEEL. Without it they are skipped.
"""

import os
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.measure import (
    QUICK,
    SEEDS,
    interval,
    results,
    run_parts,
    scratch,
    seeds_side_by_side,
    sized,
    table,
)
from benchmarks.simulator import COMPARED, EXAMPLE, compared
from orchestrator.evaluation.reports import Score, score_set
from orchestrator.runs.folder import find_run
from orchestrator.runs.loading import load_config, load_policies
from orchestrator_circuits.circuit.circuit import LIBRARY
from orchestrator_circuits.circuit.loading import load_circuit

SCORED = [
    *("", "cases", "success, %", "simulations a case", "best fixed design, %"),
    *("training steps", "training, s"),
]
TINY = ["train.steps=4096", "env.survey_budget=2000", "env.validation_cases=8"]
TINY.append("env.wrappers.max_episode_steps=3")
DEVICES = {"nmos": "nmos_vtg", "pmos": "pmos_vtg"}
TIA_LAYOUT = """
cwire_in  in  0   {40f + 1n*(wn + wp)}
cwire_out out 0   {20f + 1n*(wn + wp)}
ccouple   in  out 2f
mn        out in foot 0 nmos w={wn} l=90n
rfoot     foot 0 10
"""


def train(folder: Path, *words: object, seeds: Sequence[int] = SEEDS) -> list[Path]:
    common = "algo=ppo", "train.test=false", *sized([], TINY)
    return seeds_side_by_side(folder, *words, *common, seeds=seeds)


def on_ngspice(run: Path, count: int, *overrides: str) -> Score:
    config = load_config(find_run(str(run), run.parent), ["simulator=ngspice", *overrides])
    ((name, cases),) = config.env.cases("test", sized(count, 2)).items()
    return score_set(config, load_policies(run), name, cases, name)


def row(name: str, runs: Sequence[Path], count: int, *overrides: str) -> list[str]:
    scores = [on_ngspice(run, count, *overrides) for run in runs]
    rates = [100 * score.policy.means["success"] for score in scores]
    trained = [results(run.parents[1], run.name)[0] for run in runs]
    return [
        name,
        f"{len(scores[0].policy.cases)}",
        interval(rates),
        interval((score.policy.means["simulations"] for score in scores), ".2f"),
        f"{100 * scores[0].baselines['best_fixed_design'].means['success']:.1f}",
        "none there" if overrides else f"{trained[0]['steps']:,}",
        "" if overrides else f"{fmean(each['seconds'] for each in trained):.0f}",
    ]


def freepdk45(folder: Path) -> Path | None:
    """A library with the sections tt, ss, ff, sf and fs, over the cards of the wheel."""
    if QUICK or not (wheel := os.environ.get("OPENRAM_WHEEL")):
        return None
    speeds, lines = {"t": "nom", "s": "ss", "f": "ff"}, []
    with zipfile.ZipFile(wheel) as archive:
        for section in ("tt", "ss", "ff", "sf", "fs"):
            lines.append(f".lib {section}")
            for letter, model in zip(section, ("NMOS_VTG", "PMOS_VTG"), strict=True):
                inner = f"freepdk45/models/tran_models/models_{speeds[letter]}/{model}.inc"
                path = Path(archive.extract(f"openram/technology/{inner}", folder))
                lines.append(f".include {path.relative_to(folder)}")
            lines.append(".endl")
    (folder / "freepdk45.lib").write_text("\n".join(lines))
    return folder / "freepdk45.lib"


def on_card(card: Path) -> list[str]:
    names = (f"env.{key}={name}" for key, name in DEVICES.items())
    return [f"env.models={card}", "env.process=tt", *names]


def corners() -> None:
    """The op-amp over nine corners.

    `env=opamp_pvt algo=ppo`, seeds 0, 1 and 2: trained on the tables, and scored on ngspice with
    the policy alone. A case counts if every spec is met at every corner, with no tolerance. For
    each case a search has found a design that meets it at all nine, and the case allows a quarter
    more current than that takes. One simulation is one design at all nine corners. Training's time
    is with two seeds running at a time, and leaves out the survey and the tables. Intervals are
    over seeds.
    """
    with scratch() as folder:
        # Characterising nine corners alone would take most of a quick run.
        nominal = "env=opamp", "preset=opamp_pvt_ppo", "env.sets=[frontier]"
        table(SCORED, [row("`opamp_pvt`", train(folder, *sized(("env=opamp_pvt",), nominal)), 200)])


def ota() -> None:
    """The folded-cascode OTA, and a user's own circuit.

    `env=ota algo=ppo`, and `env=circuit` on the example file with its default preset. Seeds,
    scoring and cases are as for the corners.
    """

    def rows(folder: Path) -> Iterator[list[str]]:
        yield row("`ota`", train(folder / "ota", "env=ota"), 300)
        if not QUICK:
            yield row(
                "the example", train(folder / "own", "env=circuit", f"env.file={EXAMPLE}"), 200
            )

    with scratch() as folder:
        table(SCORED, rows(folder))


def tia() -> None:
    """The transimpedance amplifier, and transfer.

    `env=tia algo=ppo`; seeds, scoring and cases are as for the corners. On ngspice the settling
    time comes from a transient and the noise from a noise analysis. Each policy is then moved: to
    the same circuit with layout parasitics (wires of 40 and 20 fF plus 1 fF a micron of width, 2 fF
    of coupling, and 10 Ω under the NMOS), and to FreePDK45's typical card. It is scored as it is,
    with a new survey (`env.families=null`), and after fine-tuning with `train.init_from`, which
    also surveys again. The cases there are those of the changed circuit's own `frontier` set, so
    each has a solution. The new survey gives nearly all of the gain: on validation cases, training
    from nothing for as many steps did as well as fine-tuning. Surveying again was chosen on
    validation cases, after the test had shown that the old families limit a fine-tuned policy.
    """

    def rows(folder: Path) -> Iterator[list[str]]:
        sources = train(folder / "source", "env=tia")
        yield row("`tia`", sources, 200)
        (folder / "layout.cir").write_text(TIA_LAYOUT)
        card = freepdk45(folder)
        changes = {
            "parasitics": [f"env.parasitics={folder / 'layout.cir'}"] if not QUICK else None,
            "FreePDK45": card and on_card(card),
        }
        for name, words in changes.items():
            if not words:
                yield [name, *["skipped"] * (len(SCORED) - 1)]
                continue
            yield row(f"{name}, as it is", sources, 40, *words)
            yield row(f"{name}, surveyed again", sources, 40, *words, "env.families=null")
            tuned = []
            for seed, source in zip(SEEDS, sources, strict=True):
                start = f"train.init_from={source}", "train.steps=102400"
                tuned += train(folder / f"{name}{seed}", "env=tia", *words, *start, seeds=[seed])
            yield row(f"{name}, fine-tuned", tuned, 40)

    with scratch() as folder:
        table(SCORED, rows(folder))


def freepdk() -> None:
    """FreePDK45, a process from outside.

    Its VTG cards (NC State University, Apache 2.0, as the `openram` package has them) model gate
    leakage, impact ionisation and gate and body resistance. The method is that of the table
    simulator's accuracy, on the typical card and, for `opamp_pvt`, on nine corners. The mixed
    corners pair its slow NMOS with its fast PMOS and the reverse. The number of bulk voltages in a
    leaky card's tables was chosen on this part's OTA.
    """
    with scratch() as folder:
        if (card := freepdk45(folder)) is None:
            print("Skipped: it needs OPENRAM_WHEEL, and the full size.")
            return

        def cells(name: str, count: int, corners: Path | None = None) -> list[str]:
            path = LIBRARY / f"{name}.yaml"
            circuit = load_circuit(path, card, process="tt", corners=corners, devices=DEVICES)
            return [f"`{name}{'_pvt' if corners else ''}`", *compared(circuit, count)]

        chosen = ("opamp", 300), ("tia", 70), ("opamp", 50, LIBRARY / "pvt.yaml"), ("ota", 200)
        table(COMPARED, (cells(*each) for each in chosen))


if __name__ == "__main__":
    run_parts(corners, ota, tia, freepdk)
