"""Reduction -> report: how closely the small model follows the large one."""
