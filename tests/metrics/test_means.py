"""Errors and tests of means, which are the tests of learners, under a design."""

from dataclasses import replace

import numpy as np
import pytest

from shapleyvic.data.sample import Sample
from shapleyvic.metrics.means import p_above_zero, standard_errors


def test_the_error_is_that_of_leaving_out_each_cluster_within_its_stratum():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(9), rng.integers(1, 30, 9))
    strata, weights = (clusters > 3).astype(int), rng.lognormal(size=len(clusters))
    values = rng.normal(size=len(clusters))
    sample = replace(Sample.of(values), clusters=clusters, strata=strata, sampling_weights=weights)
    variance = 0
    for cluster in range(9):
        n = 5 if cluster > 3 else 4
        others = np.where(strata == (cluster > 3), n / (n - 1), 1) * (clusters != cluster)
        step = np.average(values, weights=weights * others) - np.average(values, weights=weights)
        variance += (n - 1) / n * step**2
    assert standard_errors(values[:, None], sample)[0] == pytest.approx(np.sqrt(variance))


def test_twenty_uneven_clusters_keep_false_positives_under_five_percent():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(20), np.geomspace(2, 100, 20).astype(int))
    values = rng.normal(size=(20, 8000))[clusters]
    sample = replace(Sample.of(np.zeros(len(clusters))), clusters=clusters)
    assert 0.03 < np.mean(p_above_zero(values, sample) < 0.05) < 0.055


def test_a_fourfold_variance_halves_the_statistic():
    values = np.random.default_rng(0).normal(0.3, 1, (40, 1))
    sample = Sample.of(np.zeros(40))
    halved = values - values.mean() / 2
    assert p_above_zero(values, sample, 4) == pytest.approx(p_above_zero(halved, sample))
