"""Saved runs are compared only on equal examples, and options beside them must agree."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gguf_glue
from gguf_glue.store.matching import (
    EvalSetMismatchError,
    OptionConflictError,
    describe_eval_set_difference,
)
from gguf_glue.store.reader import read_run
from gguf_glue.tasks.task_dataset import build_eval_set

# Near the start of a split, around a block boundary, and beyond the last row.
LIMITS = st.integers(1, 40) | st.integers(190, 260) | st.sampled_from([500, 700])


@settings(max_examples=15)
@given(limits=st.tuples(LIMITS, LIMITS), seed=st.integers(0, 100))
def test_truncated_sample_equals_the_sample_of_that_limit(glue_data, limits, seed):
    options = {"tasks": "sst2,mnli", "data": glue_data, "seed": seed}
    shorter = build_eval_set(options | {"limit": min(limits)})
    longer = build_eval_set(options | {"limit": max(limits)})
    assert longer.apply_limit(min(limits)) == shorter
    for long_sample, short_sample in zip(longer.task_samples, shorter.task_samples, strict=True):
        assert vars(long_sample.split) == vars(short_sample.split)


def test_model_is_scored_on_the_examples_of_a_results_file(
    save_run, cli, tiny_model, decoded_batch_sizes
):
    path = shutil.move(save_run(tasks="mnli,rte", limit=9, seed=3, shots=2), "no-suffix")
    decoded_batch_sizes.clear()
    summary = cli.get_json("compare", path, tiny_model, "--out", "elsewhere")
    assert decoded_batch_sizes
    assert summary["runs"][1]["prompt"] == {
        "name": "default",
        "chat": True,
        "wordings": "all",
        "shots": 2,
        "depth": 0,
        "seed": 3,
        "method": "logits",
        "reasoning_tokens": 0,
        "system": None,
        "max_tokens": None,
    }
    assert list(summary["comparisons"][0]["tasks"]) == ["mnli", "rte"]
    reference, candidate = (read_run(Path(run["results_file"])) for run in summary["runs"])
    for name, result in reference.results.items():
        assert (candidate.results[name].outputs["logprobs"] == result.outputs["logprobs"]).all()


@pytest.mark.parametrize(
    ("options", "expected_values"),
    [
        ({"shots": 0}, "--shots 8 .* --shots 0"),
        ({"prompt": "lm-eval"}, "--prompt default .* --prompt lm-eval"),
        ({"seed": 1}, "--seed 0 .* --seed 1"),
        ({"depth": 9}, "--depth 0 .* --depth 9"),
        ({"method": "generate"}, "--method logits .* --method generate"),
        ({"reasoning_tokens": 2}, "--reasoning-tokens 0 .* --reasoning-tokens 2"),
        ({"tasks": "sst2,rte"}, "--tasks sst2 "),
        ({"tasks": "sst2,rte", "shots": 0}, "--shots 8 .* --shots 0"),
    ],
)
def test_runs_with_different_examples_are_rejected(save_run, options, expected_values):
    with pytest.raises(EvalSetMismatchError, match=expected_values):
        gguf_glue.compare(save_run(limit=5), save_run(limit=5, **options))


def test_runs_with_different_example_text_are_different(save_run):
    run = read_run(save_run(limit=1))
    edited_sample = replace(run.eval_set.task_samples[0], inputs=("another review",))
    edited_run = replace(run, eval_set=replace(run.eval_set, task_samples=(edited_sample,)))
    assert describe_eval_set_difference(run, run) is None
    assert "text" in describe_eval_set_difference(run, edited_run)


def test_two_runs_of_one_model_are_rejected(save_run, cli):
    paths = save_run(limit=5), save_run(limit=5, tasks="sst2,rte")
    assert "same model" in cli.get_error("errors", *paths, "--tasks", "sst2", exit_code=2)
    assert "same model" in cli.get_error("report", *paths, "-o", "page.html")


def test_different_files_with_equal_outputs_have_no_flips(save_run, make_model):
    other_model = make_model(chat_template="unused with --prompt lm-eval")
    options = {"prompt": "lm-eval", "limit": 5}
    flips = gguf_glue.list_errors(save_run(**options), save_run(other_model, **options))
    assert (flips.total, flips.asked, flips.shown) == (0, 5, [])


def test_tasks_option_selects_from_the_saved_tasks(save_run, cli):
    glue_path, sst2_path = save_run(tasks="glue", limit=5), save_run(limit=5)
    summary = gguf_glue.compare(glue_path, sst2_path, tasks="sst2", limit=5)
    assert (list(summary.runs[0].tasks), summary.runs[0].suites) == (["sst2"], {})
    message = cli.get_error("compare", glue_path, sst2_path, "--tasks", "rte")
    assert sst2_path.name in message
    assert "rte" in message


@pytest.mark.parametrize(
    ("option", "value", "stored"),
    [("limit", 500, "--limit 100"), ("limit", "all", "--limit 100"), ("seed", 1, "--seed 0")],
)
def test_option_that_conflicts_with_a_results_file_is_rejected(
    save_run, tiny_model, option, value, stored
):
    with pytest.raises(OptionConflictError, match=f"--{option} {value} .*{stored}") as raised:
        gguf_glue.compare(save_run(limit=100), tiny_model, **{option: value})
    assert raised.value.option == option


def test_smaller_limit_truncates_a_saved_reference(save_run, tiny_model):
    summary = gguf_glue.compare(save_run(limit=100), f"{tiny_model}@kv=q8_0", limit=40)
    assert [run.examples for run in summary.runs] == [40, 40]
