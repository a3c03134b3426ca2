"""Early stopping in comparisons without --limit, through the real engine."""

import json
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from summary_json import get_results_files

import gguf_glue
from gguf_glue.engine import evaluate, methods
from gguf_glue.engine.methods.loglikelihood import LogLikelihood
from gguf_glue.store.reader import read_run

ROW_COUNT = 2400
CYCLE_ROWS = 200
REFERENCE_CORRECT_ROWS = 180  # the first rows of each cycle


class FlipCounts(NamedTuple):
    """How a model differs from the reference in each cycle of rows."""

    losses: int
    gains: int


FLIPS_BY_MODEL = {
    "full": FlipCounts(losses=0, gains=0),
    "equal": FlipCounts(losses=0, gains=0),
    "borderline": FlipCounts(losses=12, gains=9),
    "degraded": FlipCounts(losses=80, gains=0),
}


class ScriptedMethod(LogLikelihood):
    """Decodes as usual, then answers by FLIPS_BY_MODEL, because random weights score at chance."""

    name = "scripted"

    def tokenize_block(self, block):
        tokens = super().tokenize_block(block)
        object.__setattr__(tokens, "row_indices", block.row_indices)  # the dataclass is frozen
        return tokens

    def run(self, context, block, batch_tokens):
        yield from super().run(context, block, batch_tokens)
        row_indices = np.array(block.row_indices)
        flips = FLIPS_BY_MODEL[self.file.path.stem]
        offsets = row_indices % CYCLE_ROWS
        is_wrong = (offsets < flips.losses) | (offsets >= REFERENCE_CORRECT_ROWS + flips.gains)
        gold = row_indices % 2
        logprobs_by_choice = np.log(np.float32([[0.9, 0.1], [0.1, 0.9]]))
        return {"logprobs": logprobs_by_choice[gold ^ is_wrong]}


@pytest.fixture
def options(monkeypatch, make_model):
    """The options for the scripted task. Also writes t.csv and a model per FLIPS_BY_MODEL key."""
    monkeypatch.setattr(methods, "TASK_METHODS", [*methods.TASK_METHODS, ScriptedMethod])
    for layer_count, name in enumerate(reversed(FLIPS_BY_MODEL), 1):  # "full" is the largest
        make_model(f"{name}.gguf", blocks=layer_count, width=32)
    rows = (f"r{index},{'ab'[index % 2]}\n" for index in range(ROW_COUNT))
    Path("t.csv").write_text("text,label\n" + "".join(rows))
    return "--tasks", "t.csv", "--method", "scripted", "--threads", 1


def count_saved_examples(summary):
    """Return the number of examples in each run's results file."""
    return [read_run(Path(file)).eval_set.example_count for file in get_results_files(summary)]


def get_details_text(cli, *arguments):
    """Return a command's --details output, with line wrapping removed."""
    return " ".join(cli(*arguments, "--details").stdout.split())


def test_decided_candidates_and_their_reference_stop_at_the_first_stage(cli, options):
    summary = cli.get_json("compare", "full.gguf", "equal.gguf", "degraded.gguf", *options)
    outcomes = [(c["verdict"], c["examples"], c["stopped_early"]) for c in summary["comparisons"]]
    assert outcomes == [("within_margin", 200, True), ("worse", 200, True)]
    assert count_saved_examples(summary) == [200, 200, 200]
    assert summary["runs"][0]["tasks"]["t"]["wordings"] == 8
    assert summary["recommended"] == summary["best_guess"] == "equal"


def test_borderline_candidate_continues_and_reference_is_loaded_only_for_new_stages(
    cli, options, monkeypatch
):
    loaded_names = []
    load_model = evaluate._LoadedModel

    def record_and_load(job):
        loaded_names.append(job.model.path.stem)
        return load_model(job)

    monkeypatch.setattr(evaluate, "_LoadedModel", record_and_load)
    summary = cli.get_json("compare", "full.gguf", "degraded.gguf", "borderline.gguf", *options)
    assert count_saved_examples(summary) == [1600, 200, 1600]
    assert not summary["comparisons"][1]["stopped_early"]
    assert loaded_names == ["full", "degraded", "borderline"] + ["full", "borderline"] * 3

    loaded_names.clear()
    Path(summary["runs"][2]["results_file"]).unlink()
    cli.get_json("compare", "full.gguf", "borderline.gguf", *options)
    assert loaded_names == ["borderline"]


@pytest.mark.slow
def test_extra_saved_examples_change_no_result_of_compare_or_report(
    cli, options, decoded_batch_sizes
):
    models = "full.gguf", "degraded.gguf", "borderline.gguf", "equal.gguf"
    uncached = cli.get_json("compare", *models, *options, "--out", "uncached")
    cli.get_json("run", *models, *options, "--limit", 2010)
    cached = cli.get_json("compare", *models, *options)
    assert cached["comparisons"] == uncached["comparisons"]
    assert cached["neighbours"] == uncached["neighbours"]

    decoded_batch_sizes.clear()
    results_files = get_results_files(cached)
    assert cli.get_json("compare", *results_files)["comparisons"] == uncached["comparisons"]
    report = gguf_glue.write_report(*results_files, output="r.md")
    assert [run.score for run in report.runs] == [run["score"] for run in uncached["runs"]]
    expected_intervals = [comparison["interval"] for comparison in uncached["comparisons"]]
    assert [list(comparison.interval) for comparison in report.comparisons] == expected_intervals
    with_limit = cli.get_json("compare", *results_files, "--limit", 2010)
    assert with_limit["comparisons"][0]["examples"] == 2010
    assert not decoded_batch_sizes


def test_report_reproduces_each_candidates_last_comparison(cli, options):
    cli.get_json("compare", "full.gguf", "borderline.gguf", *options, "--limit", 400)
    fixed_size = cli.get_json("compare", "full.gguf", "borderline.gguf", *options, "--limit", 200)
    early_stopped = cli.get_json("compare", "full.gguf", "degraded.gguf", *options)
    cli.get_json("run", "degraded.gguf", *options, "--limit", 100)
    _, degraded_file = get_results_files(early_stopped)
    report = gguf_glue.write_report(*get_results_files(fixed_size), degraded_file, output="r.md")
    assert [list(comparison.interval) for comparison in report.comparisons] == [
        fixed_size["comparisons"][0]["interval"],
        early_stopped["comparisons"][0]["interval"],
    ]


def test_saved_reference_with_too_few_stages_is_reported(cli, options):
    summary = cli.get_json("compare", "full.gguf", "equal.gguf", *options)
    command = "compare", get_results_files(summary)[0], "borderline.gguf"
    assert cli.get_json(*command)["comparisons"][0]["ran_out"]
    assert "saved results ran out before borderline" in get_details_text(cli, *command)


@pytest.mark.parametrize(("limit_options", "expected_count"), [([], 200), (["--limit", 300], 300)])
def test_saved_reference_keeps_its_limit_or_early_stopping(
    cli, options, limit_options, expected_count
):
    first_summary = cli.get_json("compare", "full.gguf", "equal.gguf", *options, *limit_options)
    reference_file, _ = get_results_files(first_summary)
    summary = cli.get_json("compare", reference_file, "degraded.gguf", "--out", "other")
    assert summary["comparisons"][0]["examples"] == expected_count


def test_limit_scores_each_row_once_and_predictions_give_its_prompt_variant(cli, options):
    command = "compare", "full.gguf", "degraded.gguf", *options
    cli.get_json(*command, "--limit", 5000, "--predictions", "p.jsonl")
    predictions = [json.loads(line) for line in Path("p.jsonl").read_text().splitlines()]
    assert [prediction["row"] for prediction in predictions] == list(range(ROW_COUNT)) * 2
    variant_indices = [prediction["wording"] for prediction in predictions]
    assert variant_indices[:ROW_COUNT] == variant_indices[ROW_COUNT:]
    assert set(np.bincount(variant_indices[:ROW_COUNT])) == {25}


def test_next_command_of_a_no_keep_sweep_is_a_sweep_that_decides(cli, options, monkeypatch):
    monkeypatch.setitem(FLIPS_BY_MODEL, "full-Q8_0", FLIPS_BY_MODEL["equal"])
    command = "sweep", "full.gguf", "--quants", "Q8_0", "--no-keep"
    next_command = cli.get_json(*command, *options, "--limit", 100)["next_command"]
    assert next_command.startswith(shlex.join(["gguf-glue", *command]))
    assert cli.get_json(*shlex.split(next_command)[1:])["recommended"] == "full-Q8_0"


def test_next_command_of_an_undecided_comparison_runs_as_printed(cli, options):
    command = "compare", "full.gguf", "borderline.gguf", *options, "--margin", 2.2
    summary = cli.get_json(*command)
    assert summary["recommended"] is None
    assert summary["best_guess"] == "borderline"
    assert summary["next_command"] in cli(*command, "--details").stdout
    next_summary = cli.get_json(*shlex.split(summary["next_command"])[1:])
    assert next_summary["comparisons"][0]["examples"] == ROW_COUNT
    assert next_summary["margin"] == 2.2


@pytest.mark.parametrize(
    ("extra_options", "expected_note"),
    [
        (["--wordings", 1], "for this prompt alone"),
        (["--limit", 75], "for the few wordings"),
        (["--limit", 100], "4 wordings, which the intervals cover"),
    ],
)
def test_details_state_whether_intervals_cover_prompt_variants(
    cli, options, extra_options, expected_note
):
    command = "compare", "full.gguf", "degraded.gguf", *options, *extra_options
    assert expected_note in get_details_text(cli, *command)
