"""The subsample experiment of Ning et al. (2024) on NHEFS, and the known-truth study."""

from pathlib import Path

import click
import pandas as pd

import shapleyvic as sv
from shapleyvic.cli import options
from shapleyvic.cli.output import plain_messages
from shapleyvic.plots.style import offscreen, save_figure


def subsample_experiment(output: Path, repeats: int) -> None:
    """As in the paper: 250 models, trained on ever fewer rows and explained on the same 40%."""
    data = sv.examples.nhefs()
    test = data.groupby("death").sample(frac=0.4, random_state=0)
    for method in ("calibrated", "published"):
        study = sv.simulation.subsample(
            data.drop(test.index),
            "death",
            explain_on=test,
            method=method,
            n_models=250,
            repeats=repeats,
            checkpoint=output / f"subsample_{method}.jsonl",
            quiet=True,
        )
        print(study, end="\n\n")
        sv.write_table(study.summary(), output / f"subsample_{method}.csv")
        save_figure(study.plot_heatmap(), output / f"subsample_{method}_heatmap.png")
        save_figure(study.plot_panels(), output / f"subsample_{method}_panels.png")


def known_truth_study(output: Path, cohorts: int, learners: bool) -> None:
    """The scenarios of `sv.simulation.SCENARIOS` with a regression, or else with a learner."""
    scenarios = [each for each in sv.simulation.SCENARIOS if bool(each.model) == learners]
    path = output / ("known_truth_learners" if learners else "known_truth")
    study = sv.simulation.known_truth(
        scenarios, repeats=cohorts, checkpoint=path.with_suffix(".jsonl")
    )
    summary = study.summary()
    means = summary.groupby("rule").mean().filter(regex="(?<!_se)$").T
    tables = markdown_table(summary) + f"\nMeans over the scenarios:\n\n{means.round(3)}\n"
    print(study.describe(), tables, *study.notes, sep="\n\n")
    path.with_suffix(".md").write_text(tables, encoding="utf-8")
    sv.write_table(summary, path.with_suffix(".csv"))
    save_figure(study.plot_rates(), path.with_suffix(".png"), dpi=110)


def p_value_study(output: Path, fits: int) -> None:
    """How often a null has p < 0.05 with clusters or weights, which bounds the false positives.

    It needs no importances, and so affords many more cohorts.
    """
    rates = {}
    for scenario in sv.simulation.SCENARIOS:
        if scenario.clusters or scenario.informative_weights:
            roles = scenario.keywords | {"shapes": "auto", "quiet": True}
            del roles["criterion"], roles["epsilon"]
            models = (sv.fit_regression(scenario.generate(seed), **roles) for seed in range(fits))
            found = pd.Series(
                [x.p_values().reindex(scenario.nulls).lt(0.05).mean() for x in models]
            )
            rates[scenario.name] = _with_error(found.mean(), found.sem())
    table = _markdown({"Useless variables with p < 0.05": pd.Series(rates)})
    print(table)
    (output / "p_values.md").write_text(table, encoding="utf-8")


def markdown_table(summary: pd.DataFrame) -> str:
    """The table of docs/calibration.md, in percentages."""
    default, published = (summary.xs(rule, level="rule") for rule in ("calibrated", "published"))
    shares = {
        "Power": default["power"],
        "Coverage": default["ci_coverage"],
        "Published rule's false positives": published["false_positives"],
    }
    errors = default["false_positives"].combine(default["false_positives_se"], _with_error)
    rounded = {title: (100 * x).map("{:.0f}".format) for title, x in shares.items() if x.count()}
    return _markdown({"False positives": errors} | rounded)


def _with_error(share: float, error: float) -> str:
    return f"{100 * share:.1f} ± {100 * error:.1f}"


def _markdown(cells: dict[str, pd.Series]) -> str:
    table = pd.DataFrame(cells).rename_axis("Scenario").reset_index()
    lines = [table.columns, ["---"] + ["--:"] * len(cells), *table.to_numpy()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


@click.command()
@click.option("--output", type=Path, default=Path(__file__).parent / "output", help="The folder.")
@click.option("--repeats", type=click.IntRange(0), default=50, help="Subsamples of each size: 50.")
@click.option("--cohorts", type=click.IntRange(0), default=200, help="For each scenario: 200.")
@click.option("--learners", is_flag=True, help="Take the learners' scenarios instead.")
@click.option("--fits", type=click.IntRange(0), default=400, help="Of each design, for p: 400.")
@options.scheduler
def main(output: Path, repeats: int, cohorts: int, learners: bool, fits: int) -> None:
    """Run the studies, or resume them. A count of 0 skips its study."""
    with plain_messages(), offscreen():
        output.mkdir(parents=True, exist_ok=True)
        if repeats:
            subsample_experiment(output, repeats)
        if cohorts:
            known_truth_study(output, cohorts, learners)
        if fits:
            p_value_study(output, fits)
    print(f"Wrote the tables and figures in {output}")


if __name__ == "__main__":
    main()
