"""Aggregation of per-split estimates into per-task estimates and an overall estimate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from gguf_glue.stats.estimates import Estimate, compute_mean_estimate

SplitData = TypeVar("SplitData")


@dataclass(frozen=True)
class TaskEstimates:
    """One quantity, such as a score or a difference, estimated for each task."""

    tasks: dict[str, Estimate]

    @cached_property
    def overall(self) -> Estimate:
        """The unweighted mean over the tasks; NaN if there are none."""
        return compute_mean_estimate(self.tasks.values())

    def get_estimate(self, task: str | None) -> Estimate:
        """Return the estimate for `task`, or the overall estimate if it is None."""
        return self.tasks[task] if task else self.overall


def estimate_by_task(
    estimate_split: Callable[..., Estimate], *models: Mapping[str, Sequence[SplitData]]
) -> TaskEstimates:
    """Return each task's mean of `estimate_split` over its splits.

    Each of `models` maps a task to one item per split. `estimate_split` receives one item from
    each model, as with `map`.
    """
    estimates = {}
    for task in models[0]:
        splits_by_model = [model[task] for model in models]
        estimates[task] = compute_mean_estimate(map(estimate_split, *splits_by_model))
    return TaskEstimates(estimates)
