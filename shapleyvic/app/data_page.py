"""The Data page: a file or the demo, the columns' roles, and the run."""

from contextlib import suppress
from dataclasses import dataclass, field

from shiny import reactive, ui

from shapleyvic.app import jobs, results_page, role_settings, roles, tables, uploads, wording
from shapleyvic.app import widgets as w
from shapleyvic.app.fields import Form, first
from shapleyvic.app.state import SessionState, new_stamp
from shapleyvic.app.study import Study
from shapleyvic.app.tables import UploadedTable
from shapleyvic.errors import DataError

_DECIMALS = {"": "from the file", ".": "point: 1.5", ",": "comma: 1,5"}


@dataclass(frozen=True)
class _Opened:
    """A table, and what its form of roles starts with."""

    table: UploadedTable
    given: Form
    stamp: str = field(default_factory=new_stamp)


def layout() -> ui.TagList:
    chooser = w.tags.input(
        w.UNBOUND,
        type="file",
        class_="form-control",
        data_most=uploads.MOST_BYTES,
        data_too_large=uploads.TOO_LARGE,
    )
    return ui.TagList(
        w.form(
            "reading",
            w.hidden("token", ""),
            w.hidden("name", ""),
            w.row(
                w.field("A table: CSV, Excel, Parquet, Stata, SPSS or SAS", chooser),
                w.button("Use the demo", "demo"),
            ),
            w.hint(
                "One row for each patient; or a saved result. The file stays in the app's memory "
                "until you leave."
            ),
            jobs.place("read"),
            ui.output_ui("sheet_list"),
            w.tags.details(
                w.tags.summary("If the file is misread"),
                w.row(
                    w.field("Encoding", w.text("encoding", placeholder="such as cp1252")),
                    w.field("Decimal mark", w.choice("decimal", _DECIMALS)),
                    w.button("Read it again"),
                ),
            ),
        ),
        ui.output_ui("table"),
    )


def serve(state: SessionState, received: uploads.Uploads) -> None:
    session = state.session
    opened = reactive.Value[_Opened | None](None)
    typed = reactive.Value[Form]({})
    outcome = reactive.Value[tuple[UploadedTable, str] | None](None)
    sheets = reactive.Value[tuple[list[str], str]](([], ""))

    def explain(message: str) -> ui.TagChild:
        now = opened()
        return wording.problem(message) if now is None else roles.problem(now.table, message)

    reading, running = jobs.Job(session, "read"), jobs.Job(session, "run", explain=explain)
    token = received.admit()
    session.on_ended(lambda: received.forget(token))
    state.fill("reading", {"token": [token]})

    def take(table: UploadedTable, form: Form) -> None:
        """Tell the other pages what the form of roles now holds."""
        typed.set(form)
        name = role_settings.column(table, form, "outcome")
        if (chosen := None if name is None else (table, name)) != outcome():
            outcome.set(chosen)
        if (ticked := role_settings.sensitive(table, form)) != state.sensitive():
            state.sensitive.set(ticked)
        state.asked.set((table, None))
        with suppress(DataError):  # It is shown when the user runs the analysis.
            state.asked.set((table, role_settings.read(table, form)))

    def open_table(table: UploadedTable, given: Form | None = None) -> None:
        if given is None:
            before = opened()
            given = typed() if before and _alike(before.table, table) else {}
        running.show(None)
        opened.set(_Opened(table, given))
        take(table, given)

    def show(study: Study) -> None:
        state.show(study)
        results_page.come_to_front()

    @state.on("uploading", reading)
    def _uploading(form: Form) -> None:
        sheets.set(([], ""))
        failure = first(form, "failure")
        reading.show(w.problem(failure) if failure else ui.p("Uploading…"))

    @state.on("reading", reading)
    def _read(form: Form) -> None:
        name, content, now = first(form, "name"), received.files[token], opened()
        if not name:
            raise DataError("Choose a file first.")
        if name.lower().endswith(".svic"):
            on_show = None if now is None else now.table
            reading.start("Opening", lambda: Study.open(name, content, on_show), show)
            return
        options = {key: first(form, key) for key in ("sheet", "encoding", "decimal")}
        options = {key: value for key, value in options.items() if value}

        def work() -> tuple[UploadedTable | None, list[str]]:
            try:
                table = tables.read(name, content, options)
            except DataError as error:
                if "Several sheets" not in str(error):
                    raise
                table = None
            return table, tables.sheets(name, content)

        def done(new: tuple[UploadedTable | None, list[str]]) -> None:
            table, names = new
            sheets.set((names, options.get("sheet", "")))
            if table is None:
                reading.show(w.warning(f"Several sheets of {name} hold data. Choose one."))
            else:
                open_table(table)

        reading.start("Reading", work, done)

    @state.on("demo", reading)
    def _demo(_: Form) -> None:
        def done(table: UploadedTable) -> None:
            open_table(table, roles.preset(table, "death", ["sex", "race"]))

        reading.start("Reading", tables.demo, done)

    @state.on("roles", running)
    def _roles(form: Form) -> None:
        now = opened()
        if now is None or first(form, "stamp") != now.stamp:
            return
        take(now.table, form)
        if "changed" in form:
            return
        settings = role_settings.read(now.table, form)
        ticked, last = state.sensitive(), state.study()
        epsilon = last.epsilon if last and last.file == now.table.name else "auto"
        if same := state.earlier(now.table, settings, epsilon):
            running.show(None)
            show(same)
        else:
            running.start(
                "Analysing", lambda: Study.run(now.table, settings, ticked, epsilon), show
            )

    @state.output
    def sheet_list() -> ui.TagChild:
        names, chosen = sheets()
        if len(names) < 2:
            return None
        options = {"": "choose…"} | {name: name for name in names}
        return w.row(w.field("Sheet", w.choice("sheet", options, chosen, data_submits=True)))

    @state.output
    def table() -> ui.TagChild:
        if (now := opened()) is None:
            return None
        rows, columns = now.table.data.shape
        return ui.TagList(
            ui.h2(f"{rows:,} rows and {columns:,} columns in {now.table.name}"),
            wording.notes(now.table.notes),
            roles.draw(now.table, now.stamp, now.given),
        )

    @state.output
    def outcome_levels() -> ui.TagChild:
        if (chosen := outcome()) is None:
            return None
        with reactive.isolate():
            return roles.draw_levels(*chosen, typed())


def _alike(old: UploadedTable, new: UploadedTable) -> bool:
    """Whether roles, which go by the positions of columns and labels, fit a corrected table."""
    return old.columns[["kind", "values"]].equals(new.columns[["kind", "values"]])
