"""How verdicts combine, and why a verdict on the tasks is undecided."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gguf_glue.analysis.task_estimates import TaskEstimates
from gguf_glue.records import DEFAULT_CONFIDENCE_LEVEL, EvalSet
from gguf_glue.stats.estimates import Estimate, compute_mean_estimate
from gguf_glue.stats.noninferiority import Verdict, classify_difference

_VERDICTS_BEST_FIRST: tuple[Verdict, ...] = ("within_margin", "undecided", "worse")
# A larger --limit is suggested if it would shrink the interval below this fraction of its width.
_MAX_USEFUL_WIDTH_RATIO = 0.9


@dataclass(frozen=True)
class UndecidedReason:
    """Why a verdict is undecided. The attributes are part of the Python API and the JSON."""

    cause: Literal["reference_at_chance", "wide_interval", "improbable_answers"]
    larger_limit_can_help: bool
    half_width: float  # of the interval that prevents a verdict
    half_width_with_all_examples: float  # projected for --limit all
    noisiest_task: str  # the task with the largest variance
    noisiest_share: float  # that task's fraction of the overall variance


def get_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the least favourable of `verdicts`, or "undecided" if there are none."""
    return max(verdicts, key=_VERDICTS_BEST_FIRST.index, default="undecided")


def compute_undecided_reason(
    differences: Sequence[TaskEstimates],
    leads_over_chance: Iterable[TaskEstimates],
    eval_set: EvalSet,
    margin: float,
) -> UndecidedReason:
    """Return why a verdict on `eval_set` is undecided, and whether more examples could decide it.

    `differences` are the score differences that the verdict uses, or empty if the reference is at
    chance. `leads_over_chance` are the reference's scores minus their chance baselines. The reason
    describes the difference with the lowest lower bound or, if there is none, the lead with the
    highest upper bound.
    """
    if differences:
        limiting = min(differences, key=lambda difference: difference.overall.lower_bound)
    else:
        limiting = max(leads_over_chance, key=lambda lead: lead.overall.upper_bound)
    current = limiting.overall
    projected = _estimate_with_all_examples(limiting, eval_set)
    is_narrower = projected.half_width < _MAX_USEFUL_WIDTH_RATIO * current.half_width
    if differences:
        can_help = is_narrower or classify_difference(projected, margin) != "undecided"
    else:
        can_help = (is_narrower and current.upper_bound > 0) or projected.lower_bound > 0
    variances = {task: estimate.total_variance for task, estimate in limiting.tasks.items()}
    noisiest_task = max(variances, key=lambda task: variances[task])
    return UndecidedReason(
        cause="wide_interval" if differences else "reference_at_chance",
        larger_limit_can_help=can_help,
        half_width=current.half_width,
        half_width_with_all_examples=projected.half_width,
        noisiest_task=noisiest_task,
        noisiest_share=variances[noisiest_task] / (sum(variances.values()) or 1),
    )


def _estimate_with_all_examples(estimates: TaskEstimates, eval_set: EvalSet) -> Estimate:
    """Return the overall estimate with the variance and level that --limit all would give it.

    That scores each row once, so the variance grows for a small task whose rows were repeated.
    """
    scaled_estimates = []
    for task, estimate in estimates.tasks.items():
        samples = eval_set.get_task_samples(task)
        example_count = sum(len(sample) for sample in samples)
        row_count = sum(sample.split.row_count for sample in samples)
        scaled_estimates.append(estimate.scale_variance(example_count / row_count))
    return replace(
        compute_mean_estimate(scaled_estimates), confidence_level=DEFAULT_CONFIDENCE_LEVEL
    )
