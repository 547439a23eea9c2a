"""P-values that allow for the rows having chosen the shapes which they test."""

from collections.abc import Iterable

import numpy as np
from scipy.special import chdtrc, chdtri

from shapleyvic.data.blocks import Choice
from shapleyvic.data.encoder import Encoder

# The fall in deviance that each further coefficient must bring. Noise does so once in 120 times.
PRICE = 7.0
# A line keeps its usual p-value, so each curve that noise makes significant adds to the test's
# level. With this factor, 5% rises by under 0.5 points (Bradley's strict bound, 1978), with room
# to spare: half the factor reaches that bound.
CURVE_MULTIPLICITY = 20.0
LEVEL = 0.05  # of the variables' tests


def allow_for_choice(p_value: float, encoder: Encoder, terms: np.ndarray) -> float:
    """The p-value of some terms, times the number of chances that their shapes had."""
    if not (choices := _choices(encoder, terms)):
        return p_value
    if hidden := sum(choice.hidden for choice in choices):
        p_value = chdtrc(len(terms) + hidden, chdtri(len(terms), p_value))
    return float(min(1.0, p_value * np.prod([choice.multiplicity for choice in choices])))


def is_in_doubt(p_value: float, encoder: Encoder, terms: np.ndarray) -> bool:
    """Whether some terms are a chosen shape that its test, at 5%, cannot tell from no effect."""
    return p_value >= LEVEL and bool(_choices(encoder, terms))


def allow_for_all_choices(p_value: float, encoder: Encoder) -> float:
    """The whole model's p-value, once its χ² has given up what choosing could add by chance."""
    size = len(encoder.terms) * encoder.outcome.n_linear
    if not (choices := _choices(encoder, range(len(encoder.terms)))):
        return p_value
    by_chance = sum(max(2 * np.log(choice.multiplicity), PRICE) for choice in choices)
    return float(chdtrc(size, max(chdtri(size, p_value) - by_chance, 0)))


def _choices(encoder: Encoder, terms: Iterable[int]) -> list[Choice]:
    if not any(block.choice for block in encoder.blocks):
        return []
    wanted, spans = set(terms), zip(encoder.blocks, encoder.spans, strict=True)
    return [block.choice for block, span in spans if block.choice and span[0] in wanted]
