"""Inputs that could produce a plausible but wrong verdict, from model files or data files."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from synthetic_runs import make_run_for_eval_set, summarize

from gguf_glue.records import BlockResult
from gguf_glue.tasks.task_dataset import build_eval_set

SMALL_SAMPLE = "--tasks", "demo_sentiment", "--limit", 6


def make_perfect_run(name, eval_set):
    """Return a run that predicts the gold label for every example of `eval_set`."""
    return make_run_for_eval_set(name, eval_set, lambda sample: sample.gold)


def test_identical_file_is_within_margin_unless_its_kv_type_differs(cli, tiny_model):
    copy_path = shutil.copy(tiny_model, "copy.gguf")
    (identical,) = cli.get_json("compare", tiny_model, copy_path, *SMALL_SAMPLE)["comparisons"]
    assert (identical["verdict"], identical["interval"]) == ("within_margin", [0, 0])
    summary = cli.get_json("compare", tiny_model, f"{copy_path}@kv=q8_0", *SMALL_SAMPLE)
    (quantized_cache,) = summary["comparisons"]
    assert quantized_cache["verdict"] != "within_margin"


def test_swapped_reference_and_candidate_are_rejected_before_scoring(
    cli, tiny_model, decoded_batch_sizes
):
    full, quantized = cli.get_json("sweep", tiny_model, "--quants", "Q4_0", *SMALL_SAMPLE)["runs"]
    decoded_batch_sizes.clear()
    message = cli.get_error(
        "compare", quantized["model_path"], tiny_model, *SMALL_SAMPLE, "--seed", 1, exit_code=2
    )
    assert not decoded_batch_sizes
    suggested_command = shlex.split(message.splitlines()[-1])
    assert suggested_command == ["gguf-glue", "compare", str(tiny_model), quantized["model_path"]]

    swapped_files = quantized["results_file"], full["results_file"]
    for command, options in ("compare", []), ("report", ["-o", "r.md"]):
        message = cli.get_error(command, *swapped_files, *options, exit_code=2)
        assert shlex.join(["gguf-glue", command, *reversed(swapped_files)]) in message


def test_improbable_answers_warning_is_in_the_json(cli, tiny_model):
    summary = cli.get_json("run", tiny_model, *SMALL_SAMPLE)
    assert summary["runs"][0]["tasks"]["demo_sentiment"]["improbable_answers"]
    (warning,) = summary["warnings"]
    for expected in "trust", "tiny-F16", "demo_sentiment":
        assert expected in warning


def test_duplicate_rows_form_one_group_across_prompt_variants():
    distinct_rows = [f"text {index},{'ab'[index % 2]}\n" for index in range(12)]
    Path("task.csv").write_text("text,label\n" + "".join(distinct_rows * 16))
    eval_set = build_eval_set({"tasks": "task.csv"})
    (sample,) = eval_set.task_samples
    distinct_indices = [row_index % 12 for row_index in sample.row_indices]
    assert len(set(zip(distinct_indices, sample.group_ids, strict=True))) == 12
    runs = [make_perfect_run(name, eval_set) for name in ("reference", "candidate")]
    lower_bound, _ = summarize(runs, margin=2).comparisons[0].interval
    assert lower_bound < -15


@pytest.mark.parametrize("gold_index", [0, 3])
def test_gold_choice_index_has_no_effect_if_prompt_omits_the_choices(gold_index):
    choices = ["w", "x", "y", "z"]
    rows = [{"q": f"q{i}", "options": choices, "label": choices[gold_index]} for i in range(80)]
    Path("task.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("task.yaml").write_text(
        "data: {file: task.jsonl}\nchoices: options\ntemplates: {default: {example: '{{ q }}'}}"
    )
    eval_set = build_eval_set({"tasks": "task.yaml"})
    perfect_run = make_perfect_run("perfect", eval_set)
    uniform_run = make_perfect_run("uniform", eval_set)
    uniform_outputs = {"logprobs": np.full((80, 4), -2, np.float32)}
    for span in uniform_run.blocks:
        uniform_run.blocks[span] = BlockResult(uniform_outputs, token_count=1, seconds=1)
    summary = summarize([perfect_run, uniform_run], margin=2)
    perfect, uniform = summary.runs
    assert (perfect.guess, perfect.score, uniform.score) == (25, 100, 25)
    assert summary.comparisons[0].verdict == "worse"
