"""`simulator=table`: a compiled solver that reads its transistors from tables."""
