"""The paired statistics of one candidate against the reference, on one set of examples."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gguf_glue.analysis.diagnostics import has_improbable_answers
from gguf_glue.analysis.divergence import PairedText, build_paired_texts
from gguf_glue.analysis.predictions import Predictions, RunPredictions, intersect_predictions
from gguf_glue.analysis.summary import SCORE_KINDS
from gguf_glue.analysis.task_estimates import TaskEstimates, estimate_by_task
from gguf_glue.analysis.verdict import get_worst_verdict
from gguf_glue.stats.estimates import Estimate
from gguf_glue.stats.noninferiority import (
    Verdict,
    classify_difference,
    classify_kl,
    should_stop_sampling,
)


@dataclass(frozen=True)
class PairedComparison:
    """The predictions of the reference and of one candidate on the same examples."""

    reference: RunPredictions
    candidate: RunPredictions
    margin: float  # the largest acceptable loss, in points

    @property
    def candidate_name(self) -> str:
        return self.candidate.run.model.name

    @property
    def example_count(self) -> int:
        return self.candidate.run.eval_set.example_count

    @property
    def memory_bytes(self) -> int:
        """The candidate's weights plus KV cache, in bytes. Its file size ignores the KV type."""
        return self.candidate.run.footprint.memory_bytes

    @cached_property
    def texts(self) -> dict[str, PairedText]:
        """The two models' outputs on each text that has KL against the reference, by text name."""
        return build_paired_texts(self.reference.run, self.candidate.run)

    @cached_property
    def is_identical(self) -> bool:
        """Whether the file, KV type and task outputs are equal, so that the loss is exactly 0."""
        reference = self.reference.run
        candidate = self.candidate.run
        if reference.model.sha256 != candidate.model.sha256:
            return False
        if reference.settings.kv_type != candidate.settings.kv_type:
            return False
        return all(
            np.array_equal(values, candidate.results[sample.split_name].outputs.get(name, values))
            for sample in reference.eval_set.task_samples
            for name, values in reference.results[sample.split_name].outputs.items()
        )

    @cached_property
    def has_improbable_answers(self) -> bool:
        """Whether, on any task, the candidate gives the allowed answers too little probability."""
        return any(has_improbable_answers(self.candidate, task) for task in self.candidate.tasks)

    @cached_property
    def deltas(self) -> dict[str, TaskEstimates]:
        """The candidate's scores minus the reference's, by score kind.

        If the two are identical, every variance is 0.
        """
        deltas = {}
        for kind in SCORE_KINDS:
            tasks = estimate_score_differences(self.reference, self.candidate, kind).tasks
            if self.is_identical:
                tasks = {task: estimate.scale_variance(0) for task, estimate in tasks.items()}
            deltas[kind] = TaskEstimates(tasks)
        return deltas

    @cached_property
    def leads_over_chance(self) -> dict[str, TaskEstimates]:
        """The reference's scores minus their chance baselines, by score kind."""
        leads = {}
        for kind in SCORE_KINDS:
            baselines = self.reference.chance_baselines[kind].tasks
            leads[kind] = TaskEstimates(
                {
                    task: replace(score, value=score.value - baselines[task].value)
                    for task, score in self.reference.scores[kind].tasks.items()
                }
            )
        return leads

    @cached_property
    def above_chance_scores(self) -> list[str]:
        """The score kinds on which the reference is significantly above chance.

        Only these can show that a candidate is within the margin.
        """
        return [k for k, lead in self.leads_over_chance.items() if lead.overall.lower_bound > 0]

    @cached_property
    def score_verdicts(self) -> dict[str, Verdict]:
        """The verdict on the overall difference, by score kind.

        A kind is included only if the reference is above chance on it, if its verdict is "worse",
        or if its estimated loss exceeds the margin.
        """
        verdicts = {}
        for kind, delta in self.deltas.items():
            verdict = classify_difference(delta.overall, self.margin)
            shows_loss = verdict == "worse" or delta.overall.value < -self.margin
            if kind in self.above_chance_scores or shows_loss:
                verdicts[kind] = verdict
        return verdicts

    @property
    def worse_scores(self) -> list[str]:
        """The score kinds whose verdict is "worse"."""
        return [kind for kind, verdict in self.score_verdicts.items() if verdict == "worse"]

    @property
    def deciding_score(self) -> str:
        """The score kind whose overall difference has the lowest lower bound.

        Only `worse_scores` are considered if there are any, else only the kinds in `score_verdicts`
        if there are any, and else both kinds.
        """
        kinds = self.worse_scores or self.score_verdicts or SCORE_KINDS
        return min(kinds, key=lambda kind: self.deltas[kind].overall.lower_bound)

    @property
    def verdict(self) -> Verdict:
        """The verdict on the tasks: the worst of `score_verdicts`, or "undecided" if that is empty.

        Identical models are always "within_margin". Otherwise, with improbable answers the verdict
        is "undecided" at best.
        """
        if self.is_identical:
            return "within_margin"
        verdicts = list(self.score_verdicts.values())
        if self.has_improbable_answers:
            verdicts.append("undecided")
        return get_worst_verdict(verdicts)

    @property
    def is_estimate_within_margin(self) -> bool:
        """Whether the point estimates of both scores' overall loss are within the margin.

        Always False if the reference is at chance or the candidate has improbable answers.
        """
        if not self.above_chance_scores or self.has_improbable_answers:
            return False
        return all(delta.overall.value >= -self.margin for delta in self.deltas.values())

    @property
    def should_stop(self) -> bool:
        """Whether this interim analysis decides the comparison, so that no more stages run.

        True if the models are identical, if the interval of the raw or the calibrated difference
        lies below -`margin`, or if both intervals lie above -`margin` and the reference is above
        chance.
        """
        return self.is_identical or should_stop_sampling(
            [delta.overall for delta in self.deltas.values()],
            self.margin,
            is_reference_above_chance=bool(self.above_chance_scores),
        )

    def get_text_verdict(self, max_kl: float | None) -> Verdict | None:
        """Return the least favourable verdict on the texts, or None if there is no `max_kl`.

        With `max_kl` but no paired text, it is "undecided".
        """
        if not max_kl:
            return None
        return get_worst_verdict(classify_kl(t.kl_interval, max_kl) for t in self.texts.values())

    def get_primary_verdict(self, max_kl: float | None) -> Verdict:
        """Return the verdict on the tasks or, if there are none, the verdict on the texts.

        With neither tasks nor `max_kl`, it is "within_margin" for identical models and otherwise
        "undecided".
        """
        if self.candidate.run.eval_set.task_names:
            return self.verdict
        return self.get_text_verdict(max_kl) or self.verdict


def estimate_score_differences(
    baseline: RunPredictions, candidate: RunPredictions, score_kind: str
) -> TaskEstimates:
    """Return each task's `score_kind` for `candidate` minus `baseline`, on the same examples."""

    def estimate_split_difference(
        baseline_split: Predictions, candidate_split: Predictions
    ) -> Estimate:
        """Return the paired difference of the scores on one split."""
        baseline_scorer = baseline_split.get_scorer(score_kind)
        return candidate_split.get_scorer(score_kind).estimate_difference_from(baseline_scorer)

    return estimate_by_task(estimate_split_difference, baseline.tasks, candidate.tasks)


def compare_candidate_scores(
    baseline: PairedComparison, other: PairedComparison
) -> dict[str, Estimate]:
    """Return, by score kind, the overall score of the candidate in `other` minus `baseline`'s.

    The two are paired on the examples that both have, as they may have stopped at different stages.
    """
    baseline_run, other_run = intersect_predictions(baseline.candidate, other.candidate)
    return {
        kind: estimate_score_differences(baseline_run, other_run, kind).overall
        for kind in SCORE_KINDS
    }
