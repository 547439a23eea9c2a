"""Columns of different files are one variable only if they can be in the same units."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from shapleyvic.app import links

KILOGRAMS = np.random.default_rng(0).normal(78, 16, 500)
SMOKES = 1 * (KILOGRAMS > 95)


def studies(first, second, labels=("", "")):
    return {
        file: SimpleNamespace(
            file=file, columns=[name], data=pd.DataFrame({name: values}), labels={name: label}
        )
        for file, name, values, label in zip("ab", "xX", (first, second), labels, strict=True)
    }


@pytest.mark.parametrize(
    "tables",
    [
        studies(KILOGRAMS, 2.2 * KILOGRAMS),
        studies(SMOKES, SMOKES + 1),
        studies(SMOKES, np.where(SMOKES, "yes", "no")),
        studies(KILOGRAMS, KILOGRAMS, ("Urea (mg/dL)", "Urea [mmol/L]")),
    ],
)
def test_other_units_stay_apart_until_the_user_links_them(tables):
    assert links.names_for(tables, {})["b"] == {"X": "X (b)"}
    assert "Kept apart" in str(links.draw(tables, {}))
    assert links.names_for(tables, links.read(tables, {}, {"link-0": ["1"]}))["b"] == {"X": "x"}


@pytest.mark.parametrize(
    "tables",
    [
        studies(KILOGRAMS, KILOGRAMS + 12, ("Weight (kg)", "Body weight (KG)")),
        studies(SMOKES, 1 - SMOKES),
    ],
)
def test_other_patients_in_the_same_units_are_linked(tables):
    assert links.names_for(tables, {})["b"] == {"X": "x"}
