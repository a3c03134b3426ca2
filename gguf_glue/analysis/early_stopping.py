"""The early-stopping loop. Scoring runs it, and the analysis replays it on the saved outputs."""

from collections.abc import Callable
from functools import cache

from gguf_glue.analysis.paired_comparison import PairedComparison
from gguf_glue.analysis.predictions import RunPredictions, intersect_predictions


def find_stopping_stage(
    stage_count: int, compare_at_stage: Callable[[int], PairedComparison | None]
) -> int:
    """Return the index of the first stage that decides the verdict, or else of the last stage.

    `compare_at_stage` returns None if a model failed, which also stops the loop. It is not called
    for the last stage.
    """
    for stage_index in range(stage_count - 1):
        comparison = compare_at_stage(stage_index)
        if comparison is None or comparison.should_stop:
            return stage_index
    return stage_count - 1


def compare_at_stopping_stage(
    reference: RunPredictions, candidate: RunPredictions, margin: float
) -> PairedComparison:
    """Return the paired comparison on the examples of the stage at which early stopping ends.

    The stopping rule is replayed with `margin` on the examples that both runs have. Saved outputs
    beyond that stage are ignored.
    """
    reference, candidate = intersect_predictions(reference, candidate)
    stages = candidate.run.eval_set.stages

    @cache
    def compare_at_stage(stage_index: int) -> PairedComparison:
        """Return the interim analysis on the examples of stage `stage_index`."""
        stage = stages[stage_index]
        return PairedComparison(reference.intersect(stage), candidate.intersect(stage), margin)

    return compare_at_stage(find_stopping_stage(len(stages), compare_at_stage))
