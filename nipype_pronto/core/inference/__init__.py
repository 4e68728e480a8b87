"""Permutations, and the tests that turn permuted maps into p-values."""
