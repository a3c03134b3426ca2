"""A new task method needs only a class and an entry in TASK_METHODS. This module defines one."""

from pathlib import Path

import numpy as np
import pytest

import gguf_glue
from gguf_glue.engine import methods
from gguf_glue.engine.methods.loglikelihood import LogLikelihood
from gguf_glue.store.reader import read_run

EXAMPLE_COUNT = 300


def choose_by_parity(logprobs):
    """Return 0 or 1 per row. Unlike the argmax, this differs between random-weight models."""
    return logprobs[:, 0].astype(int) % 2


class ParityMethod(LogLikelihood):
    """Returns a choice and a text in place of log-probabilities, and an output of its own."""

    name = "parity"

    def run(self, context, block, batch_tokens):
        outputs = yield from super().run(context, block, batch_tokens)
        choices = choose_by_parity(outputs["logprobs"])
        return {
            "choice": choices,
            "text": np.array([f"I choose {choice}" for choice in choices], object),
            "extra": np.ones((len(choices), 2, 3), np.float16),
        }


@pytest.fixture(autouse=True)
def _register_method(monkeypatch):
    monkeypatch.setattr(methods, "TASK_METHODS", [*methods.TASK_METHODS, ParityMethod])


@pytest.fixture
def task_options(glue_data):
    return ["--tasks", "sst2", "--data", glue_data, "--limit", EXAMPLE_COUNT]


def read_outputs(run):
    """Return the saved outputs on SST-2 of `run`, an element of `runs` in --json."""
    return read_run(Path(run["results_file"])).results["sst2"].outputs


def test_method_option_selects_new_method_and_its_outputs_are_saved(cli, tiny_model, task_options):
    # This runs first, so reusing another method's saved blocks would fail the test.
    (default_run,) = cli.get_json("run", tiny_model, *task_options)["runs"]
    expected_choices = choose_by_parity(read_outputs(default_run)["logprobs"])
    (run,) = cli.get_json("run", tiny_model, *task_options, "--method", ParityMethod.name)["runs"]
    outputs = read_outputs(run)
    np.testing.assert_array_equal(outputs["choice"], expected_choices)
    assert outputs["extra"].shape == (EXAMPLE_COUNT, 2, 3)
    assert outputs["extra"].dtype == np.float16


def test_new_method_reaches_comparison_predictions_and_report(
    cli, tiny_model, make_model, task_options
):
    command = ["compare", tiny_model, make_model(seed=1), "--method", ParityMethod.name]
    summary = cli.get_json(*command, *task_options, "--predictions", "predictions.jsonl")
    reference_choices, candidate_choices = (read_outputs(run)["choice"] for run in summary["runs"])
    expected_flip_rate = np.mean(reference_choices != candidate_choices)
    assert expected_flip_rate > 0
    assert summary["comparisons"][0]["flip_rate"] == pytest.approx(expected_flip_rate)
    assert '"text": "I choose' in Path("predictions.jsonl").read_text()
    report = Path(summary["report_file"]).read_text(encoding="utf-8")
    assert f"--method {ParityMethod.name}" in report


def test_saved_reference_selects_new_method_for_candidate(cli, tiny_model, make_model, glue_data):
    options = {"tasks": "sst2", "data": glue_data, "limit": 30, "method": ParityMethod.name}
    (reference,) = gguf_glue.run(tiny_model, **options).runs
    summary = cli.get_json("compare", reference.results_file, make_model(seed=2))
    assert "extra" in read_outputs(summary["runs"][1])
