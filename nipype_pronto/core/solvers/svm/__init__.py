"""A batched, certified solver for the dual problem of the support vector machines.

`dual.solve_dual` is the entry. `admm` takes many rows most or all of the way on one shared factorisation,
`newton` finishes the rest exactly, and `problem` says when a row is solved.
"""
