"""The sigmoid, and its mean over an uncertain logit, which classifiers saved in format 1 state."""

import numpy as np

from nipype_pronto.core.arrays import Floats

# Both integrands are smooth, so the trapezoid rule on these nodes is good to 1e-9.
NODES = np.linspace(-24, 24, 97)


def sigmoid(logits: Floats) -> Floats:
    """1 / (1 + exp(-logits)), with no overflow."""
    return 1 / (1 + np.exp(-np.maximum(logits, -700)))


def class_probability(decision: Floats, variance: Floats) -> Floats:
    """The mean of the sigmoid over a normal logit with mean `decision` and the given variance."""
    from scipy.special import ndtr

    mean, sd = np.broadcast_arrays(np.asarray(decision, float), np.sqrt(variance))
    probability = np.array(sigmoid(mean))
    # It is P(normal > logistic noise). Integrate over the narrower of the two.
    narrow, wide = (sd > 0) & (sd <= 1), sd > 1
    normal, logistic = np.exp(-(NODES**2) / 2), sigmoid(NODES) * sigmoid(-NODES)
    probability[narrow] = sigmoid(mean[narrow, None] + sd[narrow, None] * NODES) @ normal / normal.sum()
    probability[wide] = ndtr((mean[wide, None] + NODES) / sd[wide, None]) @ logistic / logistic.sum()
    return probability


def class_probabilities(decisions: Floats, variances: Floats) -> Floats:
    """(classes, N) probabilities that sum to 1, from the (C, N) logits of each contrast."""
    shares = class_probability(decisions, variances)
    return shares / shares.sum(axis=0) if len(shares) > 1 else np.vstack([shares, 1 - shares])
