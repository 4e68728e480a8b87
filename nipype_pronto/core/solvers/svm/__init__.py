"""A batched solver for the dual problem of the support vector machines.

solver
    The entry points, `solve_dual` and `solve_path`, which try the methods in turn.
dual_problem
    The quadratic programmes, and the KKT conditions that certify a solution.
scaled_kernel
    The kernel in the solver's units, with the factorisations that all rows share.
least_squares
    The first method, for hard margins that nearly every sample is on.
admm
    The main method, which solves most rows with one shared factorisation.
active_set
    It finishes rows that have few free coefficients.
working_set
    In its place where samples are very many: it solves each row on those near the margin.
semismooth_newton
    The last method, which solves the remaining rows exactly.
"""
