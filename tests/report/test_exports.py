"""Properties that hold across the report formats."""

import csv
import re
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from report_parsing import ParsedHtml, collapse_whitespace, list_results_files, parse_markdown

from gguf_glue.common.formatting import format_interval

# A file name cannot contain "/", so this has a division slash.
MARKUP_NAME = "=1+1 <script>alert(1)<∕script> a|b [∕red] $x$ *_i_* [1](x)"  # noqa: RUF001
MARKUP_TEXT = "=1+1 </script><script>alert(1)</script> a|b [/red] $x$ \x1b[31m"


def test_every_format_shows_the_numbers_of_the_json(cli, results_files, export_report):
    summary = cli.get_json("compare", *results_files)
    report_texts = [
        collapse_whitespace(cli("compare", *results_files, "--details").stdout),
        ParsedHtml(export_report("r.html", results_files)).text,
        parse_markdown(export_report("r.md", results_files)).text,
    ]
    csv_reader = csv.DictReader(export_report("r.csv", results_files).splitlines())
    csv_rows = {(row["model"], row["task"]): row for row in csv_reader}
    for run, comparison in zip(summary["runs"][1:], summary["comparisons"], strict=True):
        for task_name, difference in comparison["tasks"].items():
            score = run["tasks"][task_name]["score"]
            csv_row = csv_rows[run["model"]["name"], task_name]
            csv_values = [float(csv_row[k]) for k in ("score", "delta", "delta_low", "delta_high")]
            assert csv_values == [score, difference["delta"], *difference["interval"]]

            interval = format_interval(difference["interval"])
            raw_cells = re.escape(f"{score:z.1f} {difference['delta']:+z.1f} {interval}")
            interval = format_interval(difference["calibrated_interval"])
            calibrated_cells = re.escape(f"{difference['calibrated_delta']:+z.1f} {interval}")
            for text in report_texts:
                assert re.search(rf"{task_name} ~?{raw_cells} \S+ {calibrated_cells}", text)
        for text in report_texts:
            assert f"{comparison['flip_rate']:.1%}" in text
    for text in report_texts:
        assert summary["conclusion"] in text


@pytest.mark.parametrize("output_name", ["r.html", "r.md", "r.svg"])
def test_report_states_its_sample_split_and_prompt(export_report, results_files, output_name):
    report = export_report(output_name, results_files)
    parse = parse_markdown if output_name == "r.md" else ParsedHtml
    text = parse(report).text
    assert "290 of 690 examples" in text
    assert "split: validation" in text
    assert "Prompt 'default', 1 worked" in text
    assert "no benchmark's overall score" in text
    assert str(Path(results_files[0]).parent) not in report
    assert "/tmp" not in text


@pytest.mark.parametrize("output_name", ["r.html", "r.md", "r.svg", "r.csv", "r.yaml"])
def test_every_format_warns_about_improbable_answers(export_report, results_files, output_name):
    text = ParsedHtml(export_report(output_name, results_files)).text
    assert re.search("not (to be )?trust", text)


def test_report_on_one_model_omits_the_comparison(export_report, results_files):
    comparison_terms = re.compile("flip|margin|reference", re.IGNORECASE)
    assert comparison_terms.search(ParsedHtml(export_report("all.html", results_files)).text)
    text = ParsedHtml(export_report("one.html", results_files[:1])).text
    assert "Examples that it gets wrong" in text
    assert not comparison_terms.search(text)
    csv_lines = export_report("one.csv", results_files[:1]).splitlines()
    assert len(csv_lines) == 5  # the header, three tasks and the overall score


def test_markup_in_names_and_data_is_escaped_in_every_format(cli, export_report, make_model):
    labels = ["=a|b", "<b>"]
    rows = [(f"{MARKUP_TEXT} {'cold ' * index}", labels[index % 2]) for index in range(12)]
    with Path("$t$|.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    models = [make_model(f"{MARKUP_NAME}.gguf"), make_model("<i>$x$.gguf", seed=1)]
    results_files = list_results_files(cli.get_json("compare", *models, "--tasks", "$t$|.csv"))
    sanitized_text = MARKUP_TEXT.replace("\x1b", "?")

    pages = ParsedHtml(
        export_report("one.html", results_files[:1]) + export_report("two.html", results_files)
    )
    assert pages.tags.count("script") == 2  # each page's own
    assert "i" not in pages.tags
    assert MARKUP_NAME in pages.text
    assert sanitized_text in pages.text

    svg_root = ET.fromstring(export_report("r.svg", results_files))
    assert "<i>$x$" in [element.text for element in svg_root.iter()]

    markdown = export_report("r.md", results_files)
    assert {"script", "i", "em", "a"}.isdisjoint(parse_markdown(markdown).tags)
    assert f"{MARKUP_NAME} reference" in parse_markdown(markdown).text
    without_code_blocks = re.sub(r"\n    .*", "", markdown)
    assert not re.search(r"(?<!\\)\$", without_code_blocks)

    csv_rows = csv.DictReader(export_report("r.csv", results_files).splitlines())
    assert {row["model"] for row in csv_rows} == {f"'{MARKUP_NAME}", "<i>$x$"}

    errors_output = collapse_whitespace(cli("errors", results_files[0]).stdout)
    assert sanitized_text in errors_output
    assert MARKUP_NAME in errors_output
    assert "\x1b" not in errors_output


def test_unknown_extension_is_a_usage_error_that_lists_the_formats(cli, results_files):
    message = cli.get_error("report", *results_files, "-o", "r.pdf", exit_code=2)
    assert "r.pdf" in message
    assert ".html, .md, .csv, .yaml, .svg" in message


def test_model_file_is_rejected_as_input(cli, tiny_model):
    message = cli.get_error("report", tiny_model, "-o", "r.md")
    assert str(tiny_model) in message
    assert "results file" in message
