"""Scores and differences by diagnostic category, and the extra loss on adversarial tasks."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gguf_glue.analysis.predictions import RunPredictions
from gguf_glue.analysis.summary import (
    CALIBRATED_SCORE,
    RAW_SCORE,
    SCORE_KINDS,
    AttackCost,
    CategoryScores,
    Change,
)
from gguf_glue.analysis.task_estimates import TaskEstimates
from gguf_glue.records import EvalSet
from gguf_glue.stats.estimates import Estimate, Interval, compute_mean_estimate, subtract_estimates
from gguf_glue.stats.jackknife import estimate_paired_difference
from gguf_glue.stats.metrics import compute_score
from gguf_glue.stats.targets import IntArray

_MAX_SCORE_DIFFERENCE = 100.0


class _Category(NamedTuple):
    """The examples of one split that have one diagnostic tag."""

    name: str
    split_index: int  # within the task
    example_indices: IntArray


def build_change(differences: Mapping[str, Estimate]) -> Change:
    """Return the public record of `differences`, which has one estimate per score kind.

    Each interval is clipped to ±100 points, or to ± the difference if that is larger.
    """
    raw = differences[RAW_SCORE]
    calibrated = differences[CALIBRATED_SCORE]
    return Change(
        delta=raw.value,
        interval=_clip_interval(raw),
        calibrated_delta=calibrated.value,
        calibrated_interval=_clip_interval(calibrated),
    )


def score_categories(predictions: RunPredictions, task: str) -> dict[str, CategoryScores]:
    """Return the scores on each diagnostic category of `task`, by category name.

    The calibration is that of the entire split, since a category can have a single gold label.
    """
    scores = {}
    for name, split_index, indices in _iter_categories(predictions, task):
        split = predictions.tasks[task][split_index]
        targets = split.targets.select_examples(indices)
        scores[name] = CategoryScores(
            examples=len(indices),
            score=compute_score(targets, split.get_predicted(RAW_SCORE)[indices]),
            calibrated_score=compute_score(targets, split.get_predicted(CALIBRATED_SCORE)[indices]),
        )
    return scores


def compare_categories(
    reference: RunPredictions, candidate: RunPredictions, task: str
) -> dict[str, Change]:
    """Return the paired score differences on each diagnostic category of `task`, by name."""
    changes = {}
    for name, split_index, indices in _iter_categories(reference, task):
        reference_split = reference.tasks[task][split_index]
        candidate_split = candidate.tasks[task][split_index]
        targets = reference_split.targets.select_examples(indices)
        differences = {
            kind: estimate_paired_difference(
                targets,
                reference=reference_split.get_predicted(kind)[indices],
                candidate=candidate_split.get_predicted(kind)[indices],
            )
            for kind in SCORE_KINDS
        }
        changes[name] = build_change(differences)
    return changes


def compute_attack_costs(
    deltas: Mapping[str, TaskEstimates], eval_set: EvalSet
) -> dict[str, AttackCost]:
    """Return, by adversarial task, its score difference minus that of the task that it perturbs.

    `deltas` holds the differences from the reference, by score kind. An adversarial task whose
    clean task is not in `eval_set` is omitted. If several remain, the key "overall" has their mean.
    """
    clean_tasks = {
        sample.split.task_name: sample.split.clean_task
        for sample in eval_set.task_samples
        if sample.split.clean_task and sample.split.clean_task in eval_set.task_names
    }
    costs = {}
    for task, clean_task in clean_tasks.items():
        costs[task] = _build_attack_cost(
            attacked={kind: delta.tasks[task] for kind, delta in deltas.items()},
            clean={kind: delta.tasks[clean_task] for kind, delta in deltas.items()},
        )
    if len(clean_tasks) > 1:
        costs["overall"] = _build_attack_cost(
            attacked={
                kind: compute_mean_estimate(delta.tasks[task] for task in clean_tasks)
                for kind, delta in deltas.items()
            },
            clean={
                kind: compute_mean_estimate(delta.tasks[task] for task in clean_tasks.values())
                for kind, delta in deltas.items()
            },
        )
    return costs


def _build_attack_cost(
    attacked: Mapping[str, Estimate], clean: Mapping[str, Estimate]
) -> AttackCost:
    """Return the `attacked` differences minus the `clean` ones. Both are by score kind."""
    change = build_change({k: subtract_estimates(attacked[k], clean[k]) for k in SCORE_KINDS})
    return AttackCost(
        delta=change.delta,
        interval=change.interval,
        calibrated_delta=change.calibrated_delta,
        calibrated_interval=change.calibrated_interval,
        clean_delta=clean[RAW_SCORE].value,
        attacked_delta=attacked[RAW_SCORE].value,
    )


def _clip_interval(difference: Estimate) -> Interval:
    """Return the interval of `difference`, clipped to ±100 or, if that is larger, ±its value.

    With few prompt variants, Student's t can extend far beyond any possible difference.
    """
    bound = max(_MAX_SCORE_DIFFERENCE, abs(difference.value))
    return max(difference.lower_bound, -bound), min(difference.upper_bound, bound)


def _iter_categories(predictions: RunPredictions, task: str) -> Iterator[_Category]:
    """Yield the diagnostic categories of `task`, split by split and sorted by tag.

    If the task has several splits, a category's name is "TAG (SPLIT)".
    """
    samples = predictions.run.eval_set.get_task_samples(task)
    for split_index, sample in enumerate(samples):
        indices_by_tag: dict[str, list[int]] = {}
        for example_index, metadata in enumerate(sample.metadata):
            for tag in metadata.tags:
                indices_by_tag.setdefault(tag, []).append(example_index)
        for tag in sorted(indices_by_tag):
            name = f"{tag} ({sample.split.name})" if len(samples) > 1 else tag
            yield _Category(name, split_index, np.array(indices_by_tag[tag], dtype=np.intp))
