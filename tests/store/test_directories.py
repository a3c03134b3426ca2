"""A directory of results files stands for its last comparison, whatever else it holds."""

from pathlib import Path
from unittest.mock import Mock

import pytest

from gguf_glue.store.writer import ResultsWriter


def write_labelled_rows(labels):
    rows = [f"r{index},{label}\n" for index, label in enumerate(labels)]
    Path("t.csv").write_text("text,label\n" + "".join(rows))


def get_intervals(summary):
    return [(entry["examples"], entry["interval"]) for entry in summary["comparisons"]]


@pytest.fixture
def sweep_summary(cli, tiny_model):
    write_labelled_rows("ab" * 10)
    return cli.get_json(
        "sweep", tiny_model, "--quants", "Q8_0,Q4_0", "--tasks", "t.csv", "--limit", 20
    )


def test_runs_on_data_that_was_corrected_since_are_skipped(cli, tiny_model, sweep_summary):
    write_labelled_rows("aaab" * 5)
    newer = cli.get_json("sweep", tiny_model, "--quants", "Q4_0", "--tasks", "t.csv", "--limit", 10)
    summary = cli.get_json("compare", "results")
    assert summary["comparisons"] == newer["comparisons"]
    for run in sweep_summary["runs"]:
        assert Path(run["results_file"]).name in summary["warnings"][0]


def test_unrelated_and_unfinished_runs_are_skipped(cli, tiny_model, sweep_summary, monkeypatch):
    cli.get_json("run", tiny_model, "--tasks", "demo_sentiment", "--limit", 4)
    with monkeypatch.context() as patch:
        patch.setattr(ResultsWriter, "finish", Mock(side_effect=KeyboardInterrupt))
        cli("run", f"{tiny_model}@kv=q8_0", "--tasks", "t.csv")
    assert cli.get_json("compare", "results")["comparisons"] == sweep_summary["comparisons"]


def test_last_comparison_wins_over_an_earlier_one_with_more_files(cli, tiny_model, sweep_summary):
    Path("notes.txt").write_text("The ferry leaves at seven. " * 20)
    text_options = "--text", "notes.txt", "--text-context", 16
    last = cli.get_json("sweep", tiny_model, "--quants", "Q4_0", *text_options)
    assert cli.get_json("compare", "results")["comparisons"] == last["comparisons"]


def test_run_with_the_default_kv_type_is_the_reference(cli, tiny_model, sweep_summary):
    cli.get_json("run", f"{tiny_model}@kv=f32", "--tasks", "t.csv")
    assert cli.get_json("compare", "results")["runs"][0]["model"]["name"] == "tiny-F16"


def test_two_base_models_are_rejected_by_name(cli, make_model, sweep_summary):
    cli.get_json("run", make_model("unrelated.gguf", seed=1), "--tasks", "t.csv")
    message = cli.get_error("compare", "results")
    assert "unrelated" in message
    assert "tiny-" in message


@pytest.mark.slow
def test_runs_with_different_limits_are_compared_on_what_each_pair_shares(
    run_on_glue, cli, tiny_model, quantized_model
):
    small_cache = f"{tiny_model}@kv=q4_0"
    for model, limit in ((quantized_model, 200), (tiny_model, 400), (small_cache, 600)):
        run_on_glue("run", model, "--limit", limit)
    summary = cli.get_json("compare", "results")
    assert [run["examples"] for run in summary["runs"]] == [460, 460, 260]
    first = run_on_glue("compare", tiny_model, small_cache, "--limit", 400, "--out", "a")
    second = run_on_glue("compare", tiny_model, quantized_model, "--limit", 200, "--out", "b")
    assert get_intervals(summary) == get_intervals(first) + get_intervals(second)

    reports = [cli("compare", "results").stdout, Path(summary["report_file"]).read_text("utf-8")]
    for name in ("r.md", "r.csv"):
        cli("report", "results", "-o", name)
        reports.append(Path(name).read_text("utf-8"))
    for report in reports:
        assert "tiny-Q4_0 (260)" in " ".join(report.split())
    pair = summary["runs"][0]["results_file"], summary["runs"][2]["results_file"]
    assert cli.get_json("errors", *pair)["asked"] == 260
