"""A methods paragraph that says what this run did, with its references."""

from shapleyvic import __version__
from shapleyvic.ensembles.ensemble import Ensemble
from shapleyvic.ensembles.sampling import AUTO_SHARE, confidence_radius
from shapleyvic.families.family import Loss
from shapleyvic.findings.protocol import HIGH_GVIF, Findings
from shapleyvic.labels import Labels, display_all
from shapleyvic.models.fitting import Fit
from shapleyvic.models.regression import Regression
from shapleyvic.report.blocks import Items, Section, count
from shapleyvic.report.design import cohort_size, design_methods
from shapleyvic.report.effects import shape_methods
from shapleyvic.report.importance import outcome_text
from shapleyvic.report.learners import (
    is_one_model,
    learner_inference,
    learner_methods,
    learner_size,
    risk_set_methods,
)

_REFERENCES = {
    "shapleyvic": "Ning Y, Ong MEH, Chakraborty B, Goldstein BA, Ting DSW, Vaughan R, Liu N. "
    "Shapley variable importance cloud for interpretable machine learning. Patterns. "
    "2022;3:100452. doi:10.1016/j.patter.2022.100452",
    "selection": "Ning Y, Li S, Ng YY, et al. Variable importance analysis with interpretable "
    "machine learning for fair risk prediction. PLOS Digital Health. 2024;3(7):e0000542. "
    "doi:10.1371/journal.pdig.0000542",
    "sage": "Covert I, Lundberg SM, Lee SI. Understanding global feature contributions with "
    "additive importance measures. Advances in Neural Information Processing Systems. "
    "2020;33:17212-17223.",
    "optimism": "Harrell FE, Lee KL, Mark DB. Multivariable prognostic models: issues in "
    "developing models, evaluating assumptions and adequacy, and measuring and reducing errors. "
    "Statistics in Medicine. 1996;15(4):361-387.",
    "net_benefit": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating "
    "prediction models. Medical Decision Making. 2006;26(6):565-574.",
    "sample_size": "Riley RD, Ensor J, Snell KIE, et al. Calculating the sample size required for "
    "developing a clinical prediction model. BMJ. 2020;368:m441. doi:10.1136/bmj.m441",
    "conditional": "Chamma A, Engemann DA, Thirion B. Statistically valid variable importance "
    "assessment through conditional permutations. Advances in Neural Information Processing "
    "Systems. 2023;36.",
    "faim": "Liu M, Ning Y, Ke Y, et al. FAIM: fairness-aware interpretable modeling for "
    "trustworthy machine learning in healthcare. Patterns. 2024;5(10):101059. "
    "doi:10.1016/j.patter.2024.101059",
}


class Citations:
    """Numbers references in the order in which they are first cited."""

    def __init__(self) -> None:
        self.cited: list[str] = []

    def __call__(self, key: str) -> str:
        if _REFERENCES[key] not in self.cited:
            self.cited.append(_REFERENCES[key])
        return f"[{self.cited.index(_REFERENCES[key]) + 1}]"


def importance_methods(result: Findings, labels: Labels, cite: Citations) -> str:
    """How importance was assessed, in the words of a paper."""
    sentences = [
        "We assessed variable importance with the Shapley variable importance cloud (ShapleyVIC) "
        f"{cite('shapleyvic')}, as implemented in the Python package shapleyvic {__version__}."
    ]
    if result.models is not None:
        sentences += [*_fitting(result.models, labels), _sampling(result.models)]
    if (learner := result.learner) is not None:
        sentences += learner_methods(learner, outcome_text(learner.recipe.outcome, labels), labels)
    if measured := result.measurement:
        clustered = result.models is not None and result.models.regression.encoder.plan.cluster
        row = "row" if clustered else "patient"
        rows = (
            count(measured.n_rows, f"held-out {row}") if measured.held_out else f"the same {row}s"
        )
        if learner is not None:
            rows = "held-out rows" if learner.n_folds else learner_size(learner)
        precision = "exactly"
        if measured.error:
            precision = f"to a Monte Carlo error of {measured.error:.2%} of the range of the values"
        whose = "A variable's" if is_one_model(result) else "In each model, a variable's"
        sentences.append(
            f"{whose} importance was its Shapley additive global importance "
            f"(SAGE) {cite('sage')}, computed on {rows}, {precision}."
        )
    else:
        models = count(len(result.values), "model")
        sentences.append(f"The importances in {models} were computed elsewhere.")
    if learner is not None:
        return " ".join([*sentences, *learner_inference(learner, cite("conditional"))])
    return " ".join([*sentences, *_pooling(result), *_evidence(result)])


def _fitting(ensemble: Ensemble, labels: Labels) -> list[str]:
    regression = ensemble.regression
    encoder, outcome = regression.encoder, regression.outcome
    kind = regression.family.regression_name
    events = "" if regression.n_events is None else f" ({count(regression.n_events, 'event')})"
    sentences = [
        f"We fitted a {kind} of {outcome_text(outcome, labels)} on "
        f"{count(len(encoder.variables), 'variable')} in {cohort_size(regression)}"
        f"{events}."
    ]
    sentences += [*_follow_up(regression, labels), *design_methods(regression, labels)]
    if special := _special_terms(regression):
        sentences.append(f"The model included the terms {display_all(special, labels)}.")
    sentences += shape_methods(encoder, labels)
    if regression.fit.penalty:
        sentences.append(f"Because of separation, the fit used {regression.fit.penalty}.")
    if encoder.missing == "drop":
        sentences.append("Only patients with complete data were analysed.")
    elif ensemble.imputers:
        sentences.append(
            f"Missing predictor values were imputed {len(ensemble.imputers)} times, and the "
            "near-optimal models were spread over the imputations."
        )
    elif any(source.missing_share for source in encoder.inputs):
        sentences.append("Missing predictor values were imputed once, from the other predictors.")
    if any(block.is_flag for block in encoder.blocks):
        sentences.append(
            "Where many values were missing, an indicator of that was a variable too. It was "
            "credited only with what it added beyond the other variables, whose p-values came "
            "from the fit without indicators."
        )
    return sentences


def _follow_up(regression: Regression, labels: Labels) -> list[str]:
    outcome, sentences = regression.outcome, []
    if outcome.exposure:
        exposure = display_all([outcome.exposure], labels)
        sentences.append(f"The logarithm of {exposure} was an offset, so the model is of rates.")
    if outcome.is_unordered:
        sentences.append(
            f"The reference class was {display_all(outcome.levels[:1])}, and each variable was "
            "tested in all classes at once."
        )
    if outcome.is_count:
        sentences.append(
            "To allow for overdispersion, deviances were divided by Pearson's dispersion "
            f"({regression.fit.dispersion:,.2f}), and tests used a robust covariance."
        )
    sentences += risk_set_methods(outcome, labels)
    # Only the rows can show that the test was run and found nothing.
    broken = [
        x for note in regression.notes if note.kind == "not proportional" for x in note.columns
    ]
    if broken:
        sentences.append(
            "Grambsch and Therneau's test, with Holm's correction, rejected proportional hazards "
            f"for {display_all(broken, labels)}; their effects are averages over the follow-up."
        )
    if any(note.kind == "not proportional overall" for note in regression.notes):
        sentences.append(
            "Grambsch and Therneau's test rejected proportional hazards for the model as a whole, "
            "so the effects are averages over the follow-up."
        )
    return sentences


def _special_terms(regression: Regression) -> list[str]:
    """Splines, transformations and interactions, as the formula has them."""
    return [
        ":".join(part.text for part in block.parts)
        for block in regression.encoder.blocks
        if not block.choice and (len(block.parts) > 1 or block.parts[0].tree[0] == "call")
    ]


def _sampling(ensemble: Ensemble) -> str:
    settings, optimum = ensemble.settings, ensemble.regression.fit_for_losses
    models = count(len(ensemble), "near-optimal model")
    if ensemble.supplied:
        return f"The coefficients of {models} were supplied."
    radius = settings.loss_share(optimum) * optimum.residual_deviance
    wald = "design-based Wald" if ensemble.regression.encoder.plan.columns else "robust Wald"
    region = "likelihood-ratio" if optimum.sandwich is None else wald
    if settings.criterion != "loss":
        metric = "AUC" if settings.criterion == "auc" else "area under the precision-recall curve"
        rule = f"whose {metric} was above the lower 95% confidence limit of the optimal model's"
        if settings.method == "calibrated":
            rule += f" or that lay inside the 95% {region} confidence region, each with its "
            rule += "intercept and scale refitted up to sampling error"
    elif settings.method == "calibrated" and optimum.sandwich is not None:
        rule = f"inside the 95% {region} confidence region of the coefficients"
        if settings.epsilon == "auto":
            rule += f", or that {_auto_rule(optimum)}"
        elif settings.epsilon:
            rule += f", or within {100 * settings.epsilon:g}% of the minimum loss"
    elif settings.method == "calibrated" and confidence_radius(optimum) > radius:
        rule = "inside the 95% likelihood-ratio confidence region of the coefficients"
        if settings.epsilon == "auto":
            rule += f", which here is wider than the set of models that {_auto_rule(optimum)}"
        elif settings.epsilon:
            rule += f", which here holds all models within {100 * settings.epsilon:g}% of the "
            rule += "minimum loss"
    elif settings.epsilon == "auto":
        rule = f"that {_auto_rule(optimum)}"
    else:
        rule = f"whose loss was at most {100 * settings.epsilon:g}% above the minimum"
        if settings.method == "published" and ensemble.regression.family.loss is Loss.SQUARED_ERROR:
            rule += " (the residual sum of squares, where the original uses the log-likelihood)"
    return f"By rejection sampling around the optimal coefficients we drew {models}: those {rule}."


def _auto_rule(optimum: Fit) -> str:
    if (optimum.gain or 0) > optimum.residual_deviance:
        return f"had at most {AUTO_SHARE:.0%} more loss than the minimum"
    return (
        f"kept at least {1 - AUTO_SHARE:.0%} of the optimal model's gain in log-likelihood over "
        "a model without predictors"
    )


def _pooling(result: Findings) -> list[str]:
    significant = "A variable was called important (significant) if that {} lay above zero"
    if result.method == "calibrated":
        wald = "" if result.models is None else " and its Wald test gave p < 0.05"
        return [
            "We report the mean over the models, and their 2.5th and 97.5th percentiles as the "
            "range over models, in place of the original method's random-effects pooling.",
            f"{significant.format('range')}{wald}.",
        ]
    sentences = [
        "The values were pooled by DerSimonian-Laird random-effects meta-analysis, which gave a "
        "mean and a 95% prediction interval.",
    ]
    if not result.noisy:
        sentences.append(
            "The standard errors were those at which the original method's sampling stops. Our "
            "values lack that noise, so it was not subtracted from the variance between models."
        )
    if (result.gvif > HIGH_GVIF).any():
        sentences.append(
            f"Variables with a variance inflation factor over {HIGH_GVIF:g} entered as absolute "
            "values."
        )
    return [*sentences, f"{significant.format('interval')}."]


def _evidence(result: Findings) -> list[str]:
    known, sentences = result.summary().notna().any(), []
    if result.cancelling:
        sentences.append(
            "Where nearly collinear variables had importances of opposite sign, their shares were "
            "scaled down to their net total."
        )
    if known["ci_lower"]:
        models = result.models
        is_measured = models is not None and models.regression.family.loss is Loss.SQUARED_ERROR
        tails = "" if is_measured else "allow for a predictor's heavy tail, to "
        sentences.append(
            "The 95% confidence interval is for the optimal model's value in the population. It "
            "came from inverting a test on the estimate's second-order expansion in the rows' "
            "influence. Where that expansion was in doubt and the training rows were at hand, the "
            "width was checked by Bayesian bootstrap refits. It was extended where needed to "
            f"{tails}include the mean over the models, and to reach zero if the variable's test "
            "gave p ≥ 0.05."
        )
    if known["unique"]:
        sentences.append(
            "A variable with p < 0.05 that was not significant was called masked if the share of "
            "the model's gain that was lost on refitting without it was over twice its share of "
            "importance, both over the models and in the optimal one, and otherwise minor."
        )
    return sentences


def methods(paragraphs: list[str], cite: Citations) -> Section:
    """The paragraphs, and the references that they cite."""
    return Section("Methods", [*paragraphs, Items(tuple(cite.cited), numbered=True)])
