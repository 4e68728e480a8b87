"""Arrays as scikit-learn users give them, as the records of the core."""

import re
import warnings
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array

from nipype_pronto.core.arrays import Floats, Ints
from nipype_pronto.core.data.samples import Covariate
from nipype_pronto.errors import InputError
from nipype_pronto.io.spaces.contacts import voxel_faces


def stop_scoring(message: str) -> NoReturn:
    """Raise an `InputError` that also stops scikit-learn's cross-validation and searches.

    They turn an error in scoring into a NaN and a warning that quotes it, and a search then takes its first
    candidate. So a warning that quotes this message, and no other, is made an error.
    """
    warnings.filterwarnings("error", f"(?s).*{re.escape(message)}", UserWarning)
    raise InputError(message)


def chosen_columns(columns: Any, count: int, names: np.ndarray | None) -> Ints:
    """The positions of `confound_columns` among the `count` columns of X, which may have `names`."""
    if columns is None:
        return np.empty(0, np.intp)
    positions: dict[Any, int] = {name: index for index, name in enumerate(() if names is None else names)}
    positions |= {index: index % count for index in range(-count, count)}
    given = np.atleast_1d(np.asarray(columns, object)).tolist()
    for column in given:
        if not np.isscalar(column) or isinstance(column, bool) or column not in positions:
            raise InputError(
                f"confound_columns has {column!r}, but must hold positions among the {count} columns of X, "
                "or names if X is a data frame."
            )
    chosen = np.array([positions[column] for column in given], np.intp)
    if len(set(chosen)) == count:
        raise InputError("confound_columns takes every column of X, which leaves no feature.")
    return chosen


@lru_cache(maxsize=4)
def row_names(count: int) -> tuple[str, ...]:
    """Ids for the rows of X, padded to sort in their order. They are kept, since searches fit many times."""
    width = len(str(count))
    return tuple([f"row {str(row).zfill(width)}" for row in range(count)])


def coded(name: str, labels: ArrayLike, count: int, each: str = "sample") -> tuple[np.ndarray, Ints]:
    """The sorted distinct labels, and the (count,) indices into them."""
    labels = np.asarray(labels)
    if labels.shape != (count,):
        raise InputError(f"{name} has shape {labels.shape}, but must hold a label per {each}: ({count},).")
    if any(label is None or label != label for label in set(labels.tolist())):
        raise InputError(f"{name} has missing values. Give every {each} a label.")
    return np.unique(labels, return_inverse=True)


def confound_values(confounds: ArrayLike | None, count: int) -> Floats:
    """(count, k) finite numbers; k is 0 for None."""
    if confounds is None:
        return np.empty((count, 0))
    values = check_array(confounds, dtype=np.float64, ensure_2d=False, input_name="confounds")
    if len(values) != count:
        raise InputError(f"confounds has {len(values)} rows, but X has {count}.")
    return values.reshape(count, -1)


def covariates(columns: Floats) -> tuple[Covariate, ...]:
    """A numeric covariate for each column."""
    return tuple(Covariate(str(index), column[:, None]) for index, column in enumerate(columns.T))


def sample_weights(weights: ArrayLike | None, count: int) -> Floats:
    """(count,) weights, none negative and not all zero; ones for None."""
    if weights is None:
        return np.ones(count)
    values = check_array(weights, dtype=np.float64, ensure_2d=False, input_name="sample_weight")
    if values.shape != (count,):
        raise InputError(f"sample_weight has shape {values.shape}, but must be ({count},).")
    if values.min() < 0 or not values.any():
        raise InputError("sample_weight must have no negative weight, and some weight above zero.")
    return values


def contacts_of(connectivity: Any, n_features: int) -> Ints | None:
    """(features, m) ids that neighbours share, from a 3-D mask or from a matrix that marks neighbours."""
    if connectivity is None:
        return None
    if not sparse.issparse(connectivity) and np.ndim(connectivity) == 3:
        if len((voxels := np.nonzero(connectivity))[0]) == n_features:
            return voxel_faces(voxels, np.shape(connectivity))
    elif np.shape(connectivity) == (n_features, n_features):
        marks = abs(sparse.csr_array(connectivity, dtype=float))
        ends = np.concatenate(sparse.triu(marks + marks.T, 1).nonzero())
        order, counts = np.argsort(ends, kind="stable"), np.bincount(ends, minlength=n_features)
        contacts = np.full((n_features, max(counts.max(), 1)), -1, np.int32)
        contacts[np.arange(contacts.shape[1]) < counts[:, None]] = order % max(len(ends) // 2, 1)
        return contacts
    raise InputError(
        f"connectivity must be a 3-D mask of {n_features} voxels, or a ({n_features}, {n_features}) matrix."
    )
