"""Fuzzing, a soak, scaling and fairness. Run as `python -m tests.abuse`."""
