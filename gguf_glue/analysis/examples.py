"""The examples that one model gets wrong, or that flip between two, most confident first.

The attributes of the dataclasses here are part of the Python API and of `errors --json`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gguf_glue.analysis.predictions import Predictions, RunPredictions
from gguf_glue.records import TaskSample, format_display_text
from gguf_glue.stats.targets import FloatArray, IntArray


@dataclass(frozen=True)
class ModelAnswer:
    """One model's answer to one example."""

    model: str
    answer: str
    confidence: float | None  # its probability, renormalized over the allowed answers
    right: bool
    text: str | None  # the complete generated text, for reasoning or a free-form reply


@dataclass(frozen=True)
class Example:
    """One example, with its gold answer and each model's answer."""

    task: str
    split: str
    row: int
    text: str
    gold: str
    said: list[ModelAnswer]  # one per model


@dataclass(frozen=True)
class ExampleList:
    """The highest-ranked wrong answers or flips."""

    total: int  # the number of wrong answers or flips, before the limit
    asked: int  # the number of examples that were scored
    shown: list[Example]


def select_notable_examples(
    runs: Sequence[RunPredictions],
    tasks: Sequence[str],
    limit: int | None,
    losses_first: bool = False,
) -> ExampleList:
    """Return up to `limit` wrong answers of one run, or flips between two, on `tasks`.

    They are ranked by the first run's confidence. With `losses_first`, the flips from a correct
    answer to a wrong one precede all others.
    """
    model_names = [predictions.run.model.name for predictions in runs]
    ranked_examples: list[tuple[float, Example]] = []
    notable_count = 0
    scored_count = 0
    for task in tasks:
        for split_index, sample in enumerate(runs[0].run.eval_set.get_task_samples(task)):
            by_model = [predictions.tasks[task][split_index] for predictions in runs]
            indices = _find_notable_indices(by_model)
            priorities = _compute_priorities(by_model, losses_first)
            for index in indices[np.argsort(-priorities[indices], kind="stable")[:limit]]:
                example = _build_example(sample, int(index), model_names, by_model)
                ranked_examples.append((priorities[index], example))
            notable_count += len(indices)
            scored_count += len(sample)
    ranked_examples.sort(key=lambda priority_and_example: -priority_and_example[0])
    top_examples = [example for _, example in ranked_examples[:limit]]
    return ExampleList(total=notable_count, asked=scored_count, shown=top_examples)


def _find_notable_indices(by_model: Sequence[Predictions]) -> IntArray:
    """Return the indices of one model's wrong answers, or of the flips between two models."""
    if len(by_model) == 1:
        return np.flatnonzero(by_model[0].is_wrong)
    return np.flatnonzero(by_model[0].choices != by_model[1].choices)


def _compute_priorities(by_model: Sequence[Predictions], losses_first: bool) -> FloatArray:
    """Return a sort priority for each example, where the highest is listed first.

    The priority is the first model's confidence, plus 1 for a loss if `losses_first`. A loss is a
    flip from correct to wrong or, for a single model, a wrong answer. Without log-probabilities
    there is no confidence, and losses always have the highest priority.
    """
    is_loss = by_model[-1].is_wrong
    if len(by_model) > 1:
        is_loss = is_loss & ~by_model[0].is_wrong
    confidence = by_model[0].confidence
    priorities = is_loss.astype(np.float64) if confidence is None else confidence
    return priorities + is_loss if losses_first else priorities


def _build_example(
    sample: TaskSample, index: int, model_names: Sequence[str], by_model: Sequence[Predictions]
) -> Example:
    """Return the example at `index` in `sample`, with each model's answer."""
    return Example(
        task=sample.split.task_name,
        split=sample.split.name,
        row=sample.row_indices[index],
        text=format_display_text(sample.inputs[index]),
        gold=_format_gold_answer(sample, index, by_model[0]),
        said=[
            _build_model_answer(sample, index, model_name, predictions)
            for model_name, predictions in zip(model_names, by_model, strict=True)
        ],
    )


def _format_gold_answer(sample: TaskSample, index: int, predictions: Predictions) -> str:
    """Return the gold answer of the example at `index`. Alternatives are joined by "or".

    A regression value is rounded to 3 significant digits.
    """
    if predictions.graded_answers:
        return predictions.graded_answers.get_gold_answer(index)
    if sample.split.label_values:
        return f"{sample.gold[index]:.3g}"
    if sample.split.labels:
        return sample.split.labels[int(sample.gold[index])]
    metadata = sample.metadata[index]
    return " or ".join(metadata.choices[choice] for choice in metadata.correct_choices)


def _build_model_answer(
    sample: TaskSample, index: int, model_name: str, predictions: Predictions
) -> ModelAnswer:
    """Return the answer in `predictions` to the example at `index`.

    It includes the generated text only for reasoning or a free-form reply.
    """
    if predictions.graded_answers:
        answer = predictions.graded_answers.format_answer(index)
    elif "value" in predictions.outputs:
        answer = f"{predictions.raw_predictions[index]:.2f}"
    else:
        answer = sample.get_choices(index)[predictions.choices[index]]
    confidence = predictions.confidence
    has_free_text = sample.split.prompt.reasoning_tokens or sample.split.answer_format
    return ModelAnswer(
        model=model_name,
        answer=answer,
        confidence=None if confidence is None else float(confidence[index]),
        right=not predictions.is_wrong[index],
        text=predictions.outputs["text"][index] if has_free_text else None,
    )
