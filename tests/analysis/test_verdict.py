"""The reasons that are given for an undecided verdict."""

import numpy as np
import pytest
from synthetic_runs import BALANCED_GOLD as GOLD
from synthetic_runs import compare_logprobs, make_logprobs, make_run, summarize

from gguf_glue.report.content import headline, verdict_notes


def test_candidate_with_improbable_answers_is_undecided_and_not_selected():
    summary = compare_logprobs(make_logprobs(GOLD), make_logprobs(GOLD) - 9)
    (comparison,) = summary.comparisons
    assert (comparison.verdict, comparison.doubt.cause) == ("undecided", "improbable_answers")
    assert (summary.recommended, summary.best_guess) == (None, "m0")


def test_reference_at_chance_gives_an_undecided_verdict():
    random_logprobs = np.random.default_rng(1).normal(size=(2000, 2))
    summary = compare_logprobs(random_logprobs, random_logprobs)
    (comparison,) = summary.comparisons
    assert (comparison.verdict, comparison.doubt.cause) == ("undecided", "reference_at_chance")
    assert "guessing" in headline.format_conclusion(summary)


@pytest.mark.parametrize(
    ("total_rows", "can_help", "width_ratio"), [(10_000, True, 0.1), (None, False, 1)]
)
def test_undecided_reason_says_whether_a_larger_limit_can_help(total_rows, can_help, width_ratio):
    gold = GOLD[:100]
    summary = compare_logprobs(
        make_logprobs(gold), make_logprobs(gold, wrong=[0]), total_rows=total_rows
    )
    reason = summary.comparisons[0].doubt
    assert (reason.cause, reason.larger_limit_can_help) == ("wide_interval", can_help)
    assert reason.half_width_with_all_examples == pytest.approx(width_ratio * reason.half_width)
    projected_half_width = f"±{reason.half_width_with_all_examples:.1f}"
    assert (projected_half_width in verdict_notes.build_verdict_notes(summary)[0]) == can_help


def test_undecided_reason_names_the_task_with_the_largest_variance():
    gold = {"large": GOLD, "small": GOLD[:30]}
    logprobs = {task: make_logprobs(labels) for task, labels in gold.items()}
    runs = [make_run(name, gold, logprobs) for name in ("reference", "candidate")]
    assert summarize(runs, margin=2).comparisons[0].doubt.noisiest_task == "small"
