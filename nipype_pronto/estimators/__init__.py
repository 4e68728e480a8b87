"""scikit-learn estimators on arrays, over the same steps as the workflows.

`models` has the four estimators, `base` what they share, and `inputs` the checks of their arrays.
"""

from nipype_pronto.core.analytic import analytic_pvalues
from nipype_pronto.estimators.models import KernelClassifier, KernelRegressor, MKLClassifier, MKLRegressor

__all__ = ["KernelClassifier", "KernelRegressor", "MKLClassifier", "MKLRegressor", "analytic_pvalues"]
