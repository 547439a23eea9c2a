"""Models without sensitive variables, measured against the full optimum."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from shapleyvic.data.columns import TableLike
from shapleyvic.data.limits import check_size
from shapleyvic.ensembles.ensemble import Ensemble, draw_ensemble
from shapleyvic.ensembles.model_set import RegressionSet
from shapleyvic.ensembles.sampling import AUTO_SHARE, Settings, confidence_radius
from shapleyvic.errors import DataError
from shapleyvic.models.evaluation import with_training_rows
from shapleyvic.models.predictor import Model
from shapleyvic.models.recipe import Prepared
from shapleyvic.models.regression import Regression
from shapleyvic.notes import Names, Note

MAX_SENSITIVE = 8  # The search draws an ensemble for each subset of them.


def ensemble_of(model: Model, train: TableLike | None) -> Ensemble:
    """A result's ensemble, holding its training rows, which a saved one may take from `train`."""
    ensemble = getattr(model, "ensemble", model)
    if not isinstance(ensemble, Ensemble):
        raise DataError(
            f"Give the result of sv.analyze or sv.sample_models, not a {type(model).__name__}."
        )
    return replace(ensemble, regression=with_training_rows(ensemble.regression, train))


def readers(regression: Regression, names: Sequence[str]) -> list[str]:
    """The variables that read any of these columns, interactions and missing-value flags too."""
    encoder = regression.encoder
    return [name for name in encoder.variables if set(names) & set(encoder.sources(name))]


def refit_without(regression: Regression, names: Sequence[str]) -> tuple[Regression, float]:
    """The best model that reads none of these columns, and its loss over the optimum's."""
    dropped = readers(regression, names)
    reduced = regression.refit(v for v in regression.encoder.variables if v not in dropped)
    full, fit = regression.fit, reduced.fit
    if full.penalty or fit.penalty:  # Penalties on different numbers of terms do not compare.
        excess = fit.residual_deviance - full.residual_deviance
    else:
        excess = (fit.deviance - full.deviance) / full.dispersion
    return reduced, 1 + max(excess, 0.0) / full.residual_deviance


def loss_bound(ensemble: Ensemble) -> float:
    """The largest loss ratio of a candidate: 1 + ε, or the confidence region's where ε is 0.

    With "auto" it is the edge of the near-optimal set, but at most 5% more loss: a small table's
    confidence region holds models that nobody would choose to use.
    """
    settings, fit = ensemble.settings, ensemble.regression.fit_for_losses
    if settings.epsilon == "auto":
        return 1 + min(settings.radius(fit) / fit.residual_deviance, AUTO_SHARE)
    return 1 + (settings.epsilon or confidence_radius(fit) / fit.residual_deviance)


def all_candidates(
    ensemble: Ensemble, names: list[str], horizon: float | None, notes: list[Note]
) -> Iterator[tuple[tuple[str, ...], RegressionSet]]:
    """The optimum and its ensemble, then the same without each subset of the columns.

    Each set comes with the columns that it lacks. Its loss ratios are to the full optimum.
    """
    full, bound = ensemble.regression, loss_bound(ensemble)
    used = [name for name in names if readers(full, [name])]
    check_size(len(used), MAX_SENSITIVE, "sensitive variables in the model", "Name fewer.")
    yield (), _within(ensemble, bound, horizon, notes).with_optimum()
    too_costly: list[set[str]] = []
    for subset in (s for size in range(len(used)) for s in combinations(used, size + 1)):
        if any(costly <= set(subset) for costly in too_costly):
            continue
        reduced, ratio = refit_without(full, subset)
        if ratio >= bound or not reduced.encoder.variables:
            too_costly.append(set(subset))
            text = (
                "No near-optimal model lacks {names}: the best has {excess:.1%} more loss than the "
                "best-fitting model, and the bound is {bound:.1%}."
            )
            notes.append(
                Note("too costly", text, names=Names.of(subset), excess=ratio - 1, bound=bound - 1)
            )
            continue
        scale = reduced.fit.residual_deviance / full.fit.residual_deviance
        drawn = _draw(reduced, ensemble.settings, (bound - ratio) / scale)
        models = RegressionSet.of(drawn, horizon=horizon).with_optimum()
        scale = drawn.regression.fit.residual_deviance / full.fit.residual_deviance
        yield subset, replace(models, loss_ratios=ratio + scale * (models.loss_ratios - 1))


def _within(
    ensemble: Ensemble, bound: float, horizon: float | None, notes: list[Note]
) -> RegressionSet:
    """The models inside the bound, which a small table's confidence region can exceed."""
    models = RegressionSet.of(ensemble, horizon=horizon)
    inside = models.loss_ratios <= bound
    if inside.all():
        return models
    if not ensemble.supplied:
        drawn = _draw(ensemble.regression, ensemble.settings, bound - 1)
        return RegressionSet.of(replace(drawn, regression=ensemble.regression), horizon=horizon)
    text = "Left out {count:,} supplied models with over {bound:.1%} more loss than the best one."
    notes.append(Note("models left out", text, count=int((~inside).sum()), bound=bound - 1))
    return models.take(inside)


def _draw(regression: Regression, settings: Settings, spare: float) -> Ensemble:
    """Models with at most `spare` more loss. The published method takes epsilon as it stands."""
    settings = replace(settings, method="published", criterion="loss", epsilon=min(spare, 1.0))
    frame, design = regression.training()
    return draw_ensemble(Prepared(frame, regression.encoder, design, ()), settings)
