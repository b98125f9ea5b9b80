"""Experiments that run the full network and the small one side by side, and measure how far they differ."""
