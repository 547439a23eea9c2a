import json
from dataclasses import replace

import labelled_requests
import pytest
from mock_model import completion, mock_model

from shapleyvic import DataError
from shapleyvic.app.plan import Entry, Plan, Variable
from shapleyvic.app.questions.database import select
from shapleyvic.app.questions.endpoint import Endpoint

VARIABLES = {
    "age": Variable("age", None, 20, 90, 22, 88),
    "smoking": Variable(
        "smoking", ("never", "former", "rare label"), choices=("never",), ordered=False
    ),
    "bmi": Variable("bmi", None, 15, 50, 17, 45),
}
PLAN = Plan(VARIABLES, {"age": Entry(61.0), "bmi": Entry(31.4159), "smoking": Entry("former")})
SUMMARIES = labelled_requests.MODELS.summaries


def ask(question, endpoint=None, plan=PLAN):
    return labelled_requests.ask(question, endpoint, plan)


def after(*questions, plan=PLAN):
    for question in questions:
        plan = ask(question, plan=plan).plan
    return plan


def test_lookups():
    assert list(ask("top 2 variables").tables[0]["variable"]) == ["bmi", "age"]
    assert (
        ask("what values can smoking take?").tables[0].at[0, "levels"]
        == "never, former, rare label"
    )
    assert list(ask("what is her age?").tables[0]["value"]) == [61]


def test_changes_become_the_librarys_constraints():
    plan = PLAN
    for question in ("fix age and bmi", "bmi at most 27", "bmi at least 22", "bmi must not rise"):
        plan = ask(question, plan=plan).plan
    assert plan.constraints() == {
        "fixed": ["age"], "bounds": {"bmi": (22, 27)}, "directions": {"bmi": "down"},
    }  # fmt: skip
    assert Plan.from_form(VARIABLES, plan.to_form()) == plan


def test_a_value_a_limit_and_the_risk_are_each_answered_as_such():
    plan = after("bmi at least 22", "her bmi is unknown")
    assert ask("What is her BMI?", plan=plan).tables[0].to_numpy().tolist() == [["bmi", "unknown"]]
    (limits,) = ask("What are the limits on BMI?", plan=plan).tables
    assert limits.at[0, "rule"] == "may change, to at least 22 and at most 45 (the default)"
    assert ask("what is her risk?").tables[0].to_numpy().tolist() == [["stroke", "12.50%"]]
    assert ask("what is her risk?", plan=plan).tables[0].at[0, "estimated without"] == "bmi"
    assert not ask("what is her risk if she quits smoking?").tables


@pytest.mark.parametrize("freeing", ["only age and bmi can change", "unlock everything"])
def test_freeing_keeps_directions(freeing):
    plan = after("age and bmi can only go down", freeing)
    assert plan.constraints()["directions"] == {"age": "down", "bmi": "down"}
    assert "Now bmi may only fall" in ask("let bmi change", plan=plan).result


@pytest.mark.parametrize(
    ("rule", "allowed", "refused"),
    [("fixed", "down", "fixed"), ("free", "down", "up"), ("up", "either", "up"),
     ("either", "either", "up"), ("down", "down", "fixed")],
)  # fmt: skip
def test_allowing_only_adds_and_refusing_only_takes_away(rule, allowed, refused):
    plan = Plan(VARIABLES, {"bmi": Entry(30.0, rule)})
    assert after("I can lower my bmi", plan=plan).entry("bmi").rule == allowed
    assert after("I can't lower my bmi", plan=plan).entry("bmi").rule == refused


def test_a_relative_limit_needs_a_value_and_stays_in_the_default_range():
    assert after("bmi is 40", "let bmi vary by 25%").constraints()["bounds"] == {"bmi": (30, 45)}
    assert "Enter it first" in ask("let bmi vary by 10%", plan=Plan(VARIABLES)).problem


@pytest.mark.parametrize(
    "question",
    [
        "Keep glucose above 4 mmol/l", "glucose in mmol/L at least 4", "her glucose is 60mmol/l",
        "glucose can fall by 2 mmol/l", "glucose between 4 mmol/l and 100",
        "age is 50 and glucose is 5 mmol/l",
    ],
)  # fmt: skip
def test_a_unit_is_applied_only_if_it_is_known_to_be_the_datas(question):
    def reply(label):
        glucose = Variable("glucose", None, 3, 199, 3, 190, label=label)
        return ask(question, plan=Plan(VARIABLES | {"glucose": glucose}, {"glucose": Entry(9.0)}))

    assert "runs from 3 to 199. Is its unit “mmol/L”?" in reply("").offered
    assert "age" not in reply("").offered
    assert "“mg/dL”, not “mmol/L”" in reply("Glucose (mg/dL)").problem
    assert reply("Glucose (mmol/l)").plan and not reply("Glucose (mmol/l)").offered


def test_a_value_that_the_table_never_holds_waits_for_a_yes():
    assert "same unit?" in ask("her bmi is 310").offered
    assert "1 for yes" in labelled_requests.ask("hypertension is 2").problem


@pytest.mark.parametrize(
    ("question", "suggestion"),
    [
        ("bmi ought never to creep past 28", "Keep bmi below 28"),
        ("a bit of wiggle room for bmi, say 5%", "Let bmi vary by 5%"),
        ("I want to fix my bmi", "Keep bmi fixed"),
        ("smoking can only go down", "smoking can change to never"),
        ("somehow shrink the risk under 15%", "Get the risk below 15%"),
        ("sing a song", None),
    ],
)
def test_what_is_not_read_is_answered_with_the_nearest_requests(question, suggestion):
    suggestions = ask(question).suggestions
    assert suggestions and suggestion in (*suggestions, None)
    assert not any(ask(request).problem for request in suggestions)


def test_no_suggestion_drops_a_numbers_unit():
    assert not any("40" in request for request in ask("age under 40 moons").suggestions)
    with_numbers = [x for x in ask("age roughly 40 months").suggestions if "40" in x]
    assert with_numbers and all("40 months" in request for request in with_numbers)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("fix age and give me 500 options", "1 to 10"),
        ("smoking between 1 and 2", "is a category"),
        ("smoking can only go down", "no order"),
        ("bmi under 7", "Check the units"),
        ("risk below 120%", "between 0% and 100%"),
        ("fix age " * 50, "at most 300"),
    ],
)
def test_an_invalid_change_changes_nothing(question, message):
    reply = ask(question)
    assert reply.plan is None and message in reply.problem


@pytest.mark.parametrize("typed", ["27,5", "nan", "1e999", "__import__('os')"])
def test_a_mistyped_value_is_not_taken_as_missing(typed):
    with pytest.raises(DataError, match="value of 'bmi' must be a number"):
        Plan.from_form(VARIABLES, PLAN.to_form() | {"value-2": [typed]})


MANY = ", ".join(f"patient t{i}" for i in range(25))


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM patient", "UPDATE patient SET value = 1", "DROP TABLE patient",
        "INSERT INTO patient SELECT * FROM patient", "CREATE TEMP TABLE t AS SELECT * FROM patient",
        "ATTACH 'other.db' AS other", "VACUUM INTO 'copy.db'", "PRAGMA database_list",
        "SELECT * FROM pragma_database_list, patient", "SELECT * FROM sqlite_master, patient",
        "SELECT * FROM patient; SELECT 1", "SELECT load_extension('x') FROM patient",
        "SELECT zeroblob(1e9) FROM patient", "SELECT 'made up'", "", "SELECT\0",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT * FROM n, patient",
        f"SELECT count(*) FROM {MANY}", f"SELECT t0.value FROM {MANY}",
        f"SELECT group_concat(t0.variable) FROM {MANY}",
    ],
)  # fmt: skip
def test_only_bounded_reading_is_allowed(sql, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DataError, match="refused"):
        select(PLAN, SUMMARIES, sql)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def model():
    with mock_model() as server:
        yield server


def test_a_free_question_becomes_a_query_and_no_value_is_sent(model, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "another-account")
    sql = "SELECT variable FROM importances WHERE importance > 0.15"
    model.body = completion({"action": "select", "sql": sql})
    reply = ask("which importances exceed 0.15?", model.endpoint)
    assert reply.by_model and sql in reply.understood
    assert list(reply.tables[0]["variable"]) == ["bmi", "age"]
    (heard,) = model.heard
    assert "CREATE TABLE patient" in heard and "exceed 0.15" in heard
    assert not any(
        secret in heard for secret in ("31.4", "former", "rare label", "another-account")
    )


@pytest.mark.parametrize("key", [None, "our-key"])
def test_no_setting_of_an_openai_account_reaches_the_endpoint(model, monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "another-account")
    headers = ("Authorization", "X-Gateway-Key", "Cookie", "User-Agent", "Accept", "Host")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(f"{x}: another-account" for x in headers))
    model.body = completion({"action": "count", "n": 2})
    assert ask("something free", Endpoint(model.endpoint.url, "small", key)).offered
    (heard,) = model.heard
    assert "another-account" not in heard and "X-Gateway-Key" not in heard
    assert f"Authorization: Bearer {key or 'none'}\n" in heard


def test_what_the_parser_reads_is_not_sent(model):
    assert ask("keep age fixed", model.endpoint).plan.entry("age").rule == "fixed"
    assert ask("which variables matter most?", model.endpoint).tables
    assert not model.heard


def test_a_models_change_waits_unless_the_question_holds_it(model):
    model.body = completion({"action": "bounds", "variable": "bmi", "low": 22, "high": 27})
    grounded = ask("a comfy bmi would be 22 to 27", model.endpoint)
    assert grounded.plan.constraints()["bounds"] == {"bmi": (22, 27)} and not grounded.offered
    assert ask("a comfy bmi, please", model.endpoint).offered
    assert ask("the weather was 22 to 27", model.endpoint).offered
    for unit in ("stone", "kg", "%"):
        assert ask(f"a comfy bmi would be 22 to 27 {unit}", model.endpoint).offered


@pytest.mark.parametrize(
    "body",
    [
        "", "<html>", "{}", "[]", '{"choices": []}', completion(None), completion("Sure!"),
        completion({"action": "unknown"}), completion({}), completion({"action": "run"}),
        completion({"action": "select", "sql": "DROP TABLE patient"}),
        completion({"action": "fix", "variables": ["height"]}),
        completion({"action": "fix", "variables": []}), completion({"action": "count", "n": True}),
        completion({"action": "count", "n": 99}), completion({"action": "target", "risk": 10}),
        completion({"action": "bounds", "variable": "bmi", "low": 30, "high": 20}),
        completion({"action": "bounds", "variable": "bmi", "low": float("nan")}),
        completion({"action": "bounds", "variable": "bmi"}),
    ],
)  # fmt: skip
def test_nonsense_changes_nothing(model, body):
    model.body = body
    reply = ask("something free", model.endpoint)
    assert reply.problem and reply.plan is None and not reply.tables


@pytest.mark.parametrize("status", [307, 401, 500])
def test_a_failure_is_named_and_neither_retried_nor_followed(model, status):
    model.status = status
    assert str(status) in ask("something free", model.endpoint).problem
    assert len(model.heard) == 1


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "No model small for our-key"}},
        {"error": "No model small for our-key"},
        [{"error": {"message": "No model small for our-key"}}],
        {"detail": "No model small for our-key"},
    ],
)  # fmt: skip
def test_the_servers_explanation_is_shown_without_the_key(model, body):
    model.status, model.body = 404, json.dumps(body)
    problem = ask("something free", replace(model.endpoint, key="our-key")).problem
    assert "404: “No model small for [the key]”" in problem


def test_a_reasoning_model_is_neither_cut_off_nor_sent_what_it_refuses(model):
    model.refuses = ("max_tokens", "max_completion_tokens", "temperature")
    model.body = completion('<think>Two, then.</think>\n{"request": {"action": "count", "n": 2}}')
    assert ask("something free", model.endpoint).plan.count == 2
    model.body = json.dumps(
        {"choices": [{"finish_reason": "length", "message": {"content": None}}]}
    )
    assert "limit of tokens" in ask("something free", model.endpoint).problem


def test_a_trickle_times_out(model):
    model.trickles = True
    slow = Endpoint(model.endpoint.url, "small", timeout=0.3)
    assert "did not answer within 0.3 seconds" in ask("something free", slow).problem


@pytest.mark.parametrize(
    "url", ["localhost:11434", "http://me:key@localhost/", "http://localhost/?key=1"]
)
def test_an_endpoint_must_be_a_url_without_secrets(url):
    with pytest.raises(DataError):
        Endpoint(url, "small")


def test_two_meanings_change_nothing_without_a_yes(model):
    question = "I want to fix my bmi"
    assert "more than one meaning" in ask(question).problem
    model.body = completion({"action": "fix", "variables": ["bmi"]})
    assert ask(question, model.endpoint).offered


def test_labels_are_read_and_shown():
    labels = {"wt71": "Mass (kg)", "smokeyrs": "Years of smoking", "smokeintensity": "Cigarettes"}
    plan = Plan({name: labelled_requests.number(name, 1, 99, x) for name, x in labels.items()})
    assert ask("her mass is 70 kg", plan=plan).understood == "This patient's Mass (kg) is 70."
    assert "Keep Mass fixed" in ask("somehow freeze her mass", plan=plan).suggestions
    assert "could be 'smokeyrs', 'smokeintensity'" in ask("lock smoking", plan=plan).problem
