"""Cholesky's shortcuts against the general routines."""

import numpy as np
import pytest

from shapleyvic.data.symmetric import inverse, log_determinant, solution, squared_distance


@pytest.mark.parametrize("size", [1, 5, 80])
def test_a_well_determined_matrix(size):
    x = np.random.default_rng(size).normal(size=(200, size))
    gram, vector = x.T @ x, x[0]
    np.testing.assert_allclose(inverse(gram) @ gram, np.eye(size), atol=1e-12)
    assert log_determinant(gram) == pytest.approx(np.linalg.slogdet(gram)[1])
    assert squared_distance(gram, vector) == pytest.approx(vector @ np.linalg.solve(gram, vector))
    assert np.array_equal(gram, x.T @ x)


def test_a_column_that_repeats_another_adds_nothing():
    x = np.random.default_rng(0).normal(size=(50, 3))
    wider = np.column_stack([x, x[:, 0] + x[:, 1]])
    alone = squared_distance(x.T @ x, x[0])
    assert squared_distance(wider.T @ wider, wider[0]) == pytest.approx(alone)
    assert log_determinant(wider.T @ wider) == -np.inf
    y = np.arange(50.0)
    fitted = wider @ solution(wider.T @ wider, y @ wider)
    np.testing.assert_allclose(fitted, x @ np.linalg.lstsq(x, y)[0])


def test_a_matrix_without_a_factor_is_still_inverted():
    np.testing.assert_allclose(inverse(np.diag([2.0, -4.0])), np.diag([0.5, -0.25]))
