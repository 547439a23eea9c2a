"""The loops that differ between processors give the same digits in both forms, and right ones."""

import numba
import numpy as np
import pytest
from scipy.special import softmax

from shapleyvic.compiled import _OPTIONS
from shapleyvic.importance import class_chances, moment_kernel
from shapleyvic.importance.vectors import WIDTH, aligned


@pytest.mark.parametrize("add", [moment_kernel._add_all_weights, moment_kernel._add_fewer_weights])
def test_weights_on_nodes(add, monkeypatch):
    rng, found = np.random.default_rng(0), []
    values, weights = rng.uniform([[-1], [0]], 1, (2, 10 * WIDTH)).astype("f4")
    one, zero = np.float32(1), np.float32(0)
    for lanes in (WIDTH, WIDTH // 2):
        monkeypatch.setattr(moment_kernel, "NATIVE", lanes)
        found.append(aligned(len(moment_kernel._PLACES)))
        compiled = numba.njit(lambda x, w, into: add(x, w, 0, len(x), one, zero, into), **_OPTIONS)
        compiled(values, weights, found[-1])
    np.testing.assert_allclose(*found, rtol=1e-12)
    assert found[0] @ np.exp(moment_kernel._PLACES) == pytest.approx(weights @ np.exp(values), 1e-6)


def test_chances_of_classes(monkeypatch):
    rng, found = np.random.default_rng(0), []
    known, rarities = rng.normal(size=(3, 3 * WIDTH)).astype("f4"), np.full(32, 32, "f4")
    odds, firsts = class_chances.odds_for(3, rarities), np.arange(4) * WIDTH
    odds.log_odds[:] = rng.normal(size=odds.log_odds.shape)
    for at_once in (8, 4):
        monkeypatch.setattr(class_chances, "_AT_ONCE", at_once)
        found.append(aligned(3 * WIDTH, kind="f4"))
        compiled = numba.njit(class_chances.find_logs.py_func, **_OPTIONS)
        compiled(odds, known, firsts, rarities, found[-1])
    chances = softmax(known[:, :, None] + odds.log_odds[:, None], axis=0).mean(axis=2)
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], np.log(chances[np.arange(48) // WIDTH, range(48)]), 1e-5)
