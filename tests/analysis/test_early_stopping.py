from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulate_intervals import (
    Population,
    build_simulated_eval_set,
    count_tokens,
    simulate_comparisons,
)
from synthetic import GLUE_SHAPES
from synthetic_runs import BALANCED_GOLD as GOLD
from synthetic_runs import make_balanced_run, make_logprobs, make_run_for_eval_set

from gguf_glue.analysis.early_stopping import compare_at_stopping_stage, find_stopping_stage
from gguf_glue.analysis.paired_comparison import PairedComparison
from gguf_glue.analysis.predictions import compute_predictions
from gguf_glue.records import EvalSet

SST2_SHAPES = GLUE_SHAPES[1:2]


def build_staged_eval_set():
    """Return an eval set with early stopping, whose stages have 100, 150, 250 and 450 examples."""
    run = make_balanced_run("unused", make_logprobs(GOLD[:450]), total_rows=10_000)
    sample = replace(run.eval_set.task_samples[0], block_sizes=(50,) * 9, limit=None)
    return EvalSet((sample,), early_stopping=True)


def make_staged_predictions(name, eval_set, error_period=None):
    """Return predictions for `eval_set` that are wrong on every `error_period`-th example."""
    predicted = GOLD[: eval_set.example_count].copy()
    if error_period:
        predicted[error_period - 1 :: error_period] ^= 1
    return compute_predictions([make_run_for_eval_set(name, eval_set, lambda _: predicted)])[0]


@given(outcomes=st.lists(st.sampled_from(["continue", "stop", "fail"]), min_size=1, max_size=5))
def test_loop_ends_at_first_stop_or_failure_and_never_analyzes_the_last_stage(outcomes):
    analyzed_indices = []

    def compare_at_stage(stage_index):
        """Log the call, and return a stub comparison for that stage's outcome."""
        analyzed_indices.append(stage_index)
        outcome = outcomes[stage_index]
        return None if outcome == "fail" else SimpleNamespace(should_stop=outcome == "stop")

    last_index = len(outcomes) - 1
    stopping_indices = np.flatnonzero(np.array(outcomes) != "continue")
    expected_index = min(stopping_indices, default=last_index)
    assert find_stopping_stage(len(outcomes), compare_at_stage) == expected_index
    assert analyzed_indices == [i for i in range(expected_index + 1) if i != last_index]


@settings(max_examples=25)
@given(error_period=st.integers(3, 60), margin=st.floats(1, 12))
def test_comparison_stops_at_first_decisive_stage_however_much_is_saved(error_period, margin):
    eval_set = build_staged_eval_set()
    reference = make_staged_predictions("reference", eval_set)
    candidate = make_staged_predictions("candidate", eval_set, error_period)
    comparison = compare_at_stopping_stage(reference, candidate, margin)
    assert comparison.should_stop or comparison.example_count == eval_set.example_count

    for stage in eval_set.stages:
        partial_candidate = make_staged_predictions("candidate", stage, error_period)
        if stage.example_count < comparison.example_count:
            interim = PairedComparison(reference.intersect(stage), partial_candidate, margin)
            assert not interim.should_stop
        else:
            replayed = compare_at_stopping_stage(reference, partial_candidate, margin)
            assert replayed.example_count == comparison.example_count
            assert replayed.deltas == comparison.deltas


@pytest.mark.parametrize("limit", [None, 200])
def test_intervals_cover_the_mean_over_prompt_variants(limit):
    """A small version of scripts/simulate_intervals.py. 150 trials resolve about ±3 points."""
    population = Population(SST2_SHAPES, blocks=300)
    eval_set = build_simulated_eval_set(SST2_SHAPES, limit)
    for outcome in simulate_comparisons(population, eval_set, [1, 18], trials=150):
        assert outcome.coverage >= 0.9


def test_severely_damaged_candidate_stops_at_first_interim_analysis():
    eval_set = build_simulated_eval_set(GLUE_SHAPES, None)
    (outcome,) = simulate_comparisons(Population(GLUE_SHAPES, blocks=10), eval_set, [25], trials=3)
    assert outcome.proven == 0
    assert set(outcome.tokens) == {count_tokens(eval_set.stages[0])}
