"""The `errors` command."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from report_parsing import read_predictions
from tiny_models import write_model

import gguf_glue


class SavedRuns(NamedTuple):
    reference_file: str
    candidate_file: str
    predictions_file: Path


@pytest.fixture(scope="module")
def saved_runs(tiny_model, glue_data, sentencepiece, tmp_path_factory):
    """The results and predictions of `tiny_model` and of a model with other weights."""
    output_directory = tmp_path_factory.mktemp("errors")
    predictions_file = output_directory / "predictions.jsonl"
    summary = gguf_glue.run(
        tiny_model,
        write_model(output_directory / "tiny-other.gguf", sentencepiece, seed=1),
        tasks="sst2,stsb,mnli",
        data=glue_data,
        limit=200,
        shots=1,
        wordings=1,
        out=output_directory,
        predictions=predictions_file,
    )
    reference, candidate = summary.runs
    return SavedRuns(reference.results_file, candidate.results_file, predictions_file)


def test_wrong_answers_are_listed_most_confident_first(cli, saved_runs):
    records = read_predictions(saved_runs.predictions_file, model="tiny-F16", task="sst2")
    wrong_records = [record for record in records if record["gold"] != record["predicted"]]
    wrong_records.sort(key=lambda record: -np.ptp(record["logprobs"]))
    expected_rows = [record["row"] for record in wrong_records[:5]]

    examples = cli.get_json("errors", saved_runs.reference_file, "--tasks", "SST-2", "--limit", 5)
    assert examples["total"] == len(wrong_records)
    assert examples["asked"] == 200
    assert [example["row"] for example in examples["shown"]] == expected_rows
    output = cli("errors", saved_runs.reference_file, "--tasks", "sst2").stdout
    assert f"sst2 row {expected_rows[0]}, gold: " in output


def test_two_results_files_list_the_flips(cli, saved_runs):
    reference_records = read_predictions(saved_runs.predictions_file, model="tiny-F16")
    candidate_records = read_predictions(saved_runs.predictions_file, model="tiny-other")
    expected_flips = {
        (reference["task"], reference["row"])
        for reference, candidate in zip(reference_records, candidate_records, strict=True)
        if reference["task"] != "stsb" and reference["predicted"] != candidate["predicted"]
    }
    assert expected_flips

    results_files = [saved_runs.reference_file, saved_runs.candidate_file]
    examples = cli.get_json("errors", *results_files, "--tasks", "sst2,mnli", "--limit", "all")
    assert {(example["split"], example["row"]) for example in examples["shown"]} == expected_flips


def test_task_without_results_is_an_error(cli, saved_runs):
    message = cli.get_error("errors", saved_runs.reference_file, "--tasks", "rte")
    assert re.search(r"\brte\b", message)


def test_singular_task_option_is_a_usage_error(cli):
    message = cli.get_error("errors", "results.sqlite", "--task", "rte", exit_code=2)
    assert message.startswith("No such option")
    assert "--tasks" in message
