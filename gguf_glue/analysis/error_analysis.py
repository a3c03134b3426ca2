"""Error rates by gold label, by input length and by the reference's confidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gguf_glue.analysis.predictions import Predictions, RunPredictions
from gguf_glue.records import TaskSample, serialize_input
from gguf_glue.stats.targets import FloatArray, IntArray

_QUARTILE_COUNT = 4
_MAX_MATRIX_ROWS = 8

Rates = list[float | None]  # None where there are too few examples


@dataclass(frozen=True)
class ConfusionMatrix:
    """One split's confusion matrix for each model."""

    labels: list[str]  # the rows' names
    answers: list[str]  # the columns' names
    counts: list[list[list[int]]]  # by model, gold label and answer
    precision: list[Rates]  # by model, for each label that is not merged into "other"
    recall: list[Rates]


@dataclass(frozen=True)
class QuartileRates:
    """Rates by model and quartile. Quartiles are per split, and all tasks have equal weight."""

    error_rates: list[Rates]
    flip_rates: list[Rates]  # against the first model


@dataclass(frozen=True)
class ErrorAnalysis:
    confusion_matrices: dict[str, ConfusionMatrix]  # by split name, for splits with fixed labels
    by_length: QuartileRates
    by_confidence: QuartileRates | None  # None without log-probabilities


class _Split(NamedTuple):
    sample: TaskSample
    predictions: list[Predictions]  # by model, with the reference first


def analyze_errors(runs: Sequence[RunPredictions]) -> ErrorAnalysis:
    """Return the confusion matrices and quartile rates of `runs`, which have the same examples.

    The quartiles are by input length and, given log-probabilities, by the first run's confidence.
    """
    splits_by_task = [
        [
            _Split(sample, [run.tasks[task][split_index] for run in runs])
            for split_index, sample in enumerate(runs[0].run.eval_set.get_task_samples(task))
        ]
        for task in runs[0].tasks
    ]
    all_splits = [split for splits in splits_by_task for split in splits]
    by_confidence = None
    if all(split.predictions[0].confidence is not None for split in all_splits):
        by_confidence = _compute_quartile_rates(splits_by_task, _get_reference_confidence)
    return ErrorAnalysis(
        confusion_matrices={
            split.sample.split_name: _build_confusion_matrix(split)
            for split in all_splits
            if split.sample.split.labels
        },
        by_length=_compute_quartile_rates(splits_by_task, _measure_input_lengths),
        by_confidence=by_confidence,
    )


def _build_confusion_matrix(split: _Split) -> ConfusionMatrix:
    """Return each model's confusion matrix on `split`, with each label's precision and recall.

    With more than `_MAX_MATRIX_ROWS` labels, only those in the most errors keep their own row and
    column. The rest share the row "other", and the columns "other, wrong" and "other, right".
    """
    label_names = list(split.sample.split.prompt.answers)
    gold = split.predictions[0].gold_choices
    has_other_row = len(label_names) > _MAX_MATRIX_ROWS
    if has_other_row:
        listed_labels = _select_most_confused_labels(split, len(label_names))
    else:
        listed_labels = np.arange(len(label_names))
    listed_count = len(listed_labels)
    row_by_label = np.full(len(label_names), listed_count)  # the default is the row "other"
    row_by_label[listed_labels] = np.arange(listed_count)
    row_names = [label_names[label] for label in listed_labels]
    column_names = row_names.copy()
    if has_other_row:
        row_names.append("other")
        column_names += ["other, wrong", "other, right"]

    matrix = ConfusionMatrix(row_names, column_names, counts=[], precision=[], recall=[])
    for predictions in split.predictions:
        columns = row_by_label[predictions.choices]
        is_correct_other = (columns == listed_count) & (predictions.choices == gold)
        columns[is_correct_other] = listed_count + 1
        counts = np.zeros((len(row_names), len(column_names)), dtype=int)
        np.add.at(counts, (row_by_label[gold], columns), 1)
        # In a masked array, 0 / 0 becomes None.
        true_positives = np.ma.asarray(counts.diagonal()[:listed_count])
        matrix.counts.append(counts.tolist())
        matrix.precision.append((true_positives / counts.sum(axis=0)[:listed_count]).tolist())
        matrix.recall.append((true_positives / counts.sum(axis=1)[:listed_count]).tolist())
    return matrix


def _select_most_confused_labels(split: _Split, label_count: int) -> IntArray:
    """Return the indices, in ascending order, of the labels that occur in the most errors.

    It selects `_MAX_MATRIX_ROWS - 1` of the `label_count` labels, which leaves one row for "other".
    Errors are summed over all models in `split`, and each counts for both its gold label and its
    predicted label.
    """
    gold = split.predictions[0].gold_choices
    labels_in_errors = []
    for predictions in split.predictions:
        labels_in_errors.append(gold[predictions.is_wrong])
        labels_in_errors.append(predictions.choices[predictions.is_wrong])
    error_counts = np.bincount(np.concatenate(labels_in_errors), minlength=label_count)
    return np.sort(np.argsort(-error_counts, kind="stable")[: _MAX_MATRIX_ROWS - 1])


def _measure_input_lengths(split: _Split) -> FloatArray:
    """Return the length of each example's input, in characters."""
    return np.array([len(serialize_input(text)) for text in split.sample.inputs], dtype=float)


def _get_reference_confidence(split: _Split) -> FloatArray:
    """Return the first model's confidence by example. That model must have log-probabilities."""
    confidence = split.predictions[0].confidence
    assert confidence is not None
    return confidence


def _compute_quartile_rates(
    splits_by_task: list[list[_Split]], get_sort_keys: Callable[[_Split], FloatArray]
) -> QuartileRates:
    """Return each model's error and flip rates by quartile, averaged over splits and then tasks.

    `get_sort_keys` returns one value per example of a split, which determines its quartile. A task
    is omitted if one of its splits has fewer than four examples.
    """
    rates_by_task = [
        np.mean([_compute_split_rates(split, get_sort_keys(split)) for split in splits], axis=0)
        for splits in splits_by_task
    ]
    error_rates, flip_rates = np.ma.masked_invalid(rates_by_task).mean(axis=0).tolist()
    return QuartileRates(error_rates, flip_rates)


def _compute_split_rates(split: _Split, sort_keys: FloatArray) -> FloatArray:
    """Return an array of shape (2, models, 4): the error rates, and the flip rates, by quartile.

    `sort_keys` has one value per example, and determines the quartiles. A flip is an answer that
    differs from the first model's. All rates are NaN if `split` has fewer than four examples.
    """
    if len(sort_keys) < _QUARTILE_COUNT:
        return np.full((2, len(split.predictions), _QUARTILE_COUNT), np.nan)
    quartiles = np.array_split(np.argsort(sort_keys, kind="stable"), _QUARTILE_COUNT)
    error_rates = []
    flip_rates = []
    for predictions in split.predictions:
        is_flipped = predictions.choices != split.predictions[0].choices
        error_rates.append([predictions.is_wrong[indices].mean() for indices in quartiles])
        flip_rates.append([is_flipped[indices].mean() for indices in quartiles])
    return np.array([error_rates, flip_rates])
