"""The decision: which file to use. `make_decision` computes it, and reports only present it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from gguf_glue import defaults
from gguf_glue.analysis.divergence import estimate_kl_difference
from gguf_glue.analysis.memory_fit import explain_no_fit, get_memory_needs
from gguf_glue.analysis.paired_comparison import PairedComparison, compare_candidate_scores
from gguf_glue.analysis.summary import Comparison, Summary
from gguf_glue.records import DecisionCriteria, MemoryBudget, Run

# A candidate with at least this fraction of the reference's memory does not count as smaller.
_SAME_SIZE_RATIO = 0.99


@dataclass(frozen=True)
class Decision:
    """The files that a comparison selects, by model name."""

    recommended: str | None  # the smallest candidate that is proven to meet the criteria
    best_guess: str  # the smallest whose point estimates meet them, or else the reference
    best_fit: str | None  # under --fit, the best file that fits, which may be the reference
    no_fit_explanation: str | None  # under --fit, if no file fits


def make_decision(comparisons: Sequence[PairedComparison], criteria: DecisionCriteria) -> Decision:
    """Return which file to use under `criteria`, from each candidate's paired comparison.

    `comparisons` share one reference, and were computed with `criteria.margin`. Their order only
    breaks ties, in favour of the first; under --fit, in favour of the last. Only a candidate that
    needs less memory than the reference can be `recommended` or `best_guess`. Under --fit, raises
    GlueError if a run that it considers has no memory estimates.
    """
    reference = comparisons[0].reference.run
    by_memory = sort_largest_first(comparisons)
    smaller = [c for c in by_memory if c.memory_bytes < reference.footprint.memory_bytes]
    proven = [c for c in smaller if _is_proven(c, criteria.max_kl)]
    # The comparison with the most examples has the best estimate of the reference's score.
    if max(by_memory, key=lambda comparison: comparison.example_count).above_chance_scores:
        plausible = _filter_by_score_estimates(smaller, criteria.max_kl)
    else:
        plausible = _filter_by_kl_estimates(smaller, criteria.max_kl)

    budget = criteria.memory_budget
    best_fit = _select_best_fit(reference, comparisons, budget) if budget.max_bytes else None
    no_fit_explanation = None
    if budget.max_bytes and not best_fit:
        runs = [reference, *(comparison.candidate.run for comparison in comparisons)]
        needs_by_name = {run.model.name: get_memory_needs(run) for run in runs}
        no_fit_explanation = explain_no_fit(needs_by_name, budget)

    return Decision(
        recommended=_select_smallest(proven),
        best_guess=_select_smallest(plausible) or reference.model.name,
        best_fit=best_fit,
        no_fit_explanation=no_fit_explanation,
    )


def sort_largest_first(comparisons: Iterable[PairedComparison]) -> list[PairedComparison]:
    """Return `comparisons` by descending memory of their candidates, then by descending KL."""
    return sorted(comparisons, key=_get_size_key, reverse=True)


def get_kl_limit(max_kl: float | None) -> float:
    """Return the KL limit for a best guess that the tasks cannot decide: --max-kl or a default."""
    return max_kl or defaults.MAX_KL


def _get_size_key(comparison: PairedComparison) -> tuple[int, float]:
    """Return the candidate's sort key: its memory, then its total mean KL.

    KL orders files of equal size, such as one recipe with and without an importance matrix.
    """
    return comparison.memory_bytes, sum(text.mean_kl for text in comparison.texts.values())


def _select_smallest(comparisons: Sequence[PairedComparison]) -> str | None:
    """Return the name of the candidate with the least memory; None if there is none.

    A tie goes to the lower KL, and then to the first in `comparisons`.
    """
    return min(comparisons, key=_get_size_key).candidate_name if comparisons else None


def _is_proven(comparison: PairedComparison, max_kl: float | None) -> bool:
    """Return whether the candidate's intervals are within the margin and any `max_kl`."""
    is_within_kl_limit = comparison.get_text_verdict(max_kl) in ("within_margin", None)
    return is_within_kl_limit and comparison.get_primary_verdict(max_kl) == "within_margin"


def _has_kl_below(comparison: PairedComparison, limit: float | None) -> bool:
    """Return whether there is no `limit`, or there are texts and each mean KL is below it."""
    if not limit:
        return True
    return max((text.mean_kl for text in comparison.texts.values()), default=limit) < limit


def _filter_by_score_estimates(
    largest_first: Sequence[PairedComparison], max_kl: float | None
) -> list[PairedComparison]:
    """Return the leading candidates of `largest_first` whose point estimates meet the criteria.

    The list ends before the first candidate that loses more than the margin, has improbable
    answers, has a reference at chance or, given `max_kl`, has no texts or a mean KL not below it.
    """
    return list(
        takewhile(lambda c: c.is_estimate_within_margin and _has_kl_below(c, max_kl), largest_first)
    )


def _filter_by_kl_estimates(
    comparisons: Sequence[PairedComparison], max_kl: float | None
) -> list[PairedComparison]:
    """Return the candidates whose mean KL is below the limit, and that no score shows as worse.

    The limit is `max_kl` or the default, and applies to each text. A candidate without texts fails.
    """
    limit = get_kl_limit(max_kl)
    return [c for c in comparisons if _has_kl_below(c, limit) and not c.worse_scores]


def _select_best_fit(
    reference: Run, comparisons: Sequence[PairedComparison], budget: MemoryBudget
) -> str | None:
    """Return the name of the best file that fits `budget`, or None if none does.

    That is `reference` if it fits. Otherwise, in ascending order of memory, each candidate replaces
    the best so far unless it is significantly worse. So a larger budget never selects a file that
    is shown to be worse.
    """
    if budget.can_hold(get_memory_needs(reference)):
        return reference.model.name
    smallest_first = sorted(
        comparisons, key=lambda c: get_memory_needs(c.candidate.run).estimate_bytes(budget.context)
    )
    best: PairedComparison | None = None
    for comparison in smallest_first:
        if not budget.can_hold(get_memory_needs(comparison.candidate.run)):
            continue
        if best is None or not _is_significantly_worse(comparison, baseline=best):
            best = comparison
    return best.candidate_name if best else None


def _is_significantly_worse(comparison: PairedComparison, baseline: PairedComparison) -> bool:
    """Return whether the candidate in `comparison` is worse than the one in `baseline`.

    True if `comparison` has improbable answers and `baseline` does not. Otherwise a significant
    difference in KL decides. If there is none, both the raw and the calibrated score must be
    significantly lower.
    """
    if comparison.has_improbable_answers and not baseline.has_improbable_answers:
        return True
    kl_difference = estimate_kl_difference(baseline.texts, comparison.texts)
    if kl_difference and kl_difference.is_significant:
        return kl_difference.value > 0
    # Both scores must be lower, since label bias alone can move one of them either way.
    score_differences = compare_candidate_scores(baseline, comparison).values()
    return all(difference.upper_bound < 0 for difference in score_differences)


# Views of the decision in a finished Summary


def get_selected_name(summary: Summary) -> str | None:
    """Return the one file to use: `best_fit` under --fit, else `recommended` or `best_guess`."""
    if summary.fit_bytes:
        return summary.best_fit
    return summary.recommended or summary.best_guess


def get_longest_comparison(comparisons: Iterable[Comparison]) -> Comparison:
    """Return the comparison with the most examples, which best estimates the reference's score."""
    return max(comparisons, key=lambda comparison: comparison.examples)


def is_gate(summary: Summary) -> bool:
    """Return whether this is a regression check: there are candidates, and none is smaller."""
    if not summary.comparisons:
        return False
    reference_bytes, *candidate_bytes = (run.footprint.memory_bytes for run in summary.runs)
    return min(candidate_bytes) >= _SAME_SIZE_RATIO * reference_bytes


def is_decided_by_kl(summary: Summary) -> bool:
    """Return whether KL selects the best guess: there is a text, and no score is above chance."""
    return bool(summary.runs[0].text) and not get_longest_comparison(summary.comparisons).judged


def find_unproven_candidate(summary: Summary) -> Comparison | None:
    """Return the comparison of `summary.best_guess`, or None if there is nothing left to prove.

    That is if the best guess is the reference, or needs no less memory than `summary.recommended`.
    """
    memory_by_name = {run.model.name: run.footprint.memory_bytes for run in summary.runs}
    proven_bytes = memory_by_name[summary.recommended] if summary.recommended else math.inf
    for comparison in summary.comparisons:
        name = comparison.candidate
        if name == summary.best_guess and memory_by_name[name] < proven_bytes:
            return comparison
    return None
