"""Makes the tables that the cache lacks, on every core and with a progress bar."""

import logging
from collections.abc import Iterable

from orchestrator_circuits.circuit.cache import Arrays
from orchestrator_circuits.circuit.progress import in_parallel
from orchestrator_circuits.table.characterising import family_table, stored_table
from orchestrator_circuits.table.families import Family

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
    tables |= zip(missing, in_parallel(family_table, missing, "tables"), strict=True)
    return {family: tables[family] for family in stored}
