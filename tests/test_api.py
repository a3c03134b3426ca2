"""The Python API: in-memory tables, data frames of results, and the demo's defaults."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import datasets
import numpy as np
import pandas as pd
import pytest
from data_files import assert_only_text_is_prompted, load_examples, make_reviews

import gguf_glue
from gguf_glue import GlueError, UsageError, api, defaults
from gguf_glue.models import demo_model

TASK_OPTIONS = {"tasks": "demo_sentiment", "limit": 4}


@pytest.fixture
def mock_demo_download(monkeypatch, tiny_model):
    download = Mock(return_value=tiny_model)
    monkeypatch.setattr(demo_model, "ensure_f16_model", download)
    return download


@pytest.mark.processes
def test_script_without_main_guard_is_not_executed_again_by_the_worker(tiny_model, glue_data):
    script_lines = [
        "import gguf_glue, pathlib, sys",
        "sys.path.append(pathlib.Path())",  # an entry that is not a string
        "print('started')",
        f"summary = gguf_glue.run({str(tiny_model)!r}, tasks='wnli', data={str(glue_data)!r})",
        "print(summary.runs[0].examples)",
    ]
    Path("script.py").write_text("\n".join(script_lines))
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert result.stdout == "started\n30\n"
    assert result.stderr == ""


def test_dir_lists_the_lazily_imported_functions():
    assert {"compare", "predictions"} <= set(dir(gguf_glue))


@pytest.mark.parametrize("function_name", ["run", "predictions"])
def test_call_without_arguments_is_a_usage_error(function_name):
    with pytest.raises(UsageError, match="at least one"):
        getattr(gguf_glue, function_name)()


def test_list_data_frame_and_dataset_are_read_like_a_file():
    rows = make_reviews(40)
    assert_only_text_is_prompted(rows, rows)
    assert_only_text_is_prompted(rows, pd.DataFrame(rows).astype({"label": "category"}))
    dataset = datasets.Dataset.from_list(make_reviews(60)).class_encode_column("label")
    assert_only_text_is_prompted(rows[::-1], dataset.select(range(39, -1, -1)))


def test_data_frame_with_a_missing_label_names_the_row():
    with pytest.raises(GlueError, match=r"\brow 1\b"):
        load_examples(pd.DataFrame({"text": ["a", "b"], "label": ["x", np.nan]}))


def test_dataset_dict_is_rejected_in_favor_of_one_split():
    dataset_dict = datasets.DatasetDict(test=datasets.Dataset.from_list(make_reviews(4)))
    with pytest.raises(UsageError, match="split"):
        load_examples(dataset_dict)


def test_summary_and_predictions_data_frames_agree_with_the_input(tiny_model, make_model):
    table = pd.DataFrame(make_reviews(30, ["Bad", "Good", "Meh"])).rename(columns={"label": "kind"})
    table = table.assign(ticket_id=range(500, 530)).set_index("ticket_id")
    candidate = make_model(seed=1)
    tasks = [table, "demo_sentiment"]
    summary = gguf_glue.compare(tiny_model, candidate, tasks=tasks, limit=30, label="kind")
    expected_delta = summary.comparisons[0].tasks["table"].delta

    scores = summary.to_pandas().set_index(["model", "task"])
    assert len(scores) == 4
    assert scores.delta["other", "table"] == expected_delta
    assert "<td>demo_sentiment</td>" in summary._repr_html_()

    predictions = gguf_glue.predictions(summary)
    is_correct = predictions.gold_label == predictions.predicted_label
    accuracy = is_correct.groupby([predictions.model, predictions.task]).mean()
    assert (100 * accuracy).to_dict() == pytest.approx(scores.score.to_dict())

    table_predictions = gguf_glue.predictions(summary.runs[1].results_file, tasks="table")
    assert table_predictions.set_index("id").gold_label.to_dict() == table.kind.to_dict()
    assert table_predictions.text[0] in predictions.text.tolist()
    for text, rendered_text in zip(table.text, table_predictions.text, strict=True):
        assert text in rendered_text

    from_saved_reference = gguf_glue.compare(summary.runs[0].results_file, candidate, tasks=table)
    assert from_saved_reference.comparisons[0].delta == expected_delta


def test_predictions_rejects_a_summary_with_other_arguments(tiny_model):
    summary = gguf_glue.run(tiny_model, **TASK_OPTIONS)
    for other_argument in (summary, summary.runs[0].results_file):
        with pytest.raises(UsageError, match="one Summary"):
            gguf_glue.predictions(summary, other_argument)


def test_write_report_prints_markdown_for_a_dash(tiny_model, capsys):
    (run,) = gguf_glue.run(tiny_model, **TASK_OPTIONS).runs
    summary = gguf_glue.write_report(run.results_file, output="-")
    assert "| tiny-F16 |" in capsys.readouterr().out
    assert summary.report_file is None
    assert not Path("-").exists()


@pytest.mark.parametrize(
    ("options", "expected_defaults"),
    [
        ({}, {"tasks": "demo", "limit": "all", "text": "chat", "text_tokens": 1500}),
        ({"limit": 5, "text_tokens": 9}, {"tasks": "demo", "text": "chat"}),
        ({"tasks": "demo"}, {"limit": "all"}),
        ({"tasks": "rte"}, {}),
        ({"text": "chat"}, {}),
        ({"data": Path("data")}, {"tasks": defaults.SUITE}),
    ],
)
def test_demo_defaults_depend_on_the_passed_data(
    monkeypatch, mock_demo_download, tiny_model, options, expected_defaults
):
    execute_request = Mock()
    monkeypatch.setattr(api, "execute_request", execute_request)
    gguf_glue.demo(**options)
    (request,) = execute_request.call_args.args
    assert request.command == "sweep"
    assert request.arguments == (tiny_model,)
    assert request.options == options | expected_defaults


@pytest.mark.parametrize(
    ("options", "expected_term"),
    [({"predictions": "notes.txt"}, "notes.txt"), ({"margin": 0}, "--margin")],
)
def test_demo_rejects_invalid_options_before_downloading(
    mock_demo_download, options, expected_term
):
    Path("notes.txt").write_text("not predictions")
    with pytest.raises(UsageError, match=expected_term):
        gguf_glue.demo(**options)
    mock_demo_download.assert_not_called()
