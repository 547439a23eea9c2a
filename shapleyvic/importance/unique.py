"""What a regression loses when it is refitted without each variable."""

from collections.abc import Callable
from itertools import pairwise, starmap

import numpy as np

from shapleyvic.data.symmetric import solution
from shapleyvic.families import likelihood_of
from shapleyvic.families.likelihood import Likelihood
from shapleyvic.importance.score_path import ScorePath
from shapleyvic.models.fitting import fit, penalised_params

# One Newton step gives an upper bound on the loss, with an error of second order. So a refit is
# saved where the deviance is quadratic to this share of the gain, and no table would show the rest.
_QUADRATIC = 1e-4
_SLIGHT = 0.01  # of the gain; the change in so small a penalty is negligible
_MOST_ROWS_TO_REFIT = 10_000  # under a penalty, which takes ten times as long
_SLOWEST = 0.25  # each step must promise less than this share of the fall that the last one did
_NEGLIGIBLE = 0.002  # of the gain; a penalised fit is never quadratic, and may have many variables


def gain_and_rises(path: ScorePath, penalised: bool) -> tuple[float, np.ndarray]:
    """The fall in deviance along the `path` to the optimum, and its rise without each variable.

    A `penalised` optimum is compared with refits under the same penalty.
    """
    likelihood, params, design = path.likelihood, path.params, path.likelihood.design
    gain, best = _gain_and_deviance(likelihood, params)
    held, information = path.end.derivatives
    inverse = np.linalg.pinv(information, hermitian=True)
    # A penalty holds the score off zero. A slight one, as for a rare level, does so in each refit.
    is_slight = len(design.y) > _MOST_ROWS_TO_REFIT and held @ inverse @ held <= _SLIGHT * gain
    spans = list(starmap(slice, pairwise(design.slope_starts + likelihood.n_leading)))
    starts = np.array([_without(span, params, inverse) for span in spans])
    quadratic = ((starts - params) @ information * (starts - params)).sum(axis=1)
    rises = likelihood.deviances(starts) - best
    settled = (np.abs(rises - quadratic) <= _QUADRATIC * gain) | (rises <= _NEGLIGIBLE * gain)
    unsettled, stepped = np.flatnonzero(~settled).tolist(), {}
    if is_slight or not penalised:
        begun = {at: starts[at] for at in unsettled}
        stepped = _by_chords(lambda x: likelihood.scores(x) - held, begun, inverse, spans, gain)
    for at in (at for at in unsettled if at not in stepped):
        start = np.delete(starts[at], spans[at]) if rises[at] < gain else None
        rises[at] = gain
        if others := design.variables[:at] + design.variables[at + 1 :]:
            reduced = likelihood_of(design.keep(others))
            found = penalised_params(reduced, start) if penalised else fit(reduced, start).params
            rises[at] -= _gain_and_deviance(reduced, found)[0]
    if stepped:
        rises[list(stepped)] = likelihood.deviances(np.array([*stepped.values()])) - best
    return gain, rises.clip(0, gain)


def _gain_and_deviance(likelihood: Likelihood, params: np.ndarray) -> tuple[float, float]:
    """How far a model's deviance lies below that without predictors, and the deviance itself."""
    null = np.append(likelihood.null_leading(), np.zeros(len(params) - likelihood.n_leading))
    without, within = likelihood.deviances(np.array([null, params]))
    return max(float(without - within), 0.0), float(within)


def _without(span: slice, params: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """The nearest point with zeros in `span`, by the information that has this `inverse`."""
    moved = params - inverse[:, span] @ solution(inverse[span, span], params[span])
    moved[span] = 0
    return np.asarray(moved)


def _by_chords(
    scores_at: Callable[[np.ndarray], np.ndarray],
    starts: dict[int, np.ndarray],
    inverse: np.ndarray,
    spans: list[slice],
    gain: float,
) -> dict[int, np.ndarray]:
    """The optimum without each of some variables, by steps that keep the full model's curvature.

    They need no information matrix. A variable whose steps do not close in fast is left out.
    """
    found, promises = dict[int, np.ndarray](), dict.fromkeys(starts, gain)
    while starts:
        going = dict[int, np.ndarray]()
        with np.errstate(all="ignore"):
            scores = scores_at(np.array([*starts.values()]))
            for (at, start), score in zip(starts.items(), scores, strict=True):
                step = _without(spans[at], inverse @ score, inverse)
                if 0 <= (promised := score @ step) < _SLOWEST * promises[at]:
                    promises[at] = promised
                    (found if promised <= _QUADRATIC * gain else going)[at] = start + step
        starts = going
    return found
