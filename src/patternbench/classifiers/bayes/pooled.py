"""The linear discriminant of Gaussian classes that share one covariance matrix."""

import numpy as np

from patternbench.core.arrays import iter_chunks

_CHUNK_ELEMENTS = 2**23


def solve_pooled_covariance(
    X: np.ndarray,
    y: np.ndarray,
    sample_weight: np.ndarray | None,
    means: np.ndarray,
    targets: np.ndarray,
    shrinkage: float,
    ridge: float,
) -> np.ndarray:
    """Return C⁻¹ T for the regularised pooled covariance C = a ZᵀZ + b I, where Z has the rows √w (x − mⱼ).

    Only the smaller of ZᵀZ and ZZᵀ is formed. The latter uses the Woodbury identity

        C⁻¹ T = (T − a Zᵀ (a ZZᵀ + b I)⁻¹ Z T) / b.

    Parameters
    ----------
    X : ndarray of shape (n, features)
        Training samples.
    y : ndarray of shape (n,)
        Class indices.
    sample_weight : ndarray of shape (n,) or None
        Positive weights w. None means 1.
    means : ndarray of shape (classes, features)
        Class means mⱼ.
    targets : ndarray of shape (features, classes)
        The right-hand sides T. Their dtype is that of the matrix products.
    shrinkage, ridge : float
        The options of `Bayes`, which determine a and b.

    Returns
    -------
    ndarray of shape (features, classes)
    """
    sample_count, feature_count = X.shape
    degrees_of_freedom = count_degrees_of_freedom(y, sample_weight).sum().item() or 1
    scatter_weight = (1 - shrinkage) / degrees_of_freedom  # a

    def compute_residuals(rows: slice = slice(None), columns: slice = slice(None)) -> np.ndarray:
        residuals = (X[rows, columns] - means[y[rows], columns]).astype(targets.dtype, copy=False)
        if sample_weight is not None:
            residuals *= np.sqrt(sample_weight[rows, np.newaxis])
        return residuals

    def regularise_in_place(product: np.ndarray) -> float:
        """Replace ``product``, ZᵀZ or ZZᵀ, with a · product + b I, and return b. Both have the same trace."""
        variance = np.trace(product) / degrees_of_freedom / feature_count
        diagonal = compute_diagonal_term(variance, means, shrinkage, ridge)
        product *= scatter_weight
        product.flat[:: len(product) + 1] += diagonal
        return diagonal

    if sample_count >= feature_count:
        covariance = np.zeros((feature_count, feature_count))
        for rows in iter_chunks(sample_count, feature_count, _CHUNK_ELEMENTS):
            residuals = compute_residuals(rows=rows)
            covariance += residuals.T @ residuals
        regularise_in_place(covariance)
        return np.linalg.solve(covariance, targets)

    column_chunks = list(iter_chunks(feature_count, sample_count, _CHUNK_ELEMENTS))
    gram = np.zeros((sample_count, sample_count))
    projections = np.zeros((sample_count, len(means)))  # Z T
    for columns in column_chunks:
        residuals = compute_residuals(columns=columns)
        gram += residuals @ residuals.T
        projections += residuals @ targets[columns]
    diagonal = regularise_in_place(gram)
    coefficients = (scatter_weight * np.linalg.solve(gram, projections)).astype(targets.dtype)  # (n, classes)
    corrections = [compute_residuals(columns=columns).T @ coefficients for columns in column_chunks]
    return (targets - np.concatenate(corrections)) / diagonal


def count_degrees_of_freedom(y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    """Return the divisor ``(classes,)`` that makes each class's scatter matrix an unbiased covariance.

    It is Σw − 1 for weights of at least 1, which count as repetitions, and Σw − Σw² / Σw for weights of at most 1.
    It is therefore never negative, even if the weights sum to 1.
    """
    counts = np.bincount(y, sample_weight)
    if sample_weight is None:
        return counts - 1
    return np.bincount(y, sample_weight * (1 - np.minimum(sample_weight, 1) / counts[y]))


def compute_diagonal_term(variance: float, means: np.ndarray, shrinkage: float, ridge: float) -> float:
    """Return shrinkage σ² + ridge, kept above 0. If ``variance`` is 0, σ² is the variance of the class ``means``."""
    variance = variance or means.var(axis=0).mean() or 1.0
    return float(shrinkage * variance + ridge + 1e-12 * variance)
