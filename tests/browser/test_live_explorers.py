"""`bands` and `schedule` in a real JupyterLab, driven through the browser."""

import re

import nbformat
import pytest
from lab_process import TIMEOUT, run_jupyterlab
from playwright.sync_api import expect

import survbook as sb
from survbook.datasets import load_imotor

MARKUP_NAME = "<b>$a$</b>"
IMAGE = ".jp-OutputArea [role=img]"
CELLS = [
    f"""import survbook as sb
from survbook import explore
from survbook.datasets import load_imotor
table = load_imotor()
motors = sb.WeibullAFT.fit_from_df(table, x_col="time", event_col="status", formula="temp")
odd = sb.CoxPH.fit(table.time, {{{MARKUP_NAME!r}: table.temp}}, event=table.status)
explore.bands(motors, {{"temp": 170}}).set(Time=5000)""",
    "plans = explore.schedule(motors).set(Period=24, Low=150, High=190)\nplans",
    f"explore.bands(odd, {{{MARKUP_NAME!r}: 240}})",
    """kelvin = table.assign(kelvin=table.temp + 273.15)
hot = sb.WeibullAFT.fit_from_df(kelvin, x_col="time", event_col="status", formula="I(1 / kelvin)")
explore.schedule(hot)""",
    "print('Taken out:', plans.schedule([0, 3000]).temp.tolist())",
]


@pytest.fixture(scope="module")
def motors():
    return sb.WeibullAFT.fit_from_df(
        load_imotor(), x_col="time", event_col="status", formula="temp"
    )


@pytest.fixture(scope="module")
def notebook_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab")
    (directory / "nbs").mkdir()
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, directory / "nbs/index.ipynb")
    with run_jupyterlab(directory) as url:
        yield url


@pytest.fixture(scope="module")
def cells(browser, notebook_url):
    """The notebook's cells, with the four explorers showing."""
    with browser.new_context(viewport={"width": 1280, "height": 3400}) as context:
        page = context.new_page()
        page.goto(notebook_url)
        page.get_by_text("| Idle").wait_for(timeout=TIMEOUT)
        cells = [page.locator(".jp-Notebook .jp-CodeCell").nth(k) for k in range(len(CELLS))]
        for cell in cells[:4]:
            run_cell(cell)
            cell.locator(IMAGE).wait_for(timeout=TIMEOUT)
        yield cells


def run_cell(cell):
    cell.locator(".cm-content").click()
    cell.page.keyboard.press("Control+Enter")


def press_slider_key(cell, label, key, press_count):
    handle = cell.locator(".widget-slider", has_text=label).locator(".noUi-handle")
    for _ in range(press_count):
        handle.press(key)


def type_text(cell, label, text):
    cell.get_by_label(label, exact=True).fill(text)
    cell.get_by_label(label, exact=True).press("Enter")


def get_slider_box(cell, label):
    return cell.locator(".widget-hbox", has_text=label).locator("input")


def type_slider_value(cell, label, text):
    get_slider_box(cell, label).fill(text)
    get_slider_box(cell, label).press("Enter")


def expect_text(cell, text):
    expect(cell.locator(".jp-OutputArea")).to_contain_text(text, timeout=TIMEOUT / 3)


def test_bands_responds_to_its_controls(cells, motors):
    cell = cells[0]
    expect_text(cell, f"{motors.sf(5000, {'temp': 170}):.4g}")
    previous_source = cell.locator(IMAGE).get_attribute("style")
    cell.get_by_label("Confidence bound").select_option(label="lower")
    cell.get_by_label("Interval method").select_option(label="profile")
    expect_text(
        cell, f"at least {motors.cb(5000, {'temp': 170}, bound='lower', method='profile'):.4g}"
    )
    assert cell.locator(IMAGE).get_attribute("style") != previous_source
    expect(cell).not_to_contain_text("Outside the data")
    press_slider_key(cell, "temp", "Home", 1)
    expect_text(cell, "(the data run from 150 to 220)")


def test_schedule_responds_to_its_controls(cells, motors):
    def format_median(path):
        return f"{float(f'{motors.qf_tvc(0.5, path):.4g}'):,g}"

    cell, rows = cells[1], cells[1].locator("tbody tr")
    cell.get_by_role("button", name="Pin for comparison").click()
    press_slider_key(cell, "Fraction of cycle", "ArrowLeft", 5)
    for row, hours in enumerate([6, 12]):
        cycle = sb.StepSchedule.cyclic([0, hours], {"temp": [190, 150]}, 24)
        expect(rows.nth(row)).to_contain_text(format_median(cycle), timeout=TIMEOUT / 3)

    cell.get_by_label("Schedule type").select_option(label="expression")
    expect(cell.get_by_label("Cycle period")).to_be_hidden(timeout=TIMEOUT / 3)
    type_text(cell, "Expression in t", "150 + t")
    expect_text(cell, "'150 + t' is not step-valued")
    type_text(cell, "Expression in t", MARKUP_NAME)
    expect_text(cell, MARKUP_NAME)

    cell.get_by_label("Schedule type").select_option(label="steps")
    type_text(cell, "Steps (time: value)", "0: 160, 2000: 200")
    expect_text(
        cell, format_median(sb.StepSchedule.from_changepoints([0, 2000], {"temp": [160, 200]}))
    )
    run_cell(cells[4])
    expect_text(cells[4], "Taken out: [160.0, 200.0]")


def test_bands_uses_typed_values(cells, motors):
    cell = cells[0]
    cell.get_by_label("Interval method").select_option(label="auto")
    cell.get_by_label("Confidence bound").select_option(label="lower")
    for label, text in {"temp": "101.5", "Time": "20000.5", "Confidence level": "0.975"}.items():
        type_slider_value(cell, label, text)
    lower = motors.cb(20000.5, {"temp": 101.5}, alpha_ci=0.025, bound="lower")
    expect_text(cell, f"With 97.5% confidence, at least {lower:.4g}.")
    expect_text(cell, "temp = 101.5")

    for text, message in {"95": "must be at most 0.999999", "0,9": "no commas"}.items():
        type_slider_value(cell, "Confidence level", text)
        expect_text(cell, message)
        expect(get_slider_box(cell, "Confidence level")).to_have_value("0.975")
    press_slider_key(cell, "Confidence level", "ArrowRight", 1)
    expect(get_slider_box(cell, "Confidence level")).to_have_value("0.99")
    expect_text(cell, "With 99% confidence")


def test_schedule_takes_an_eight_hour_shift_in_kelvin(cells):
    table = load_imotor().assign(kelvin=lambda rows: rows.temp + 273.15)
    model = sb.WeibullAFT.fit_from_df(table, "time", event_col="status", formula="I(1 / kelvin)")
    shift = sb.StepSchedule.cyclic([0, 8], {"kelvin": [463.15, 353.15]}, 24)
    cell = cells[3]
    type_text(cell, "Cycle period", "24")
    for label, text in {"Fraction of cycle": "8/24", "High": "463.15", "Low": "353.15"}.items():
        type_slider_value(cell, re.compile(f"^{label}"), text)
    expected = [f"{float(f'{life:.4g}'):,g}" for life in model.qf_tvc([0.1, 0.5], shift)]
    row = cell.locator("tbody tr").first
    expect(row.locator("td")).to_contain_text(expected, timeout=TIMEOUT / 3)
    expect(cell).not_to_contain_text("Computing", timeout=TIMEOUT / 3)


def test_schedule_shows_the_curve_before_its_band(cells):
    type_slider_value(cells[3], re.compile("^High"), "470")
    expect_text(cells[3], "Computing the confidence band")
    expect(cells[3]).not_to_contain_text("Computing", timeout=TIMEOUT / 3)


def test_table_values_are_aligned_with_their_headings(cells):
    get_right_edges = """row => [...row.children].slice(1).map(cell => {
        const text = document.createRange();
        text.selectNodeContents(cell);
        return text.getBoundingClientRect().right;
    })"""
    headings, *rows = (row.evaluate(get_right_edges) for row in cells[3].locator("tr").all())
    assert len(headings) == 3 and rows == [pytest.approx(headings, abs=1)] * 2


def test_column_name_is_escaped(cells):
    expect(cells[2].locator(".widget-label").first).to_have_text(MARKUP_NAME)
    expect_text(cells[2], f"{MARKUP_NAME} = 240")
    expect(cells[2].locator(".jp-OutputArea :is(b, mjx-container)")).to_have_count(0)


def test_pinned_schedule_is_listed_and_can_be_unpinned(cells):
    cell = cells[3]
    type_text(cell, "Cycle period", "48")
    cell.get_by_role("button", name="Pin for comparison").click()
    expect_text(cell, "Pinned: Schedule type = duty cycle; Cycle period = 48;")
    cell.get_by_role("button", name="Unpin").click()
    expect_text(cell, "Nothing is pinned.")
    expect(cell.locator("tbody tr")).to_have_count(1)


@pytest.mark.parametrize(("width", "is_stacked"), [(1280, False), (390, True)])
def test_labels_and_panels_fit_the_screen(cells, width, is_stacked):
    page = cells[0].page
    if is_stacked:
        page.keyboard.press("Control+b")  # hides the file browser
    page.set_viewport_size({"width": width, "height": 5000})
    page.wait_for_timeout(1000)
    find_truncated = """labels => labels.filter(label => label.scrollWidth > label.clientWidth
        || label.scrollHeight > label.clientHeight + 2).map(label => label.textContent)"""
    labels = page.locator(".explorer-panel :is(.widget-label, button):visible")
    assert labels.count() > 20 and labels.evaluate_all(find_truncated) == []
    first, second = (panel.bounding_box() for panel in cells[3].locator(f"{IMAGE} > *").all())
    assert (second["y"] > first["y"]) == is_stacked
    assert second["width"] > 250 and second["x"] + second["width"] <= width
