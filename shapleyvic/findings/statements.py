"""What the printed result and the report both say about the models, in words."""

from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.estimator_set import Learned
from shapleyvic.ensembles.sampling import AUTO_SHARE, confidence_radius
from shapleyvic.findings.protocol import ALPHA, Findings
from shapleyvic.labels import Labels, display_all
from shapleyvic.metrics.tables import p_text
from shapleyvic.notes import Note

# The range of 39 holds a further one 95% of the time, and that of 30 nearly so.
FEWEST_FOR_INTERVAL = 30
_METRICS = {"auc": "an AUC", "prauc": "an area under the precision-recall curve"}
CAVEAT = Note(
    "after_selection",
    "The intervals and p-values ignore the selection, so they are too narrow and too small. "
    "Judge the model on new rows.",
)


def no_better_than_none(result: Findings, labels: Labels = None) -> str | None:
    """What to say before anything else, if the model as a whole predicts nothing."""
    advice = "Do not rely on the ranking, or on any variable that is called significant."
    if result.learner is not None and result.learner.p_value >= ALPHA:
        return (
            "On these rows the models are not shown to be better than one without predictors "
            f"(p = {p_text(result.learner.p_value)}). {advice}"
        )
    if result.models is None:
        return None
    p_value = result.models.regression.overall_p_value()
    if p_value >= ALPHA:
        table = result.summary()
        # Many useless coefficients dilute the whole test, which then misses one clear effect.
        if clear := list(table.index[table["significant"] & (table["q_value"] < ALPHA)]):
            return (
                f"All the variables together are not shown to predict (p = {p_text(p_value)}), but "
                f"there is evidence for {display_all(clear, labels)}, even allowing for their "
                "number (q < 0.05). Do not rely on the ranking of the others."
            )
        return (
            "The whole model is no better than one without predictors, beyond chance "
            f"(p = {p_text(p_value)}). {advice}"
        )
    held_out = result.measurement is not None and result.measurement.held_out
    # Values add up to the gain over the mean prediction. The gain over no predictors is no larger.
    if held_out and result.values.sum(axis=1).mean() <= 0:
        return (
            "On the held-out rows, these models are on average no better than one without "
            f"predictors. {advice}"
        )
    return None


def kept_models(learner: Learned) -> str:
    """A sentence on which models count; none for a single one."""
    if len(learner.draws) == 1:
        return ""
    best = "their fold's best" if learner.n_folds else "the best one"
    return (
        f"Of {len(learner.draws):,} models, {len(learner.loss_ratio):,} are near-optimal: they "
        f"keep {1 - AUTO_SHARE:.0%} of the gain of {best}, or are within sampling error of it."
    )


def near_optimal_set(ensemble: Ensemble) -> str | None:
    """A sentence on which models were drawn, or None for models that were supplied."""
    if ensemble.supplied:
        return None
    settings, optimum = ensemble.settings, ensemble.regression.fit_for_losses
    start, calibrated = "Near-optimal models", settings.method == "calibrated"
    if settings.criterion != "loss":
        rule = f"have {_METRICS[settings.criterion]} above the best one's lower 95% limit"
        return f"{start} {rule}{', or are within sampling error of it' * calibrated}."
    radius, share = settings.radius(optimum), settings.loss_share(optimum)
    if calibrated and optimum.sandwich is not None:
        rule = f"{start} are within sampling error of the best one"
        if settings.epsilon == "auto" and share < AUTO_SHARE:
            return f"{rule}, or keep {1 - AUTO_SHARE:.0%} of its gain over no predictors."
        return f"{rule}{f', or have at most {100 * share:g}% more loss' * bool(share)}."
    if calibrated and radius == confidence_radius(optimum):
        rule = "are within sampling error of the best one"
    elif settings.epsilon == "auto" and share < AUTO_SHARE:
        kept = 1 - AUTO_SHARE
        return f"{start} keep at least {kept:.0%} of what the best one gains over no predictors."
    else:
        rule = f"have at most {100 * share:g}% more loss than the best one"
    if optimum.gain is None:
        return f"{start} {rule}."
    if radius >= optimum.gain:
        return f"{start} {rule}; some may be worse than no predictors."
    percent_kept = int(100 * (1 - radius / optimum.gain))
    return f"{start} {rule}, and keep at least {percent_kept}% of its gain over no predictors."
