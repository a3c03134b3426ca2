"""Verdicts and differences on synthetic runs. A perfect model scores 100, and chance is 50."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic_runs import BALANCED_GOLD as GOLD
from synthetic_runs import compare_logprobs, make_balanced_run, make_logprobs, make_run, summarize

from gguf_glue.report.content import verdict_notes

PERFECT = make_logprobs(GOLD)
# A label bias that decides every raw prediction, and that calibration removes.
ALWAYS_LABEL_0 = PERFECT - [0, 9]
ALWAYS_LABEL_1 = PERFECT - [9, 0]


def test_flips_are_counted_as_losses_and_gains():
    reference = make_logprobs(GOLD, wrong=range(30))
    candidate = make_logprobs(GOLD, wrong=range(20, 70))
    (comparison,) = compare_logprobs(reference, candidate).comparisons
    assert (comparison.losses, comparison.gains, comparison.flip_rate) == (40, 20, 0.03)


def test_added_label_bias_is_worse_although_calibration_removes_it():
    (comparison,) = compare_logprobs(PERFECT, ALWAYS_LABEL_1).comparisons
    assert (comparison.delta, comparison.calibrated_delta) == (-50, 0)
    assert (comparison.verdict, comparison.decided_by) == ("worse", "score")


def test_reduced_label_bias_does_not_mask_a_calibrated_loss():
    biased_reference = PERFECT.copy()
    biased_reference[::4] -= [2.5, 0]
    biased_reference[1::2] -= [2.5, 0]
    summary = compare_logprobs(biased_reference, make_logprobs(GOLD, wrong=range(200)))
    (comparison,) = summary.comparisons
    assert comparison.delta > 0 > comparison.calibrated_delta
    assert (comparison.verdict, comparison.worse_in) == ("worse", ["calibrated_score"])
    assert comparison.calibrated_flip_rate == 0.1
    assert "label bias" in verdict_notes.build_verdict_notes(summary)[-1]


def test_score_at_chance_is_excluded_from_the_verdict():
    summary = compare_logprobs(ALWAYS_LABEL_1, ALWAYS_LABEL_0)
    (comparison,) = summary.comparisons
    assert comparison.judged == ["calibrated_score"]
    assert comparison.verdict == "within_margin"
    assert "calibrated score" in verdict_notes.build_verdict_notes(summary)[0]


@pytest.mark.parametrize("minority_count", [1, 10])
def test_score_below_majority_baseline_can_still_give_a_worse_verdict(minority_count):
    gold = np.repeat([0, 1], [minority_count, 100 - minority_count])
    logprobs = make_logprobs(gold, wrong=range(96 - minority_count, 100))
    reference = make_run("reference", {"task": gold}, {"task": logprobs}, gibibytes=2)
    candidate = make_run("candidate", {"task": gold}, {"task": logprobs - [0, 9]}, gibibytes=1)
    summary = summarize([reference, candidate], margin=2)
    (comparison,) = summary.comparisons
    assert comparison.verdict == "worse"
    assert comparison.calibrated_delta == comparison.delta < -60
    assert (summary.recommended, summary.best_guess) == (None, "reference")


def test_interval_is_clipped_at_the_largest_possible_loss():
    summary = compare_logprobs(make_logprobs([0, 1]), make_logprobs([0, 1], wrong=[0, 1]))
    assert summary.comparisons[0].interval[0] == -100


def measure_width_with_duplicates(copy_count):
    """Return the interval's width when each of 12 rows, one a loss, occurs `copy_count` times."""
    gold = GOLD[: 12 * copy_count]
    runs = []
    for name, wrong_indices in ("reference", []), ("candidate", range(0, len(gold), 12)):
        run = make_balanced_run(name, make_logprobs(gold, wrong_indices))
        sample = replace(run.eval_set.task_samples[0], group_ids=tuple(range(12)) * copy_count)
        runs.append(replace(run, eval_set=replace(run.eval_set, task_samples=(sample,))))
    lower_bound, upper_bound = summarize(runs, margin=2).comparisons[0].interval
    return upper_bound - lower_bound


def test_duplicate_rows_do_not_narrow_the_interval():
    original_width = measure_width_with_duplicates(copy_count=1)
    assert original_width <= measure_width_with_duplicates(copy_count=8) <= 1.2 * original_width


def test_neighbours_differ_if_a_score_at_chance_differs():
    summary = compare_logprobs(ALWAYS_LABEL_1, ALWAYS_LABEL_1, PERFECT)
    assert summary.comparisons[0].judged == ["calibrated_score"]
    assert summary.neighbours[0].scores_differ


def test_neighbours_differ_by_score_but_not_by_confidence():
    less_confident = PERFECT / 2
    damaged = make_logprobs(GOLD, wrong=range(300))
    summary = compare_logprobs(PERFECT, PERFECT, PERFECT, less_confident, damaged)
    assert [pair.scores_differ for pair in summary.neighbours] == [False, False, True]
    assert [pair.further_from_reference for pair in summary.neighbours] == [None, None, None]
    notes = " ".join(verdict_notes.build_verdict_notes(summary))
    assert "m1 and m2" in notes
    assert "m3 and m4" not in notes
