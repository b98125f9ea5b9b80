"""Randomised Kron reduction: a small network that responds like a large one, and the factor between them."""
