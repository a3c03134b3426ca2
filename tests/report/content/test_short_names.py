"""The names under which a report shows its models."""

from dataclasses import replace

import pytest
from synthetic_runs import make_logprobs, make_run, summarize

from gguf_glue.report.content.short_names import build_short_names


def make_named_run(name):
    return make_run(name, {"t": [0, 1]}, {"t": make_logprobs([0, 1])})


@pytest.mark.parametrize(
    ("full_names", "expected_names"),
    [
        ("Llama-3.1-8B-Instruct-F16 Llama-3.1-8B-Instruct-Q4_K_M", "F16 Q4_K_M"),
        ("llama3.1:8b-fp16 llama3.1:latest", "8b-fp16 latest"),
        ("Meta-Llama-3.1-8B Meta-Llama-3.2-3B", "3.1-8B 3.2-3B"),
        ("Qwen-7B-Instruct-Q4_K_M Mistral-7B-Instruct-Q4_K_M", "Qwen Mistral"),
        ("sentiment-F16 sentiment-F16@kv=q8_0", "F16 F16@kv=q8_0"),
    ],
)
def test_only_the_shared_prefix_and_suffix_are_removed(full_names, expected_names):
    summary = summarize([make_named_run(name) for name in full_names.split()], margin=2)
    shortened = build_short_names(summary).shorten(f"{full_names} sentiment-analysis")
    assert shortened == f"{expected_names} sentiment-analysis"


@pytest.mark.parametrize(
    ("dates", "expected_suffixes"),
    [
        (("2027-01-04T09:00:00", "2027-01-11T09:00:00"), ("(2027-01-04)", "(2027-01-11)")),
        (("2027-01-04T09:00:00", "2027-01-04T17:30:00"), ("09:00)", "17:30)")),
    ],
)
def test_equal_names_are_distinguished_by_run_date(dates, expected_suffixes):
    runs = []
    for unique_name, date in zip("ab", dates, strict=True):
        run = make_named_run(unique_name)  # the name determines the model's hash
        runs.append(replace(run, model=replace(run.model, name="m"), date=date))
    for run, suffix in zip(summarize(runs, margin=2).runs, expected_suffixes, strict=True):
        assert run.model.name.endswith(suffix)
