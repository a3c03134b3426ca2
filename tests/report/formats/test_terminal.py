"""The first screen of a comparison, in the terminal and at the top of the Markdown report."""

import re
from pathlib import Path

import numpy as np
from report_parsing import collapse_whitespace, list_results_files
from synthetic_runs import make_logprobs, make_run, summarize

from gguf_glue.report.formats.markdown import render_markdown
from gguf_glue.report.formats.terminal import print_summary

LONG_PREFIX = "Mistral-Small-3.2-24B-Instruct-2506-abliterated-i1"
QUANTS = ["BF16", "Q8_0", "UD-Q6_K_XL", "Q6_K", "Q5_K_M", "UD-Q4_K_XL", "Q4_K_M", "IQ3_XXS", "Q2_K"]


def make_quantized_run(quant, error_count, gibibytes):
    gold = np.arange(2000) % 2
    logprobs = make_logprobs(gold, range(error_count))
    return make_run(f"{LONG_PREFIX}-{quant}", {"t": gold}, {"t": logprobs}, gibibytes=gibibytes)


def test_nine_long_names_fit_one_screen(cli, make_model, glue_data):
    models = [
        make_model(f"{LONG_PREFIX}-{quant}.gguf", seed=index % 3)
        for index, quant in enumerate(QUANTS)
    ]
    options = ["--tasks", "sst2,rte", "--limit", 20, "--text", "chat", "--text-tokens", 300]
    arguments = ["compare", *models, *options, "--data", glue_data]
    output = cli(*arguments).stdout
    lines = output.splitlines()
    assert len(lines) <= 32
    assert max(map(len, lines)) <= 80
    assert output.count(LONG_PREFIX) == 1
    table_rows = [line for line in lines if re.search(r"\d [KM]iB  ", line)]
    assert sorted(row.split()[0] for row in table_rows) == sorted(QUANTS)
    for candidate_row in table_rows[1:]:
        assert re.search(r"-?\d+\.\d \[-?[\d.]+, -?[\d.]+\]", candidate_row)

    markdown = cli("report", *list_results_files(cli.get_json(*arguments)), "-o", "-").stdout
    overview, _, collapsed_details = markdown.partition("<details>")
    assert len(overview.splitlines()) <= 40
    assert "| Q2_K |" in overview
    assert "gguf-glue compare" in collapsed_details
    assert not Path("-").exists()


def test_selected_file_comes_first_with_its_size_saving_and_loss(capsys):
    runs = [
        make_quantized_run("F16", error_count=0, gibibytes=16),
        make_quantized_run("Q8_0", error_count=0, gibibytes=8),
        make_quantized_run("Q4_K_M", error_count=10, gibibytes=4),
        make_quantized_run("Q2_K", error_count=200, gibibytes=2),
    ]
    summary = summarize(runs, margin=2)
    headline = (
        "Use Q4_K_M: it takes 4.00 GiB, 75% less than F16, and loses 0.5 points (at most 0.9)"
    )
    assert render_markdown(summary).startswith(f"**{headline}")
    print_summary(summary)
    overview = capsys.readouterr().out
    assert collapse_whitespace(overview).startswith(headline)
    assert re.search(r"\nQ2_K +worse +2.00 GiB +10.0 \[8.\d, 11.\d\]", overview)
    assert "flips" not in overview
    print_summary(summary, details=True)
    assert "flips" in capsys.readouterr().out


def test_long_name_with_markup_is_wrapped_and_printed_literally(
    cli, tiny_model, glue_data, make_model
):
    name = "[red]:smile:" + "long-name-" * 9
    candidate = make_model(f"{name}.gguf", seed=1)
    arguments = ["compare", tiny_model, candidate, "--data", glue_data, "--limit", 3]
    overview = cli(*arguments).stdout
    assert max(map(len, overview.splitlines())) <= 80
    assert re.search(r"^\[red\]:smile:long-name\S* +(undecided|worse)", overview, re.MULTILINE)

    # Only the paths at the end are left unwrapped.
    details, paths = cli(*arguments, "--details").stdout.split("\nResults files:\n")
    assert 80 < max(map(len, details.splitlines())) <= 100
    assert name in "".join(details.split())
    assert "\N{HORIZONTAL ELLIPSIS}" not in details
    assert [Path(line.strip()).is_file() for line in paths.splitlines()] == [True, True]
