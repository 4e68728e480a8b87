"""A batched solver for elastic-net multiple kernel learning.

solver
    The entry point, `solve`, which iterates until each row's duality gap is small.
objective
    The losses, the penalty and the duality gap.
admm
    One round of cheap steps, which finish most problems with many features in each kernel.
interior_point
    One predictor-corrector step, for the problems that those leave.
two_kernels
    A direct solution for two kernels and a squared loss.
span
    A smaller problem with the same solution, for a squared loss and few features.
kernel_stack
    Products with a stack of kernels, which is never copied.
"""
