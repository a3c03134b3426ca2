"""The predictions file, the page and the reports that a request writes."""

import csv
import json
import re
from pathlib import Path

import pytest
import yaml
from data_files import make_reviews, write_rows
from summary_json import get_results_files, get_text_divergences
from text_files import write_conversations

import gguf_glue


@pytest.mark.parametrize("content", [b"GGUF\x03\xff", b'{"model": "m", "messages": []}\n', b"7"])
def test_predictions_never_overwrite_another_file(
    cli, tiny_model, sst2_options, decoded_batch_sizes, content
):
    path = Path("existing.jsonl")
    path.write_bytes(content)
    message = cli.get_error("run", tiny_model, *sst2_options, "--predictions", path, exit_code=2)
    assert path.name in message
    assert path.read_bytes() == content
    assert not decoded_batch_sizes


def test_predictions_overwrite_earlier_predictions(cli, tiny_model, glue_data):
    command = "run", tiny_model, "--tasks", "rte", "--data", glue_data, "--predictions", "p.jsonl"
    for limit in (3, 2):
        cli.get_json(*command, "--limit", limit)
        assert len(Path("p.jsonl").read_text().splitlines()) == limit


def test_page_write_error_is_a_warning_and_keeps_the_verdict(tiny_model, make_model, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("gguf_glue.pipeline.outputs.export_report", raise_disk_full)
    summary = gguf_glue.compare(tiny_model, make_model(seed=1), tasks="demo_sentiment", limit=2)
    assert summary.report_file is None
    assert len(summary.comparisons) == 1
    assert any("No space left on device" in warning for warning in summary.warnings)


def test_page_predictions_and_results_file_keep_the_column_options(cli, tiny_model, make_model):
    rows = [
        row | {"mood": "ab"[index // 3 % 2], "id": f"k{index}"}
        for index, row in enumerate(make_reviews(12))
    ]
    options = "--tasks", write_rows(rows), "--label", "mood", "--columns", "text", "--limit", 12
    models = tiny_model, make_model(seed=1)
    summary = cli.get_json("compare", *models, *options, "--predictions", "p.jsonl")
    assert "--label mood --columns text" in Path(summary["report_file"]).read_text()

    prediction = json.loads(Path("p.jsonl").read_text().splitlines()[3])
    assert prediction["id"] == "k3"
    assert prediction["gold_label"] == "b"
    assert prediction["predicted_label"] == "ab"[prediction["predicted"]]

    reference_file, _ = get_results_files(summary)
    assert cli.get_json("run", reference_file, "--tasks", "rows.csv")["runs"][0]["examples"] == 12


@pytest.mark.parametrize("task_options", [[], ["--tasks", "demo", "--limit", 2]])
def test_reports_give_the_kl_and_only_the_page_quotes_the_text_escaped(
    cli, tiny_model, task_options
):
    conversations = [[f"Say {n}", f"<img src=x onerror={n}> é漢字"] for n in range(4)]
    options = "--text", write_conversations(*conversations), *task_options
    summary = cli.get_json("sweep", tiny_model, "--quants", "Q8_0,Q4_0", *options)
    reports = {}
    for suffix in ("html", "md", "csv", "yaml", "svg"):
        path = Path(f"a.{suffix}")
        gguf_glue.write_report(*get_results_files(summary), output=path)
        reports[suffix] = path.read_text("utf-8")
        assert not re.search(r"\bnan\b", reports[suffix])

    page = reports.pop("html")
    assert "<img" not in page
    assert "<mark" in page
    page_without_marks = re.sub("</?mark[^>]*>", "", page)
    assert "&lt;img src=x onerror=" in page_without_marks
    assert "é漢字" in page_without_marks
    assert not any("onerror" in report for report in reports.values())
    assert "--text conversations.jsonl" in reports["md"]

    q4_kl = get_text_divergences(summary)[1]["conversations"]["kl"]
    csv_rows = list(csv.DictReader(reports["csv"].splitlines()))
    assert float(csv_rows[-1]["kl"]) == q4_kl
    metrics = yaml.safe_load(reports["yaml"])["model-index"][2]["results"][-1]["metrics"]
    assert metrics[1]["value"] == pytest.approx(q4_kl, rel=1e-3)
