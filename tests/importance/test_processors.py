"""The loops that differ between processors give the same digits in both forms, and right ones."""

import numba
import numpy as np
import pytest
from scipy.special import softmax

from shapleyvic.compiled import _OPTIONS
from shapleyvic.importance import class_chances, moment_kernel
from shapleyvic.importance.vectors import WIDTH, aligned


def test_weights_on_nodes(monkeypatch):
    rng, tiers = np.random.default_rng(0), range(len(moment_kernel._COUNTS))
    values, weights = rng.uniform([[-1], [0]], 1, (2, 10 * WIDTH)).astype("f4")
    add, two, zero = moment_kernel._add_weights, np.float32(2), np.float32(0)
    found = aligned(2, len(tiers), len(moment_kernel._PLACES))
    for lanes, nodes in zip((WIDTH, WIDTH // 2), found, strict=True):
        monkeypatch.setattr(moment_kernel, "NATIVE", lanes)
        compiled = numba.njit(
            lambda tier, x, w, into: add(tier, x, w, 0, len(x), two, zero, into), **_OPTIONS
        )
        for tier in tiers:
            compiled(tier, values, weights, nodes[tier])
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
