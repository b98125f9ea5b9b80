"""Plumbing that every layer uses: errors, compilation, threads, memory and the run log."""
