"""The calibration of a small chain. Start with `calibration.py`, which states the objective."""
