"""A sparse factorisation of Laplacians that never subtracts."""
