"""Permutations, and the tests that turn permuted maps into p-values.

`exchangeability` says which labels may move, and `permutations` and `conditional` draw them. `base` has the
`Test` contract, and each other module is a test or a correction.
"""
