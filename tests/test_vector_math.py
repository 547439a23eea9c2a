"""The elementary functions of compiled loops, against NumPy's."""

import numba
import numpy as np
import pytest

from shapleyvic.compiled import _OPTIONS
from shapleyvic.vector_math import softplus, vector_exp, vector_log


def test_each_keeps_its_digits_over_the_whole_range():
    @numba.njit(**_OPTIONS)
    def apply(x, positive, found):
        for at in range(len(x)):
            found[0, at], found[1, at] = vector_exp(x[at]), softplus(x[at])
            found[2, at] = vector_log(positive[at])

    sizes = np.append(0, np.geomspace(1e-12, 700, 2000))
    x = np.concatenate([sizes, -sizes, [np.nan, np.inf, -np.inf]])
    found = np.empty((3, len(x)))
    apply(x, np.exp(x), found)
    expected = np.exp(x[:-3]), np.logaddexp(0, x[:-3]), np.log(np.exp(x[:-3]))
    np.testing.assert_allclose(found[:, :-3], expected, rtol=5e-14)
    # An impossible model must not come out with a finite deviance.
    assert found[1, -3:] == pytest.approx([np.nan, np.inf, 0], nan_ok=True)
