"""The optimisers behind the machines. Each solves a batch of targets, one per permutation, on one kernel.

svm
    The dual problem of support vector classification and regression.
mkl
    Multiple kernel learning, with a hinge, epsilon-insensitive or squared loss.
logistic
    Penalised logistic regression, for `Logistic` and `GPC`.
spectrum
    The eigendecomposition of a centred kernel, in which the other machines are solved.
held_out
    Ridge regression's errors on left-out samples, in closed form.
weighted_ridge
    Ridge regression with a given penalty, where each target has its own sample weights.
sigmoid
    The logistic function, and its mean over a normal logit.
linalg
    The batched linear algebra that these share.
"""
