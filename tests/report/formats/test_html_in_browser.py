"""The page and the SVG chart of a sweep with 25 files, in Chromium."""

import re
import shlex
import shutil
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from report_parsing import list_results_files
from tiny_models import write_model

import gguf_glue

pytestmark = pytest.mark.slow

NAME_PREFIX = "Some-Model-8B-Instruct-"
STOCK_QUANTS = [
    *("Q8_0", "Q6_K", "Q5_K_M", "Q5_K_S", "Q5_1", "Q5_0", "Q4_K_M", "Q4_K_S", "Q4_1"),
    *("Q4_0", "Q3_K_L", "Q3_K_M", "Q3_K_S", "Q2_K"),
]
RECIPES = [
    f"{quant}@ffn_down={tensor_type}"
    for quant in STOCK_QUANTS[-5:]
    for tensor_type in ("q8_0", "f16")
]
FILE_COUNT = 25
PHONE_VIEWPORT = {"width": 360, "height": 700}
LAPTOP_VIEWPORT = {"width": 1280, "height": 720}
A4_VIEWPORT = {"width": 718, "height": 1000}  # inside the paper's margins


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("sweep")


@pytest.fixture(scope="module")
def sweep_summary(sweep_directory, sentencepiece, glue_data):
    """The summary of the sweep. Its paths are relative to `sweep_directory`."""
    with chdir(sweep_directory):
        return gguf_glue.sweep(
            write_model(Path(f"{NAME_PREFIX}F16.gguf"), sentencepiece, width=256),
            [*STOCK_QUANTS, *RECIPES],
            tasks="qnli,sst2",
            data=glue_data,
            limit=40,
            shots=0,
            wordings=1,
            text="chat",
            text_tokens=300,
        )


@pytest.fixture(scope="module")
def browser():
    chromium_path = shutil.which("chromium")
    if not chromium_path:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path)


@pytest.fixture
def page(browser, sweep_directory, sweep_summary):
    """The opened report. It must log nothing, raise nothing and request no other URL."""
    logged_messages = []
    requested_urls = set()
    page = browser.new_page(viewport=LAPTOP_VIEWPORT)
    page.on("console", lambda message: logged_messages.append(message.text))
    page.on("pageerror", lambda error: logged_messages.append(error))
    page.on("request", lambda request: requested_urls.add(request.url))
    report_url = (sweep_directory / sweep_summary.report_file).as_uri()
    page.goto(report_url)
    yield page
    page.close()
    assert logged_messages == []
    assert requested_urls == {report_url}


def get_bounding_boxes(locator):
    return locator.evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")


def test_first_screen_has_the_selected_file_and_ten_rows(page, sweep_summary):
    short_name = sweep_summary.best_guess.removeprefix(NAME_PREFIX)
    assert re.match(rf"(Use|Keep|The best guess is) {short_name}\b", page.inner_text("h1"))
    assert page.inner_text("#files .picked th") == short_name
    tenth_row = get_bounding_boxes(page.locator("#files tbody tr"))[9]
    assert tenth_row["bottom"] < LAPTOP_VIEWPORT["height"]


def test_row_shows_the_deciding_loss_the_worst_task_and_the_gpu_size(page, sweep_summary):
    for comparison in sweep_summary.comparisons:
        short_name = comparison.candidate.removeprefix(NAME_PREFIX)
        row = page.locator("#files tr", has=page.get_by_text(short_name, exact=True))
        delta_field = "delta" if comparison.decided_by == "score" else "calibrated_delta"
        loss = float(row.locator("[data-label^=loss]").inner_text().split()[0])
        assert loss == pytest.approx(-getattr(comparison, delta_field), abs=0.051)
        min_delta, worst_task = min(
            (getattr(difference, delta_field), task_name)
            for task_name, difference in comparison.tasks.items()
        )
        expected_task = worst_task if min_delta < 0 else ""
        assert row.locator("[data-label^=worst]").inner_text() == expected_task
        assert row.locator("[data-label=card]").inner_text() == "4 GB"


@pytest.mark.parametrize("viewport", [PHONE_VIEWPORT, LAPTOP_VIEWPORT], ids=["phone", "laptop"])
def test_rows_do_not_overlap_and_fit_the_viewport_width(page, viewport):
    page.set_viewport_size(viewport)
    rows = get_bounding_boxes(page.locator("#files tbody tr"))
    assert len(rows) == FILE_COUNT
    assert all(above["bottom"] <= below["top"] + 0.1 for above, below in pairwise(rows))
    assert max(row["height"] for row in rows) < 130
    cells = get_bounding_boxes(page.locator("#files td"))
    assert max(cell["right"] for cell in cells) <= viewport["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == viewport["width"]


def test_svg_labels_do_not_overlap(browser, sweep_directory, sweep_summary, export_report):
    export_report("chart.svg", [sweep_directory / run.results_file for run in sweep_summary.runs])
    svg_page = browser.new_page()
    svg_page.goto(Path("chart.svg").absolute().as_uri())
    rows = svg_page.locator("svg > g").all()
    assert len(rows) == FILE_COUNT
    for row in rows:
        labels = get_bounding_boxes(row.locator("text:not(:empty)"))
        assert all(left["right"] < right["left"] for left, right in pairwise(labels))


def test_tasks_show_their_title_and_examples_show_answer_text_instead_of_label_names(page):
    assert "question" in page.locator("dt:text-is('qnli') + dd").inner_text()
    assert "entailment" not in page.text_content("#examples")


@pytest.mark.parametrize(
    ("change", "expected_marks"), [("worse", ["right", "wrong"]), ("better", ["wrong", "right"])]
)
def test_filters_select_examples_by_change_and_task(page, change, expected_marks):
    page.select_option("[name=change]", change)
    page.select_option("[name=task]", label="qnli")
    visible_examples = page.locator("article:visible").all_inner_texts()
    assert visible_examples
    for text in visible_examples:
        assert text.startswith("qnli")
        assert re.findall("[✓✗] (right|wrong)", text) == expected_marks


def test_filter_still_applies_after_navigating_back(page):
    page.select_option("[name=model]", label="Q2_K")
    visible_examples = page.locator("article:visible").all_inner_texts()
    assert visible_examples
    assert all(" Q2_K: " in text for text in visible_examples)
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("[name=model] option:checked")).to_have_text("Q2_K")
    expect(page.locator("article:visible")).to_have_text(visible_examples, use_inner_text=True)


def test_show_more_focuses_the_first_new_example(page):
    page.press("#more", "Enter")
    expect(page.locator("article:visible").nth(10)).to_be_focused()


def test_print_layout_counts_visible_examples_and_clips_nothing(page):
    page.set_viewport_size(A4_VIEWPORT)
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    examples_text = page.inner_text("#examples")
    assert f"Showing {page.locator('article:visible').count()} of" in examples_text
    assert "This page holds" not in examples_text
    assert page.locator("details:not([open])").count() == 0
    tables = get_bounding_boxes(page.locator("table"))
    assert max(table["right"] for table in tables) <= A4_VIEWPORT["width"]


def test_reproduce_command_reuses_the_results_files_of_the_sweep(
    page, sweep_directory, sweep_summary, cli, glue_data
):
    _, *arguments = shlex.split(page.locator("#reproduce pre").first.inner_text())
    with chdir(sweep_directory):
        reproduced = cli.get_json(*arguments, "--data", glue_data)
    assert list_results_files(reproduced) == [run.results_file for run in sweep_summary.runs]
