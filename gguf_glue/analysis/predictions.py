"""Raw and calibrated predictions, computed from a scoring method's outputs.

A method returns one of these outputs, with a row per example:

- `logprobs`: each answer's log-probability.
- `choice`: the index of the generated answer, with the `answer_probability` of any allowed one.
- `value`: a number, in a regression task.
- `text` with `answer_start`, `cut_off` and `reply_tokens`: a free-form reply, graded 1 or 0.

It may add the generated `text`, and whether the reasoning was `cut_short` or the input `truncated`.
A `score_kind` is a key of SCORE_KINDS, and selects the raw or the calibrated predictions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gguf_glue.analysis.grading import GradedAnswers
from gguf_glue.analysis.sample_targets import build_targets
from gguf_glue.analysis.summary import CALIBRATED_SCORE, SCORE_KINDS
from gguf_glue.analysis.task_estimates import TaskEstimates, estimate_by_task
from gguf_glue.common.formatting import deduplicate_names
from gguf_glue.records import EvalSet, Outputs, Run, TaskSample
from gguf_glue.stats import baselines, calibration, metrics
from gguf_glue.stats.estimates import Estimate
from gguf_glue.stats.jackknife import JackknifeScorer
from gguf_glue.stats.targets import FloatArray, IntArray, Targets

_TIE_BREAK_STEP = 1e-12  # in nats; far below the resolution of a float32 log-probability
_TIMESTAMP_LENGTHS = len("2000-01-01"), len("2000-01-01T00:00"), len("2000-01-01T00:00:00")


@dataclass(frozen=True)
class Predictions:
    """One model's predictions for one split."""

    targets: Targets
    outputs: Outputs
    graded_answers: GradedAnswers | None = None  # set only for free-form replies

    def get_predicted(self, score_kind: str) -> FloatArray:
        """Return the class indices or regression values on which `score_kind` is computed.

        Regression values have each prompt variant's offset removed. A free-form reply is 1 or 0.
        """
        return self.get_scorer(score_kind).predicted

    def get_discrete_answers(self, score_kind: str) -> NDArray[Any]:
        """Return the answers whose change between two models counts as a flip.

        In a classification task these are the class indices for `score_kind`. In a regression task
        they are label indices, because an expected value always changes. For free-form replies they
        are hashes of the extracted answers.
        """
        if self.targets.class_count and not self.graded_answers:
            return self.get_predicted(score_kind)
        return self.choices

    def get_scorer(self, score_kind: str) -> JackknifeScorer:
        """Return the scorer for `score_kind`: the raw one if calibration does not apply."""
        return self._calibrated_scorer if self._uses_calibration(score_kind) else self._raw_scorer

    def estimate_score(self, score_kind: str) -> Estimate:
        """Return the raw or the calibrated score, with its jackknife variance."""
        return self.get_scorer(score_kind).estimate_score()

    def compute_chance_baseline(self, score_kind: str) -> Estimate:
        """Return the `score_kind` of a model that ignores its input, with a variance of 0.

        Such a model gives a constant answer, which calibration turns into a random one.
        """
        if self.graded_answers:
            baseline = self.graded_answers.majority_baseline
        elif self._uses_calibration(score_kind):
            baseline = baselines.compute_random_baseline(self.targets)
        else:
            baseline = baselines.compute_constant_baseline(self.targets)
        return Estimate(baseline, variance=0)

    def count_flagged_examples(self, output_name: str) -> int:
        """Return the number of examples for which the output `output_name` is true; 0 if absent."""
        return int(np.sum(self.outputs.get(output_name, 0)))

    @cached_property
    def logprobs(self) -> FloatArray | None:
        """The log-probabilities by example and answer; None if the method outputs none."""
        return self.outputs["logprobs"].astype(np.float64) if "logprobs" in self.outputs else None

    @cached_property
    def normalized_logprobs(self) -> FloatArray | None:
        """`logprobs`, renormalized over the allowed answers; None without log-probabilities."""
        if self.logprobs is None:
            return None
        return np.asarray(self.logprobs - np.logaddexp.reduce(self.logprobs, 1, keepdims=True))

    @cached_property
    def confidence(self) -> FloatArray | None:
        """Each chosen answer's probability, renormalized over the allowed answers.

        None without log-probabilities.
        """
        if self.normalized_logprobs is None:
            return None
        return np.asarray(np.exp(self.normalized_logprobs.max(axis=1)))

    @property
    def answer_probability(self) -> float:
        """The total probability of the allowed answers, averaged over the examples.

        It is 1 if the method outputs neither `logprobs` nor `answer_probability`.
        """
        if self.logprobs is None:
            return float(np.mean(self.outputs.get("answer_probability", 1)))
        return float(np.exp(self.logprobs).sum(axis=1).mean())

    @cached_property
    def choices(self) -> IntArray:
        """The index of each chosen answer or, for a free-form reply, a hash of its answer.

        Ties among per-example choices are broken round-robin. A regression value maps to the
        nearest label.
        """
        if self.graded_answers:
            return self.graded_answers.answer_hashes
        if self.logprobs is not None:
            if self.targets.choice_credit:
                return _select_best_choices(self.logprobs, self.targets.choice_credit.choice_counts)
            return np.asarray(self.logprobs.argmax(axis=1))
        if "choice" in self.outputs:
            return self.outputs["choice"]
        return self._find_nearest_labels(self.raw_predictions)

    @cached_property
    def gold_choices(self) -> IntArray:
        """The index of each gold label or, in a regression task, of the nearest label."""
        return self._find_nearest_labels(self.targets.gold)

    @cached_property
    def raw_predictions(self) -> FloatArray:
        """Uncalibrated class indices, expected regression values, or 1 or 0 for graded replies."""
        if self.graded_answers:
            return self.graded_answers.is_correct
        if "value" in self.outputs:
            return self.outputs["value"]
        label_values = self.targets.label_values
        if label_values is None:
            return self.choices.astype(np.float64)
        if self.normalized_logprobs is None:
            return np.asarray(label_values[self.choices])
        return np.asarray((np.exp(self.normalized_logprobs) * label_values).sum(axis=1))

    @cached_property
    def errors(self) -> FloatArray:
        """Each chosen answer's 0-1 loss or, in a regression task, its absolute error."""
        if self.targets.label_values is None:
            return 1 - metrics.mark_correct_predictions(self.targets, self.raw_predictions)
        return np.asarray(np.abs(self.targets.label_values[self.choices] - self.targets.gold))

    @cached_property
    def is_wrong(self) -> NDArray[np.bool_]:
        """Whether each raw answer is wrong. In a regression task, an adjacent label is correct."""
        if self.targets.label_values is None:
            return self.errors > 0
        return np.asarray(np.abs(self.choices - self.gold_choices) > 1)

    @cached_property
    def _is_calibratable(self) -> bool:
        """Whether label bias can be removed from this split's predictions.

        That requires log-probabilities, a classification task with fixed labels, and gold classes
        that are balanced enough for `calibration.can_calibrate`.
        """
        if self.logprobs is None or not self.targets.class_count or self.targets.choice_credit:
            return False
        return calibration.can_calibrate(self.gold_choices)

    @cached_property
    def _raw_scorer(self) -> JackknifeScorer:
        """The scorer of `raw_predictions`, without prompt variant offsets in a regression task."""
        predicted = self.raw_predictions
        if not self.targets.class_count:
            predicted = calibration.remove_variant_offsets(predicted, self.targets.variant_indices)
        return JackknifeScorer(self.targets, predicted)

    @cached_property
    def _calibrated_scorer(self) -> JackknifeScorer:
        """The scorer of the labels predicted after removing each prompt variant's label bias."""
        assert self.logprobs is not None
        predicted = calibration.predict_calibrated_labels(
            self.logprobs, self.gold_choices, self.targets.variant_indices
        )
        return JackknifeScorer(self.targets, predicted)

    def _uses_calibration(self, score_kind: str) -> bool:
        """Return whether `score_kind` is the calibrated score and this split can be calibrated."""
        return score_kind == CALIBRATED_SCORE and self._is_calibratable

    def _find_nearest_labels(self, values: FloatArray) -> IntArray:
        """Return the index of the label nearest to each value. Class indices map to themselves."""
        if self.targets.label_values is None:
            return values.astype(np.intp)
        return np.asarray(np.abs(values[:, None] - self.targets.label_values).argmin(axis=1))


def _select_best_choices(logprobs: FloatArray, choice_counts: IntArray) -> IntArray:
    """Return the index of each example's most probable choice, breaking ties round-robin.

    argmax returns index 0, so uniform `logprobs` would score 100 when gold is always 0.
    """
    tie_ranks = np.indices(logprobs.shape).sum(axis=0) % choice_counts[:, None]
    return np.asarray((logprobs - _TIE_BREAK_STEP * tie_ranks).argmax(axis=1))


@dataclass(frozen=True)
class RunPredictions:
    """A run, and its predictions for every task."""

    run: Run
    tasks: dict[str, list[Predictions]]  # by task name, one per split

    @cached_property
    def scores(self) -> dict[str, TaskEstimates]:
        """Each task's score with its jackknife variance, by score kind."""
        return {
            kind: estimate_by_task(partial(Predictions.estimate_score, score_kind=kind), self.tasks)
            for kind in SCORE_KINDS
        }

    @cached_property
    def chance_baselines(self) -> dict[str, TaskEstimates]:
        """Each task's score for a model that ignores its input, by score kind."""
        return {
            kind: estimate_by_task(
                partial(Predictions.compute_chance_baseline, score_kind=kind), self.tasks
            )
            for kind in SCORE_KINDS
        }

    def get_splits(self, task: str | None = None) -> list[tuple[TaskSample, Predictions]]:
        """Return each split's sample and predictions for `task`, or for all tasks if it is None."""
        splits: list[tuple[TaskSample, Predictions]] = []
        for name in [task] if task else self.tasks:
            splits += zip(self.run.eval_set.get_task_samples(name), self.tasks[name], strict=True)
        return splits

    def intersect(self, eval_set: EvalSet) -> "RunPredictions":
        """Return the predictions for the examples that are also in `eval_set`.

        They are recalibrated on that subset. If the examples, the confidence level and the limit
        are unchanged, the result is `self`.
        """
        run = self.run.intersect(eval_set)
        original = self.run.eval_set
        if (
            run.eval_set.example_count != original.example_count
            or run.eval_set.confidence_level != original.confidence_level
        ):
            return compute_predictions([run])[0]
        return self if run.eval_set.limit == original.limit else replace(self, run=run)


def intersect_predictions(*runs: RunPredictions) -> list[RunPredictions]:
    """Return each of `runs`, restricted to the examples that they all have."""
    shared_eval_set = reduce(EvalSet.intersect, (predictions.run.eval_set for predictions in runs))
    return [predictions.intersect(shared_eval_set) for predictions in runs]


def compute_predictions(runs: Sequence[Run]) -> list[RunPredictions]:
    """Return the predictions of each of `runs`, whose samples are prefixes of the same order.

    In the result, a model name that occurs more than once gets the date of its run, or a number.
    """
    # Runs with equal samples share one `Targets`, and with it all that is cached on it.
    targets_cache: dict[tuple[str, int, float], Targets] = {}
    model_names = deduplicate_names(_format_dated_model_name(run, runs) for run in runs)
    run_predictions = []
    for run, model_name in zip(runs, model_names, strict=True):
        tasks: dict[str, list[Predictions]] = {task: [] for task in runs[0].eval_set.task_names}
        for sample in run.eval_set.task_samples:
            split = sample.split
            cache_key = split.name, len(sample), run.eval_set.confidence_level
            if cache_key not in targets_cache:
                targets_cache[cache_key] = build_targets(sample, run.eval_set)
            outputs = run.results[split.name].outputs
            graded = GradedAnswers(sample, outputs) if split.answer_format else None
            tasks[split.task_name].append(Predictions(targets_cache[cache_key], outputs, graded))
        if model_name != run.model.name:
            run = replace(run, model=replace(run.model, name=model_name))
        run_predictions.append(RunPredictions(run, tasks))
    return run_predictions


def _format_dated_model_name(run: Run, all_runs: Sequence[Run]) -> str:
    """Return the model name of `run`, with a timestamp if a different file has the same name.

    The timestamp is the shortest of date, minute and second that distinguishes those runs in
    `all_runs`. If none does, the name is returned unchanged.
    """
    same_name_runs = [other for other in all_runs if other.model.name == run.model.name]
    if len({other.model.sha256 for other in same_name_runs}) > 1:
        for length in _TIMESTAMP_LENGTHS:
            timestamps = {other.date[:length] for other in same_name_runs if other.date}
            if len(timestamps) == len(same_name_runs):
                return f"{run.model.name} ({run.date[:length].replace('T', ' ')})"
    return run.model.name
