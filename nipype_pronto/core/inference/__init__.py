"""Permutations, and the tests that turn permuted maps into p-values.

`exchangeability` says which labels may move, and `permutations` and `conditional` draw them. `base` has the
`Test` contract, `neighbours` finds clusters, and each other module is a test or a correction.
"""
