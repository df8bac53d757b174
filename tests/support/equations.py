"""What follows by linear algebra from exact counts and sums over people."""

import numpy as np
from scipy.linalg import qr
from scipy.optimize import linprog

TOLERANCE = 1e-7


def determined(equations, people):
    """The names of some equations that add up to a sum over `people` alone, or else nothing.

    `equations` has, by name, the coefficient of each unknown. `people` marks their unknowns.
    """
    distinct = {}
    for name, coefficients in equations.items():
        distinct.setdefault(np.asarray(coefficients, float).tobytes(), name)
    if not distinct:
        return []
    names, matrix = (
        np.array([*distinct.values()], object),
        np.array([*map(np.frombuffer, distinct)]),
    )
    basis = _independent_rows(matrix)
    others = matrix[basis][:, ~people]
    # The basis is independent, so a combination that is 0 on all others is not 0 on these people.
    kept = _independent_rows(others)
    for row in np.setdiff1d(np.arange(len(basis)), kept)[:1]:
        weights = np.linalg.lstsq(others[kept].T, others[row])[0]
        found = matrix[basis[row]] - weights @ matrix[basis[kept]]
        return list(names[_few_that_give(matrix, found * people)])
    return []


def _few_that_give(matrix, target):
    """The rows of the lightest such combination, so that a failure is short enough to read."""
    fit = linprog(np.ones(2 * len(matrix)), A_eq=np.hstack([matrix.T, -matrix.T]), b_eq=target)
    return np.ptp(fit.x.reshape(2, -1), axis=0) > TOLERANCE if fit.success else slice(None)


def _independent_rows(matrix):
    if not matrix.any():
        return np.zeros(0, int)
    columns = np.array([*{each.tobytes(): each for each in matrix.T}.values()])
    triangle, order = qr(columns, mode="r", pivoting=True)
    return np.sort(order[: (np.abs(np.diag(triangle)) > TOLERANCE).sum()])
