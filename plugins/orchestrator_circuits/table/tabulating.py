"""Makes the tables that the cache lacks, on every core and with a progress bar."""

import logging
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from rich.console import Console
from rich.progress import track

from orchestrator.toolkit.support import threads
from orchestrator_circuits.circuit.cache import Arrays
from orchestrator_circuits.table.characterising import family_table, stored_table
from orchestrator_circuits.table.families import Family

_QUIETEST_SECONDS = 20
_log = logging.getLogger(__name__)


def tabulate(families: Iterable[Family]) -> dict[Family, Arrays]:
    stored = {family: stored_table(family) for family in dict.fromkeys(families)}
    tables = {family: table for family, table in stored.items() if table}
    if not (missing := [family for family in stored if family not in tables]):
        return tables
    model, count = missing[0].model, len(missing)
    names = ", ".join(dict.fromkeys(family.model.name for family in missing))
    _log.info(
        "Making %d table%s of %s at %g °C with ngspice, once",
        *(count, "s" * (count > 1), names, model.temperature),
    )
    # Each thread only waits for its own ngspice.
    pool, has_bar, said = ThreadPoolExecutor(threads()), sys.stderr.isatty(), time.monotonic()
    try:
        made = zip(missing, pool.map(family_table, missing), strict=True)
        console = Console(stderr=True)
        bar = track(made, "tables", count, console=console, transient=True, disable=not has_bar)
        for done, (family, table) in enumerate(bar, 1):
            tables[family] = table
            if not has_bar and time.monotonic() - said > _QUIETEST_SECONDS:
                _log.info("table %d of %d", done, count)
                said = time.monotonic()
    finally:
        pool.shutdown(cancel_futures=True)
    return {family: tables[family] for family in stored}
