"""The summary of a comparison: each candidate against the reference, and against its neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gguf_glue.analysis import breakdowns, recipes
from gguf_glue.analysis.confounders import find_confounders
from gguf_glue.analysis.decision import make_decision, sort_largest_first
from gguf_glue.analysis.divergence import estimate_kl_difference, summarize_divergence
from gguf_glue.analysis.early_stopping import compare_at_stopping_stage
from gguf_glue.analysis.paired_comparison import PairedComparison, compare_candidate_scores
from gguf_glue.analysis.predictions import Predictions, RunPredictions
from gguf_glue.analysis.run_scores import score_run
from gguf_glue.analysis.summary import (
    CALIBRATED_SCORE,
    RAW_SCORE,
    Comparison,
    Difference,
    Neighbours,
    Summary,
    TaskDifference,
)
from gguf_glue.analysis.task_estimates import TaskEstimates, estimate_by_task
from gguf_glue.analysis.verdict import UndecidedReason, compute_undecided_reason
from gguf_glue.records import DecisionCriteria
from gguf_glue.stats.estimates import Estimate


def summarize_comparison(
    runs: Sequence[RunPredictions], criteria: DecisionCriteria
) -> tuple[Summary, list[RunPredictions]]:
    """Compare each of `runs` with the first, and decide by `criteria` which file to use.

    Return the summary, and the runs restricted to the examples that it counts. A candidate's
    examples end at the stage where early stopping ends, even if more are saved.
    """
    reference, *candidates = runs
    pairs = [compare_at_stopping_stage(reference, run, criteria.margin) for run in candidates]
    counted_runs = [_get_counted_reference(pairs), *(pair.candidate for pair in pairs)]
    comparisons = []
    for candidate, pair in zip(candidates, pairs, strict=True):
        available_count = max(run.run.eval_set.example_count for run in (reference, candidate))
        comparisons.append(_summarize_candidate(pair, available_count, criteria.max_kl))
    decision = make_decision(pairs, criteria)
    budget = criteria.memory_budget
    summary = Summary(
        runs=[score_run(run, budget.context) for run in counted_runs],
        comparisons=comparisons,
        neighbours=[
            _compare_neighbours(larger, smaller)
            for larger, smaller in pairwise(sort_largest_first(pairs))
        ],
        frontier=recipes.find_pareto_frontier(pairs),
        gains=recipes.compute_gains(pairs),
        margin=criteria.margin,
        max_kl=criteria.max_kl,
        fit_bytes=budget.max_bytes,
        context=budget.context,
        best_fit=decision.best_fit,
        none_fits=decision.no_fit_explanation,
        recommended=decision.recommended,
        best_guess=decision.best_guess,
    )
    return summary, counted_runs


def _get_counted_reference(pairs: Sequence[PairedComparison]) -> RunPredictions:
    """Return the reference, restricted to the examples and passages that some candidate used."""
    reference = max(pairs, key=lambda pair: pair.reference.run.eval_set.example_count).reference
    paired_samples = sorted((t.sample for pair in pairs for t in pair.texts.values()), key=len)
    longest_by_name = {sample.split_name: sample for sample in paired_samples}
    text_samples = []
    for sample in reference.run.eval_set.text_samples:
        if sample.split_name in longest_by_name:
            longest = longest_by_name[sample.split_name]
            text_samples.append(sample.take_first(len(longest), longest.token_limit))
    return replace(reference, run=reference.run.with_texts(text_samples))


def _summarize_candidate(
    pair: PairedComparison, available_count: int, max_kl: float | None
) -> Comparison:
    """Return the `Comparison` record of `pair`: its differences, verdicts, confounders and KL.

    `available_count` is the longer run's example count. Without `max_kl`, texts get no verdict.
    """
    eval_set = pair.candidate.run.eval_set
    flip_rates = {kind: _compute_flip_rates(pair, kind) for kind in pair.deltas}
    tasks = {
        task: TaskDifference(
            **vars(_summarize_difference(pair, flip_rates, task)),
            categories=breakdowns.compare_categories(pair.reference, pair.candidate, task),
        )
        for task in pair.reference.tasks
    }
    return Comparison(
        **vars(_summarize_difference(pair, flip_rates, task=None)),
        candidate=pair.candidate_name,
        examples=pair.example_count,
        unshared_examples=0 if eval_set.early_stopping else available_count - pair.example_count,
        stopped_early=eval_set.is_interim and pair.should_stop,
        ran_out=eval_set.is_interim and not pair.should_stop,
        verdict=pair.get_primary_verdict(max_kl),
        judged=pair.above_chance_scores,
        decided_by=pair.deciding_score,
        worse_in=pair.worse_scores,
        damaged_tasks=_find_damaged_tasks(pair),
        largest_loss=_compute_loss_bound(pair),
        doubt=_find_undecided_reason(pair),
        also_differs_in=find_confounders(pair.reference.run, pair.candidate.run),
        tasks=tasks,
        under_attack=breakdowns.compute_attack_costs(pair.deltas, eval_set),
        text={name: summarize_divergence(text, max_kl) for name, text in pair.texts.items()},
        text_verdict=pair.get_text_verdict(max_kl),
    )


def _summarize_difference(
    pair: PairedComparison, flip_rates: dict[str, TaskEstimates], task: str | None
) -> Difference:
    """Return the score differences and flips on `task`, or over all tasks if it is None."""
    change = breakdowns.build_change({k: d.get_estimate(task) for k, d in pair.deltas.items()})
    splits = zip(pair.reference.get_splits(task), pair.candidate.get_splits(task), strict=True)
    error_changes = [
        candidate.errors - reference.errors for (_, reference), (_, candidate) in splits
    ]
    return Difference(
        delta=change.delta,
        interval=change.interval,
        calibrated_delta=change.calibrated_delta,
        calibrated_interval=change.calibrated_interval,
        flip_rate=flip_rates[RAW_SCORE].get_estimate(task).value,
        calibrated_flip_rate=flip_rates[CALIBRATED_SCORE].get_estimate(task).value,
        losses=sum(int((changes > 0).sum()) for changes in error_changes),
        gains=sum(int((changes < 0).sum()) for changes in error_changes),
    )


def _compute_flip_rates(pair: PairedComparison, score_kind: str) -> TaskEstimates:
    """Return each task's fraction of examples on which the two models' answers differ."""

    def compute_split_flip_rate(reference: Predictions, candidate: Predictions) -> Estimate:
        """Return one split's flip rate. No interval is reported, so its variance is 0."""
        reference_answers = reference.get_discrete_answers(score_kind)
        is_flipped = reference_answers != candidate.get_discrete_answers(score_kind)
        return Estimate(float(np.mean(is_flipped)), variance=0)

    return estimate_by_task(compute_split_flip_rate, pair.reference.tasks, pair.candidate.tasks)


def _find_damaged_tasks(pair: PairedComparison) -> list[str]:
    """Return the tasks on which the interval of either score lies entirely below -margin."""
    return [
        task
        for task in pair.reference.tasks
        if any(d.get_estimate(task).upper_bound < -pair.margin for d in pair.deltas.values())
    ]


def _compute_loss_bound(pair: PairedComparison) -> float | None:
    """Return the largest overall loss, at least 0, inside the intervals that the verdict uses.

    If the verdict uses no score, the result is 0 for identical models and otherwise None.
    """
    losses = [max(0.0, -pair.deltas[kind].overall.lower_bound) for kind in pair.score_verdicts]
    return max(losses, default=0.0 if pair.is_identical else None)


def _find_undecided_reason(pair: PairedComparison) -> UndecidedReason | None:
    """Return why the verdict on the tasks is undecided; None if it is not, or there is no task.

    If the reference is above chance and the candidate has improbable answers, that is the cause.
    """
    eval_set = pair.candidate.run.eval_set
    if pair.verdict != "undecided" or not eval_set.task_names:
        return None
    is_above_chance = bool(pair.above_chance_scores)
    differences = [pair.deltas[kind] for kind in pair.score_verdicts] if is_above_chance else []
    reason = compute_undecided_reason(
        differences, pair.leads_over_chance.values(), eval_set, pair.margin
    )
    if is_above_chance and pair.has_improbable_answers:
        return replace(reason, cause="improbable_answers", larger_limit_can_help=False)
    return reason


def _compare_neighbours(larger: PairedComparison, smaller: PairedComparison) -> Neighbours:
    """Return whether two candidates differ significantly in either score, and in KL."""
    kl_difference = estimate_kl_difference(larger.texts, smaller.texts)
    higher_kl_name = None
    if kl_difference and kl_difference.is_significant:
        higher_kl_name = (smaller if kl_difference.value > 0 else larger).candidate_name
    score_differences = compare_candidate_scores(larger, smaller).values()
    return Neighbours(
        larger=larger.candidate_name,
        smaller=smaller.candidate_name,
        scores_differ=any(difference.is_significant for difference in score_differences),
        further_from_reference=higher_kl_name,
    )
