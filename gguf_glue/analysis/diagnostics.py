"""Checks for a run whose score may be meaningless: improbable answers, or a constant label."""

import re
from statistics import fmean, median

import numpy as np

from gguf_glue.analysis.predictions import RunPredictions

# With less probability than this on the allowed answers, a model would generate other text.
_MIN_PROBABILITY_PER_WORD = 0.01
_WORD = re.compile(r"[^\W_]+")
# A label is dominant if its frequency is this high in the predictions, but not in gold.
_MIN_DOMINANT_PREDICTED_FREQUENCY = 0.95
_MAX_DOMINANT_GOLD_FREQUENCY = 0.8
_MIN_EXAMPLES_FOR_DOMINANCE = 20


def compute_answer_probability(predictions: RunPredictions, task: str) -> float | None:
    """Return the mean probability of the allowed answers on `task`.

    None for per-example choices and free-form replies, since any particular sentence is improbable.
    """
    splits = predictions.tasks[task]
    if splits[0].targets.choice_credit or splits[0].graded_answers:
        return None
    return fmean(split.answer_probability for split in splits)


def has_improbable_answers(predictions: RunPredictions, task: str) -> bool:
    """Return whether the allowed answers of `task` have too little probability to trust its score.

    The threshold is 0.01 to the power of the answers' median word count, as each further word
    allows more paraphrases. Always False for per-example choices and free-form replies.
    """
    probability = compute_answer_probability(predictions, task)
    if probability is None:
        return False
    answers = predictions.run.eval_set.get_task_samples(task)[0].split.prompt.answers or [""]
    word_count = median(len(_WORD.findall(answer)) for answer in answers)
    return probability < float(_MIN_PROBABILITY_PER_WORD ** max(word_count, 1))


def find_dominant_label(predictions: RunPredictions, task: str) -> str | None:
    """Return the label predicted for at least 95% of the examples, if under 80% have it in gold.

    Only the first split of `task` is checked. None if there is no such label, or if that split has
    no fixed labels or fewer than 20 examples.
    """
    sample, split_predictions = predictions.get_splits(task)[0]
    if not sample.split.labels or len(sample) < _MIN_EXAMPLES_FOR_DOMINANCE:
        return None
    label_index = np.bincount(split_predictions.choices).argmax()
    predicted_frequency = np.mean(split_predictions.choices == label_index)
    gold_frequency = np.mean(split_predictions.gold_choices == label_index)
    is_dominant = (
        predicted_frequency >= _MIN_DOMINANT_PREDICTED_FREQUENCY
        and gold_frequency < _MAX_DOMINANT_GOLD_FREQUENCY
    )
    return sample.split.labels[label_index] if is_dominant else None
