import http.client
import re
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from mock_model import completion
from playwright.sync_api import expect
from using_app import ask, assert_shows, cohort, download, open_tab, press, run, upload

import shapleyvic as sv
from shapleyvic.app.uploads import MOST_BYTES

HOSTILE = "<script>window.hacked=1</script><img src=x onerror='window.hacked=1'>"


def test_upload_to_report(visit, tmp_path, temporary):
    page, data = visit(), cohort()
    upload(page, data)
    expect(page.get_by_label("Role of patient_id")).to_have_value("ignore")
    page.get_by_label("Role of diabetes").select_option("ignore")
    page.get_by_label("sex is sensitive").check()
    run(page, "stroke")
    predictors = ["age", "bmi", "smoking_status", "sex"]
    assert_shows(page, sv.analyze(data, "stroke", predictors))

    page.locator("[name=epsilon]").select_option("0.15")
    expect(page.locator("#heading")).to_contain_text("epsilon 0.15")
    assert_shows(page, wider := sv.analyze(data, "stroke", predictors, epsilon=0.15))

    for part, words in {"selection": "bmi", "fairness": "sex", "stability": "bmi"}.items():
        open_tab(page, part)
        if part == "stability":
            page.get_by_label("Samples", exact=True).fill("10")
        press(page, f"Run {part}")
        expect(page.locator(f"#{part}_section")).to_contain_text(words)

    report = download(page, "Report", tmp_path).read_text(encoding="utf-8")
    assert all(re.search(f"<h2>[^<]*{x}", report, re.I) for x in ("selec", "fairness", "stability"))
    saved = sv.load(download(page, "Saved result", tmp_path))
    pd.testing.assert_frame_equal(saved.values, wider.values)
    assert saved.ensemble.regression.data is None
    assert not [path for path in temporary.rglob("*") if path.is_file()]

    script = download(page, "Python script", tmp_path).read_text(encoding="utf-8")
    assert all(x in script for x in ("'cohort.csv'", "epsilon=0.15", "stability=stability"))


def test_question_to_counterfactual(visit, model):
    page, data = visit(), cohort()
    upload(page, data)
    page.get_by_label("Role of diabetes").select_option("ignore")
    run(page, "stroke")
    open_tab(page, "Patient")
    fit = sv.fit_regression(data, "stroke", ["age", "bmi", "smoking_status", "sex"])
    row = (fit.predict(data) - 0.5).abs().idxmin()
    patient = data.loc[[row]]
    page.locator("#pick [name=row]").fill(str(row + 1))
    press(page, "Pick this patient")
    expect(page.locator("#risk")).to_contain_text(f"stroke {fit.predict(patient).item():.2%}")

    ask(page, "what values can smoking status take?")
    expect(page.locator("#reply")).to_contain_text("current, former, never")
    # An answer may be about the patient, so it goes when the form changes.
    expect(page.get_by_label("Rule for sex")).to_have_value("fixed")
    page.get_by_label("Rule for age").select_option("free")
    expect(page.locator("#reply")).to_be_empty()
    ask(page, "only bmi can change")
    expect(page.get_by_label("Rule for age")).to_have_value("fixed")
    ask(page, "BMI between 22 and 27")
    expect(page.get_by_label("Upper limit of bmi")).to_have_value("27")
    press(page, "Undo")
    expect(page.get_by_label("Upper limit of bmi")).to_have_value("")
    expect(page.get_by_label("Rule for age")).to_have_value("fixed")
    model.body = completion({"action": "unknown"})
    ask(page, "make her younger")
    expect(page.locator("#reply")).to_contain_text("changed nothing")
    expect(page.locator("#findings")).to_contain_text("Which way may bmi change?")
    ask(page, "bmi can only go down and get the risk below 30%")
    expect(page.locator("#findings")).to_contain_text("below 30%")

    # With only BMI free, the answer is the highest BMI that is on target.
    grid = patient.loc[[row] * 400].assign(bmi=np.arange(100, 500) / 10).reset_index()
    best = grid[fit.predict(grid) < 0.3].tail(1)
    option = page.locator(".cards .option")
    expect(option).to_contain_text(f"bmi: {patient.bmi.item():g} → {best.bmi.item():g}")
    expect(option).to_contain_text(f"{fit.predict(best).item():.2%}")
    page.locator(".front circle").first.click()
    expect(page.locator("#point_card")).to_contain_text("No change")

    page.get_by_label("Value of bmi").fill("27,5")
    page.keyboard.press("Enter")
    expect(page.locator("#search_status")).to_contain_text("must be a number")
    expect(option).to_have_count(0)
    page.get_by_label("Value of bmi").fill("35")
    page.keyboard.press("Enter")
    expect(page.locator("#point_card")).to_contain_text("bmi: 35 →")

    open_tab(page, "Data")
    page.locator("[name=outcome]").select_option(label="diabetes")
    page.get_by_label("Role of stroke").select_option("ignore")
    run(page, "diabetes")
    open_tab(page, "Patient")
    expect(page.locator("#point_card")).to_contain_text("Risk of diabetes")
    page.get_by_role("checkbox", name="stroke (event: 1) in cohort.csv").check()
    expect(page.locator("#point_card")).to_contain_text(re.compile("stroke.*diabetes", re.S))
    expect(page.locator("#point_card")).to_contain_text("bmi: 35 →")
    expect(page.get_by_label("Rule for age")).to_have_value("fixed")


def test_bad_files_and_settings_get_a_message_in_place(visit, tmp_path):
    page = visit()
    upload(page, b"PK\x03\x04 not a workbook", "broken.xlsx")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read 'broken.xlsx'")
    with (huge := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MOST_BYTES + 1)
    page.locator("[type=file]").set_input_files(huge)
    expect(page.get_by_role("alert")).to_contain_text("limit of 500 MB")

    upload(page, cohort().rename(columns={"bmi": "Größe"}).to_csv(index=False).encode("cp1252"))
    expect(page.get_by_role("alert")).to_contain_text("encoding")
    press(page, "Go to “Encoding”")
    page.keyboard.type("cp1252")
    press(page, "Read it again")
    expect(page.get_by_label("Role of Größe")).to_be_visible()
    press(page, "Run the analysis")
    expect(page.get_by_role("alert")).to_contain_text("Choose the outcome")
    page.locator("[name=outcome]").select_option(label="smoking_status")
    press(page, "Run the analysis")
    expect(page.get_by_role("alert")).to_contain_text("has the labels")
    press(page, "Go to “Order of levels”")
    for place, level in enumerate(["never", "former", "current"], start=1):
        page.get_by_role("textbox", name=level).fill(str(place))
    run(page, "smoking_status")
    expect(page.locator("#heading")).to_contain_text("never < former < current")


def test_a_hostile_name_stays_text(visit, tmp_path):
    page = visit()
    data = cohort().rename(columns={"bmi": HOSTILE, "stroke": "<script>"})
    upload(page, data.replace({"former": f"{HOSTILE}'\""}), "<b>'\"x.csv")
    page.get_by_label("smoking_status is sensitive").check()
    run(page, "<script>")
    expect(page.locator("#summary")).to_contain_text(HOSTILE)
    open_tab(page, "Fairness")
    press(page, "Run fairness")
    expect(page.locator("#fairness_section")).to_contain_text(HOSTILE)
    compile(download(page, "Python script", tmp_path).read_text(encoding="utf-8"), "script", "exec")
    open_tab(page, "Patient")
    page.locator("#pick [name=row]").fill("1")
    press(page, "Pick this patient")
    expect(page.locator("#risk")).to_contain_text("Risk now: <script>")
    ask(page, f"let {HOSTILE} change")
    expect(page.get_by_label(f"Rule for {HOSTILE}")).to_have_value("free")
    assert page.locator("main script, main b, main img[src=x]").count() == 0
    assert page.evaluate("window.hacked") is None


def test_two_visitors_at_once_and_cancelling(visit):
    one, two = visit(), visit()
    first, second = cohort(1), cohort(2).rename(columns={"bmi": "waist"})
    upload(one, b"Ward 7,,\n\n" + first.to_csv(index=False).encode())
    upload(two, second)
    expect(one.locator("#table")).to_contain_text("names are in row 3")
    run(one, "stroke")
    open_tab(one, "Stability")
    one.get_by_label("Samples", exact=True).fill("5000")
    press(one, "Run stability")
    expect(one.locator("#stability_progress")).to_have_attribute("max", re.compile(r"\d"))
    run(two, "stroke")
    assert_shows(two, sv.analyze(second, "stroke", quiet=True))
    assert not re.search("in row 3|bmi", two.locator("main").text_content())
    press(one, "Cancel")
    expect(one.locator("#stability_status")).to_have_text("Cancelled.")
    open_tab(one, "Importance")
    assert_shows(one, sv.analyze(first, "stroke", quiet=True))


def test_by_keyboard_at_phone_width(visit):
    page = visit(viewport={"width": 360, "height": 700})

    def activate(name, key="Tab"):
        target = page.get_by_role("button", name=name).or_(page.get_by_role("textbox", name=name))
        expect(target).to_be_visible()
        for _ in range(90):
            if target.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press(key)
        pytest.fail(f"the keyboard does not reach {name}")

    def fits():
        return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    for name in ("Use the demo", "Run the analysis"):
        activate(name)
        assert fits()
        page.keyboard.press("Enter")
    expect(page.locator("#plot img")).to_be_visible()
    expect(page.get_by_role("tab", name="Results")).to_be_focused()
    assert fits()
    page.keyboard.press("ArrowRight")
    activate("Row")
    page.keyboard.type("1\n")
    expect(page.locator("#risk strong")).to_be_in_viewport()
    activate("Question", "Shift+Tab")
    page.keyboard.type("let wt71 change\n")
    expect(page.get_by_label("Rule for wt71")).to_have_value("free")
    assert fits()


def test_a_language_model_is_named_and_its_guess_waits_for_a_click(visit, model):
    page = visit()
    open_tab(page, "Patient")
    press(page, "Use the demo's models")
    expect(page.get_by_text(f"goes to small at {model.endpoint.url}")).to_be_visible()
    model.body = completion({"action": "free", "variables": ["wt71"]})
    ask(page, "diets sometimes work")
    expect(page.get_by_label("Rule for wt71")).to_have_value("fixed")
    press(page, "Make this change")
    expect(page.get_by_label("Rule for wt71")).to_have_value("free")
    model.body = "nonsense"
    ask(page, "anything odd?")
    expect(page.locator("#reply")).to_contain_text("Nothing was changed")


def status(url, method="GET", path="/", **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    code = connection.getresponse().status
    connection.close()
    return code


def test_only_its_own_page_is_served(url):
    assert urlsplit(url).hostname == "127.0.0.1"
    assert status(url) == status(url, Origin=url.rstrip("/")) == 200
    assert status(url, Host="rebound.example") == status(url, Host="[") == 403
    socket = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec_WebSocket_Key": "c2l4dGVlbiBieXRlcyEhIQ==",
        "Sec_WebSocket_Version": "13",
    }
    assert status(url, path="/websocket/", Origin=url.rstrip("/"), **socket) == 101
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert status(url, path="/websocket/", Origin=origin, **socket) == 403
    assert status(url, "POST", "/upload/unknown") == 404
    assert status(url, "POST", "/upload/unknown", Content_Length=str(MOST_BYTES + 1)) == 413
