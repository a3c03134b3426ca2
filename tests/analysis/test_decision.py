from dataclasses import replace
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic_runs import BALANCED_GOLD as GOLD
from synthetic_runs import compare_logprobs, make_balanced_run, make_logprobs, make_run, summarize

from gguf_glue.analysis.decision import find_unproven_candidate, get_selected_name, make_decision
from gguf_glue.analysis.next_steps import suggest_option_changes
from gguf_glue.analysis.paired_comparison import PairedComparison
from gguf_glue.analysis.predictions import compute_predictions
from gguf_glue.records import DecisionCriteria, MemoryBudget, MemoryNeeds
from gguf_glue.report.content import headline


class ModelSpec(NamedTuple):
    """A model that is wrong on the first `error_count` of 200 examples, each 0.5 points."""

    size: int  # its memory: in GiB for the footprint, and in bytes for --fit
    error_count: int

    @property
    def name(self):
        return f"size-{self.size}"


REFERENCE = ModelSpec(size=10, error_count=0)
CANDIDATES = st.lists(
    st.builds(
        ModelSpec,
        size=st.integers(2, 12).filter(lambda size: size != REFERENCE.size),
        error_count=st.integers(0, 20),
    ),
    min_size=1,
    max_size=5,
    unique_by=lambda spec: spec.size,
)
MARGINS = st.sampled_from([1.2, 2.2, 5.2])  # never exactly equal to a loss
BUDGETS = st.integers(1, 12).map(MemoryBudget)


def build_comparisons(candidates, margin):
    """Return the paired comparison of each `ModelSpec` in `candidates` with REFERENCE."""
    runs = []
    for spec in [REFERENCE, *candidates]:
        logprobs = make_logprobs(GOLD[:200], wrong=range(spec.error_count))
        run = make_balanced_run(spec.name, logprobs, gibibytes=spec.size)
        runs.append(replace(run, footprint=replace(run.footprint, needs=MemoryNeeds(spec.size))))
    reference, *others = compute_predictions(runs)
    return [PairedComparison(reference, candidate, margin) for candidate in others]


def compare_error_counts(error_counts, example_count=2000, total_rows=None):
    """Return the summary of a perfect m0 and ever smaller candidates with `error_counts`."""
    gold = GOLD[:example_count]
    logprobs = [make_logprobs(gold, wrong=range(count)) for count in (0, *error_counts)]
    return compare_logprobs(*logprobs, total_rows=total_rows)


@given(candidates=CANDIDATES, margin=MARGINS)
def test_recommended_is_smallest_proven_candidate_below_reference_size(candidates, margin):
    comparisons = build_comparisons(candidates, margin)
    proven = [
        spec
        for spec, comparison in zip(candidates, comparisons, strict=True)
        if comparison.verdict == "within_margin" and spec.size < REFERENCE.size
    ]
    expected = min(proven).name if proven else None
    assert make_decision(comparisons, DecisionCriteria(margin)).recommended == expected


@given(candidates=CANDIDATES, margin=MARGINS)
def test_best_guess_is_smallest_file_above_every_loss_beyond_margin(candidates, margin):
    smaller = [spec for spec in candidates if spec.size < REFERENCE.size]
    failing_size = max((s.size for s in smaller if s.error_count / 2 > margin), default=0)
    expected = min(spec for spec in [REFERENCE, *smaller] if spec.size > failing_size)
    decision = make_decision(build_comparisons(candidates, margin), DecisionCriteria(margin))
    assert decision.best_guess == expected.name


@given(candidates=CANDIDATES, budget=BUDGETS)
def test_best_fit_is_within_budget_or_explained(candidates, budget):
    criteria = DecisionCriteria(margin=2, memory_budget=budget)
    decision = make_decision(build_comparisons(candidates, criteria.margin), criteria)
    fitting_names = [s.name for s in [REFERENCE, *candidates] if s.size <= budget.max_bytes]
    if not fitting_names:
        assert decision.best_fit is None
        assert min(REFERENCE, *candidates).name in decision.no_fit_explanation
        return
    assert decision.best_fit in fitting_names
    assert (decision.best_fit == REFERENCE.name) == (REFERENCE.name in fitting_names)
    assert decision.no_fit_explanation is None


@given(candidates=CANDIDATES, margin=MARGINS, budget=BUDGETS, data=st.data())
def test_decision_is_independent_of_candidate_order(candidates, margin, budget, data):
    criteria = DecisionCriteria(margin, memory_budget=budget)
    comparisons = build_comparisons(candidates, margin)
    order = data.draw(st.permutations(range(len(comparisons))))
    shuffled = [comparisons[index] for index in order]
    assert make_decision(shuffled, criteria) == make_decision(comparisons, criteria)


def test_smallest_candidate_within_margin_is_recommended():
    summary = compare_error_counts([0, 10, 200])
    verdicts = [comparison.verdict for comparison in summary.comparisons]
    assert verdicts == ["within_margin", "within_margin", "worse"]
    assert summary.recommended == "m2"
    conclusion = headline.format_conclusion(summary)
    for value in "m2", "6.00 GiB", "25%", "m0", "0.5", "0.9":
        assert value in conclusion


def test_recommended_candidate_reports_its_damaged_task():
    gold = {f"task{index}": GOLD for index in range(9)}
    perfect = dict.fromkeys(gold, make_logprobs(GOLD))
    damaged = perfect | {"task4": make_logprobs(GOLD, wrong=range(200))}
    reference = make_run("reference", gold, perfect, gibibytes=2)
    summary = summarize([reference, make_run("candidate", gold, damaged)], margin=2)
    assert summary.recommended == "candidate"
    assert summary.comparisons[0].damaged_tasks == ["task4"]
    assert headline.format_conclusion(summary).endswith("task4.")


@pytest.mark.parametrize(
    ("error_counts", "expected"),
    [((0, 3, 9), "m2"), ((0, 9, 3), "m1"), ((9, 0, 0), "m0"), ((1, 2, 3), "m3")],
)
def test_best_guess_stops_at_first_candidate_with_loss_above_margin(error_counts, expected):
    assert compare_error_counts(error_counts, example_count=200).best_guess == expected


def test_best_guess_larger_than_a_proven_file_is_not_offered():
    summary = compare_error_counts([36, 300, 0])
    assert (summary.recommended, summary.best_guess) == ("m3", "m1")
    assert get_selected_name(summary) == "m3"
    assert find_unproven_candidate(summary) is None
    assert "m1" not in headline.format_conclusion(summary)


def test_best_guess_smaller_than_a_proven_file_is_offered():
    summary = compare_error_counts([0, 36])
    assert (summary.recommended, summary.best_guess) == ("m1", "m2")
    assert get_selected_name(summary) == "m1"
    assert find_unproven_candidate(summary).candidate == "m2"
    assert "m2" in headline.format_conclusion(summary)


def test_unproven_best_guess_reports_its_loss_bound_and_suggests_limit_all():
    summary = compare_error_counts([15], example_count=1000, total_rows=9000)
    comparison = find_unproven_candidate(summary)
    assert comparison.delta == pytest.approx(-1.5)
    # With the pseudo-observations, 16 losses and 1 gain in 1,002 have a standard error of 0.41.
    assert comparison.largest_loss == pytest.approx(1.5 + 1.96 * 0.41, abs=0.01)
    assert suggest_option_changes(summary) == {"limit": "all"}
    conclusion = headline.format_conclusion(summary)
    for value in "1.5", "2.4", "--limit all":
        assert value in conclusion
