"""`shapleyvic fairness`: sensitive variables, an audit by group, and the fairest model."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from shapleyvic.cli import options, output, reading
from shapleyvic.cli.wording import with_options
from shapleyvic.notes import Note


@click.command()
@options.table
@options.roles
@options.design
@click.option("--horizon", type=float, help="Judge risks by this time, in the units of --time.")
@options.names_option("--sensitive", required=True, help="The columns that define the groups.")
@options.cuts(help="Bands of a sensitive number, such as age=40,65. Default: thirds.")
@options.risk_threshold
@click.option(
    "--min-count",
    type=click.IntRange(1),
    help="Rows that a group's rate needs to count towards a gap. Default: 20.",
)
@click.option(
    "--allow-reversal",
    is_flag=True,
    help="Let the fairest model reverse a sensitive variable's effect, as FAIM does.",
)
@options.sampling
@click.option("--plot", type=options.FIGURE, help="Draw each model's loss against its gap.")
@click.option("--plot-groups", type=options.FIGURE, help="Draw each group's true positive rate.")
@click.option(
    "--table",
    type=click.Choice(["check", "groups", "gaps", "ranges", "test", "coefficients"]),
    help="Print this table alone. Default: all, or groups for CSV.",
)
@options.report
@options.labels
@options.format
def fairness(
    format: str,
    table: str | None,
    plot: Path | None,
    plot_groups: Path | None,
    report: Path | None,
    allow_reversal: bool,
    **given: Any,
) -> None:
    """Audit a model by group, and find the fairest near-optimal one.

    Fits a regression to a random half of FILE and audits it on the other half. One
    quarter then chooses the fairest near-optimal model, and the last quarter tests it.
    """
    import numpy as np
    import pandas as pd

    import shapleyvic as sv
    from shapleyvic.fairness.searching import BEST_FITTING
    from shapleyvic.fairness.splitting import positions
    from shapleyvic.models.evaluation import check_threshold
    from shapleyvic.models.predictor import require_event_by
    from shapleyvic.models.prepare import prepare

    reading.protect([given["file"], given["labels"]], [plot, plot_groups, report])
    labels = reading.pop_labels(given)
    # An excluded column stays in the table: the model may not read it, but the audit can.
    sensitive, exclude = given.pop("sensitive"), given.pop("exclude")
    settings = {key: given.pop(key) for key in ("cuts", "threshold", "min_count", "horizon")}
    settings = {key: value for key, value in settings.items() if value is not None}
    check_threshold(settings["threshold"])
    data, keywords = reading.load(given)
    sensitive = [reading.as_in_header(name, data) for name in sensitive]
    # The whole table's sample knows its clusters, named or found, and so keeps them whole.
    sampling = ("method", "epsilon", "n_models", "seed")
    roles = {key: value for key, value in keywords.items() if key not in sampling}
    roles |= {"exclude": exclude} if exclude else {}
    design = prepare(data, **roles).design
    outcome = design.outcome
    require_event_by(outcome, settings.get("horizon"), "A fairness audit")
    parts = positions(design, keywords["seed"])
    train, validation, test = (data.iloc[rows] for rows in parts)
    held_out = data.iloc[np.union1d(*parts[1:])]

    # Half of a survey may leave a stratum with one unit. Pooling the strata errs on the safe side.
    if stratum := keywords.pop("survey_strata", None):
        if keywords.get("cluster"):
            keywords["cluster"] = [*keywords["cluster"], stratum]
        if stratum not in keywords.get("predictors", ()):
            exclude = [*(exclude or ()), stratum]
    result = sv.analyze(train, exclude=exclude, **keywords)
    output.show_notes(result.notes)
    check = sv.fairness.check(result, sensitive)
    audit = sv.fairness.audit(result, held_out, sensitive, quiet=True, **settings)
    tables = {"check": check, "groups": audit.groups, "gaps": audit.gaps}
    texts = [f"Sensitive variables\n{check.to_string(na_rep='-', float_format='{:.4g}'.format)}"]
    texts.append(f"The best-fitting model: {audit}")
    notes, found = list(audit.notes), None
    try:
        found = sv.fairness.search(
            result,
            validation,
            test,
            sensitive,
            allow_reversal=allow_reversal,
            quiet=True,
            **settings,
        )
    except sv.DataError as error:
        if table not in (None, *tables):
            raise
        reason = with_options(str(error))
        notes.append(Note("no_search", "No search for a fairer model. {reason}", reason=reason))
        output.show_notes(notes[-1:])
    else:
        pair = {"optimum": result.ensemble.optimum, "fairest": found.fairest.coefficients}
        coefficients = pd.DataFrame(pair, result.ensemble.optimum.index).rename_axis("term")
        tables |= {"ranges": found.ranges, "test": found.summary(), "coefficients": coefficients}
        shown = coefficients.rename(columns=BEST_FITTING).to_string(na_rep="-")
        texts += [str(found), f"Coefficients\n{shown}"]
        notes += found.notes

    about = {"outcome": outcome.describe(), "threshold": audit.threshold, "notes": notes}
    if found is not None:
        about["fairest"] = {key: getattr(found.fairest, key) for key in ("without", "threshold")}
    if table or format == "csv":
        output.show_notes(notes)
        output.show_table(tables[table or "groups"], format, None, **about)
    else:
        about |= {name: each for name, each in tables.items() if name != "groups"}
        output.show_table(audit.groups, format, "\n\n".join(texts), **about)
    if report:
        split = roles | {"seed": keywords["seed"]}
        written = result.report(report, fairness=[check, audit, found], split=split, labels=labels)
        output.status(f"Wrote {written}")
    output.write_plot(partial(audit.plot, labels=labels), plot_groups)
    if found is not None:
        output.write_plot(partial(found.plot, labels=labels), plot)
    elif plot:
        raise sv.DataError(f"{plot.name} was not drawn, because it needs the search. {reason}")
