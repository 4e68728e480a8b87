"""A batched interior-point solver for elastic-net multiple kernel learning.

solver
    The entry point, `solve`, which iterates until each row's duality gap is small.
objective
    The losses, the penalty and the duality gap.
interior_point
    One predictor-corrector step.
two_kernels
    A direct solution for two kernels and a squared loss.
kernel_stack
    Products with a stack of kernels, which is never copied.
"""
