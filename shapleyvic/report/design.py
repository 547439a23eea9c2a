"""How the rows were sampled, in the words of a paper."""

from shapleyvic.data.sample import Sample
from shapleyvic.labels import Labels, display
from shapleyvic.models.regression import Regression
from shapleyvic.report.blocks import count

DESIGN_BASED = "design-based, allowing for any weights, clusters and strata"


def cohort_size(regression: Regression) -> str:
    """As in "1,629 patients", or "444 rows of 111 patients"."""
    if regression.encoder.plan.cluster:
        return regression.size
    return count(regression.n_rows, "patient")


def sample_size(sample: Sample) -> str:
    """As `cohort_size`, where it is not known what the clusters are."""
    if sample.clusters is None:
        return count(sample.n_rows, "patient")
    return f"{count(sample.n_rows, 'row')} in {count(sample.n_units, 'cluster')}"


def design_methods(regression: Regression, labels: Labels) -> list[str]:
    """The sentences on clusters, weights, strata and a sandwich covariance, if there are any."""
    plan = regression.encoder.plan
    if regression.fit.sandwich is None:
        return []
    sentences, units = [], "rows"
    if plan.weights:
        sentences.append(f"Rows were weighted by {display(plan.weights, labels)}.")
    if plan.cluster:
        names = " and ".join(display(name, labels) for name in plan.cluster)
        units = f"{plan.unit}s (by {names})"
    if plan.strata:
        units += f" within the strata of {display(plan.strata, labels)}"
    if regression.has_uneven_scatter:
        sentences.append("The residuals had unequal variances.")
    kind = "design-based" if plan.columns else "a sandwich"
    sentences.append(
        f"The covariance was {kind}, from a one-step jackknife over {units}. Each variable's "
        "Wald test had degrees of freedom for the effective number of units that informed it, "
        f"at most {regression.residual_freedom:,.0f}."
    )
    return sentences
