"""Real SUMO: its worker processes, its files, and what runs beside libsumo."""
